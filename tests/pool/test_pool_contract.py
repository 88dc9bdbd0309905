"""What a pool promises, on every back end."""

# ruff: noqa: F811  Fixtures are imported, since a second conftest.py would clash with the first.

import contextlib
import os
import random
import signal
import subprocess
import sys
import threading
import time
from functools import partial
from pathlib import Path

import numpy as np
import pool_toys as toys
import psutil
import pytest
from pool_fixtures import cluster, everywhere, in_processes, pools, said, without_ray  # noqa: F401
from pool_toys import await_death, run
from support import wait_until

from ars.common.errors import InputError, RunError
from ars.pool import chunking, scheduler
from ars.pool.opening import open_pool
from ars.pool.protocol import Fault
from ars.pool.scheduler import JobFailed, Limits

PID = (os.getpid,)


@everywhere
@pytest.mark.parametrize("workers", [1, 3])
def test_results_come_in_job_order_for_any_counts(pools, backend, workers):
    pool = pools(workers)
    assert len(set(pool.reports)) == (1 if backend == "serial" else workers)
    for context, jobs in [(None, 0), ("a", 1), (None, 2), ("b", 7), ("c", 1000)]:
        assert run(pool, *range(jobs), context=context) == [(context, job) for job in range(jobs)]


@in_processes
def test_a_free_worker_takes_the_work_even_from_a_later_batch(pools):
    pool = pools(2)
    first = pool.submit("first", [(toys.await_file, "go"), PID, PID, PID])
    second = pool.submit("second", [0, (toys.touch, "go")])
    stuck, *others = [result for chunk in pool.wait(first) for result in chunk]
    (free,) = set(pool.reports) - {stuck}
    assert others == [free] * 3
    assert pool.wait(second) == [[("second", 0)], [free]]


@without_ray
@everywhere
def test_quick_jobs_travel_in_chunks_and_slow_ones_alone(pools):
    pool = pools()
    assert len(pool.map(None, range(5000))) < 100
    assert len(pool.wait(pool.submit(None, range(50), unattended=True))) == 1
    pool.map(None, [(time.sleep, 0.15)])
    assert len(pool.map(None, [(time.sleep, 0.1)] * 3)) == 3


@everywhere
def test_batches_keep_their_contexts_and_can_be_cancelled(pools):
    pool = pools()
    dropped = pool.submit("dropped", [0, (toys.touch, "ran")])
    first, second = pool.submit("first", [1]), pool.submit("second", [2])
    pool.cancel(dropped)
    assert pool.wait(second) == [[("second", 2)]]
    assert pool.wait(first) == [[("first", 1)]]
    assert not Path("ran").exists()


@everywhere
def test_large_messages_cross_both_ways(pools):
    context, job = os.urandom(2**23), os.urandom(2**22)
    pool = pools(2, on_build=(len, context))
    assert run(pool, job, job, job, context=context) == [(context, job)] * 3


@in_processes
def test_workers_get_our_folder_one_thread_and_one_hash_seed(pools):
    folder, threads, seed = run(pools(), (os.getcwd,), (toys.blas_threads,), (os.getenv, "PYTHONHASHSEED"))
    assert (folder, threads, seed) == (os.getcwd(), {1}, "0")


@everywhere
def test_a_failed_job_is_redone_with_one_warning(pools, backend, said):
    causes = {
        toys.fail: "raised ValueError: bad physics",
        toys.fail_unpicklably: "Local: <unlocked",
        toys.exit_politely: "raised SystemExit: 3",
    }
    if backend != "serial":
        causes |= {
            toys.segfault: "was killed by SIGSEGV",
            toys.kill_self: "was killed by SIGKILL",
            toys.exit_abruptly: "exited with code 7",
            toys.fork_in_c_and_die: "was killed by SIGKILL",
        }
    pool = pools()
    for action, cause in causes.items():
        assert run(pool, 0, (toys.at_first, 1, action), 2, context="c") == [("c", 0), "done", ("c", 2)]
        assert len(said) == 1 and cause in said.pop(), action
        Path("tries").unlink()


