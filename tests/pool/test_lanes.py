"""Feeding a handler that runs its jobs side by side."""

import contextlib
import heapq
import pickle

import numpy as np
import pool_toys as toys
import pytest

from ars.engines.verify import zero_policy
from ars.policy.spaces import unbounded_box
from ars.pool.chunking import Workload
from ars.pool.opening import open_pool
from ars.pool.protocol import Fault
from ars.pool.scheduler import Limits
from ars.rollout import jobs as jobs_module
from ars.rollout.jobs import Jobs, Rollout

WIDTH = 8
LANES = Workload("lanes", WIDTH)


def opened(workers, **limits):
    return contextlib.closing(open_pool(toys.Toy, workers, Limits(**limits)))


def steps_taken(lengths):
    """By lanes that refill as their episodes end."""
    lanes = [0] * WIDTH
    for length in lengths:
        heapq.heapreplace(lanes, lanes[0] + length)
    return WIDTH * max(lanes)


@pytest.mark.parametrize("limits", [{}, {"timeout": 30}, {"recycle_every": 100}])
def test_lanes_stay_full_from_the_first_batch_on(limits):
    rng = np.random.default_rng(0)
    with opened(2, **limits) as pool:
        for _ in range(3):
            lengths = rng.integers(100, 1000, 128).tolist()
            chunks = [[job for _, job in chunk] for chunk in pool.wait(pool.submit(None, lengths, workload=LANES))]
            assert chunks == [lengths[:64], lengths[64:]]
            assert sum(lengths) / sum(map(steps_taken, chunks)) > 0.85


def test_chunks_are_multiples_of_the_width_and_waiting_batches_go_whole():
    with opened(2) as pool:
        tickets = [pool.submit(None, list(range(size)), workload=LANES) for size in (36, 32, 32, 32)]
        assert [list(map(len, pool.wait(ticket))) for ticket in tickets] == [[24, 12], [32], [32], [16, 16]]


def test_a_failed_chunk_finds_the_job_to_blame():
    jobs = [(toys.fail,) if job == 5 else job for job in range(16)]
    with opened(1) as pool:
        results = pool.wait(pool.submit(None, jobs, tolerant=True, workload=LANES))
    assert isinstance(results.pop(5), Fault)
    assert results == [[(None, job)] for job in range(16) if job != 5]


def test_a_timeout_spares_the_chunk_in_which_a_worker_compiles():
    slow, compiles = [(toys.time.sleep, 0.6)], LANES._replace(warms_up=True)
    with opened(1, timeout=0.2) as pool:
        assert pool.wait(pool.submit(None, slow, tolerant=True, workload=compiles)) == [[None]]
        first_worker = pool.reports[0]
        pool.wait(pool.submit(None, slow, tolerant=True, workload=compiles))
        assert toys.run(pool, (toys.touch, "mark")) != [first_worker]


def test_both_signs_share_one_delta_on_the_pipe_and_in_the_worker(monkeypatch):
    rollout = Rollout(zero_policy(unbounded_box(50), unbounded_box(10)), 1, noise=0.5)
    members = np.arange(12)
    rows = np.random.default_rng(0).standard_normal((6, 500))
    jobs = Jobs(members, 1 - 2 * (members % 2), rows, groups=members // 2)
    assert len(pickle.dumps(jobs[4:8])) < 3 * rows[0].nbytes
    assert np.array_equal(jobs[3:6].params(rollout), [-0.5 * rows[1], 0.5 * rows[2], -0.5 * rows[2]])

    seeded, generator = [], np.random.default_rng
    monkeypatch.setattr(jobs_module.np.random, "default_rng", lambda seed: seeded.append(seed) or generator(seed))
    Jobs(members, jobs.directions, 100 + np.arange(6), groups=jobs.groups)[4:8].params(rollout)
    assert seeded == [102, 103]