@in_processes
def test_idle_deaths_do_not_use_up_a_jobs_tries(pools, said):
    pool = pools(3)
    for pid in pool.reports:
        os.kill(pid, signal.SIGKILL)
    await_death(*pool.reports)
    assert run(pool, 1) == [(None, 1)]
    assert said and all("SIGKILL" in line for line in said)


@without_ray
@in_processes
def test_deaths_that_show_one_by_one_do_not_use_up_a_jobs_tries(pools):
    pool = pools(3)
    dying = [psutil.Process(pid) for pid in pool.reports]
    for process in dying:
        process.suspend()  # Like a killed process that has yet to close its pipes.

    def finish_dying():
        for process in dying:
            time.sleep(0.02)
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()

    ticket = pool.submit(None, [1])
    killer = threading.Thread(target=finish_dying)
    killer.start()
    try:
        assert pool.wait(ticket) == [[(None, 1)]]
    finally:
        killer.join()


@without_ray
@everywhere
def test_the_third_failure_ends_a_batch_unless_it_is_tolerant(pools, said):
    pool = pools()
    assert run(pool, (toys.at_first, 2, toys.fail)) == ["done"]
    assert len(said) == 1
    Path("tries").unlink()
    with pytest.raises(JobFailed, match=r"(?s)failed 3 times.*bad physics.*pool_toys.py.*in fail"):
        run(pool, 0, (toys.at_first, 99, toys.fail))
    assert toys.count("tries") == 3

    *before, fault, after = pool.wait(pool.submit(None, [0, 1, (toys.fail,), 3], tolerant=True, unattended=True))
    assert (before, after) == ([[(None, 0)], [(None, 1)]], [(None, 3)])
    assert isinstance(fault, Fault) and "bad physics" in fault.cause


@in_processes
@pytest.mark.parametrize(
    ("job", "message"), [(toys.segfault, r"(?s)SIGSEGV.*in segfault"), (threading.Lock, "raised TypeError.*pickle")]
)
def test_a_crash_or_an_unsendable_result_shows_its_cause(pools, job, message):
    with pytest.raises(JobFailed, match=message):
        run(pools(), (job,))


@without_ray
@everywhere
def test_bad_input_is_not_tried_again(pools, said):
    with pytest.raises(InputError, match=r"^give a better one\.$"):
        pools().map(None, [(toys.at_first, 9, toys.refuse)], tolerant=True)
    assert (toys.count("tries"), said) == (1, [])


@in_processes
def test_a_timeout_ends_a_hang_in_c_but_not_a_reply_that_waited(pools, said):
    pool = pools(timeout=1.0)
    assert run(pool, (toys.at_first, 1, toys.hang)) == ["done"]
    await_death(*toys.hanging())
    ticket = pool.submit(None, [1])
    time.sleep(1.2)
    assert pool.wait(ticket) == [[(None, 1)]]
    assert len(said) == 1 and "hung for 1 s (--episode-timeout)" in said[0]


@without_ray
@in_processes
def test_an_overdue_job_is_redone_with_more_time_and_a_long_chunk_is_left_alone(pools, said, monkeypatch):
    pool = pools()
    run(pool, (time.sleep, 0.05))
    monkeypatch.setattr(chunking, "_OVERDUE_FLOOR_SECONDS", 0.5)
    monkeypatch.setattr(chunking, "_OVERDUE_FACTOR", 1)
    pool.wait(pool.submit(None, [(time.sleep, 0.05)] * 16, unattended=True))
    assert said == []
    assert run(pool, (time.sleep, 1.3)) == [None]
    assert len(said) == 1 and "hung for" in said[0] and "redone" in said[0]


@in_processes
def test_workers_are_recycled_by_count_and_by_memory(pools, said):
    pool = pools(recycle_every=3)
    pids = run(pool, *[PID] * 7)
    assert [pids.count(pid) for pid in dict.fromkeys(pids)] == [3, 3, 1]
    assert Path(f"closed-{pids[0]}").exists() and said == []

    pool.limits = Limits(memory_mb=200)
    pids = [run(pool, (toys.leak, 100))[0] for _ in range(4)]
    assert pids[0] == pids[1] != pids[2] == pids[3]
    assert len(said) == 1 and "--worker-memory" in said[0]


@without_ray
@in_processes
def test_a_memory_limit_below_a_fresh_worker_is_refused(pools):
    with pytest.raises(InputError, match="a fresh worker already takes"):
        pools(memory_mb=1)


@everywhere
@pytest.mark.parametrize(
    ("action", "kind", "message"),
    [
        (toys.fail, RunError, "could not be built.*bad physics"),
        pytest.param(toys.refuse, InputError, "^give a better one", marks=without_ray),
    ],
)
def test_a_failure_to_build_is_told_once_and_at_once(pools, said, action, kind, message):
    with pytest.raises(kind, match=message):
        pools(2, on_build=(toys.at_first, 9, action))
    assert toys.count("tries") <= 2 and said == []


@without_ray
@in_processes
def test_a_killed_start_is_tried_again_and_a_replacement_thrice(pools, said):
    pool = pools(on_build=(toys.at_first, 1, toys.kill_self), recycle_every=1)
    assert len(said) == 1 and "while starting" in said[0]
    pool.builder = lambda: toys.at_first(99, toys.fail)
    with pytest.raises(RunError, match="could not be built"):
        run(pool, 1, 2)
    assert toys.count("tries") == 2 + 3


@without_ray
def test_a_start_that_hangs_is_ended_by_a_timeout(monkeypatch):
    monkeypatch.setattr(scheduler, "_LEAST_START_TIMEOUT_SECONDS", 0.0)
    with pytest.raises(scheduler.DiedAtStart, match=r"hung for .* \(--episode-timeout\)"):
        open_pool(partial(toys.Toy, on_build=(time.sleep, 600)), 1, Limits(timeout=0.05))


@in_processes
def test_a_builder_that_cannot_be_sent_is_bad_input(pools):
    with pytest.raises(InputError, match="cannot be sent to a worker"):
        pools(on_build=(id, threading.Lock()))


@everywhere
def test_the_pool_goes_on_after_an_interrupt(pools, backend, said):
    def interrupt():
        wait_until(Path("began").exists)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    pool = pools()
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=interrupt, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        run(pool, (toys.touch, "began"), (time.sleep, 600))
    signal.signal(signal.SIGINT, previous)
    assert run(pool, 1, 2, context="on") == [("on", 1), ("on", 2)]
    assert said == []


@in_processes
def test_closing_leaves_no_child_or_grandchild(pools):
    pool = pools(2)
    grandchildren = run(pool, (toys.spawn,), (toys.spawn,))
    pool.submit(None, [(toys.hang,)])
    wait_until(toys.hanging)
    pool.close()
    await_death(*pool.reports, *grandchildren)
    (idle,) = set(pool.reports) - set(toys.hanging())
    assert Path(f"closed-{idle}").exists()


@in_processes
def test_no_worker_outlives_a_killed_parent(backend, cluster):
    script = f"""
import sys
sys.path.append({str(Path(__file__).parent)!r})
import pool_toys as toys
from ars.pool.opening import open_pool

class FromStdin(toys.Toy):
    pass

pool = open_pool(FromStdin, 2, None, {cluster and cluster.address!r})
print(*pool.reports, *toys.run(pool, (toys.spawn,), (toys.spawn,)), flush=True)
toys.run(pool, (toys.hang,))
"""
    with subprocess.Popen([sys.executable, "-"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as parent:
        try:
            parent.stdin.write(script)
            parent.stdin.close()
            pids = [int(word) for word in parent.stdout.readline().split()]
            wait_until(toys.hanging)
            assert len(pids) == 4 and all(map(toys.is_alive, pids))
        finally:
            parent.kill()
    await_death(*pids)


def test_a_serial_pool_leaves_the_callers_generators_alone():
    before = random.getstate(), np.random.get_state()[1].tolist()
    pool = open_pool(toys.Toy, 0)
    assert run(pool, (random.seed, 1), (np.random.seed, 1), PID)[-1] == os.getpid()
    pool.close()
    assert (random.getstate(), np.random.get_state()[1].tolist()) == before
