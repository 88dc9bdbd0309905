"""What only Ray can get wrong. test_ray_backend.py runs this file, inside a network namespace."""

# ruff: noqa: F811  Fixtures are imported, since a second conftest.py would clash with the first.

import os
import signal
import socket
import subprocess
import sys
import threading
from pathlib import Path

import pool_toys as toys
import psutil
import pytest
from loopback import require_loopback_only
from pool_fixtures import cluster, in_processes, pools, said  # noqa: F401
from pool_toys import await_death, run
from support import metrics, policy_bytes, start_ars, wait_for_rows

import ars
from ars.common.errors import InputError, RunError
from ars.pool import ray_backend, ray_connection
from ars.pool.opening import open_pool

SETTINGS = {"seed": 5, "engine": "gym", "directions": 6, "episode_length": 40}
TRAIN = ["train", "Pendulum-v1", *(f"--{name.replace('_', '-')}={value}" for name, value in SETTINGS.items())]


@pytest.fixture(autouse=True)
def guard(cluster):
    require_loopback_only()


@pytest.fixture
def never_used_ray(monkeypatch, tmp_path):
    """A private Ray then makes a token of its own, in the home folder."""
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in ("RAY_AUTH_MODE", "RAY_AUTH_TOKEN", "RAY_USAGE_STATS_ENABLED"):
        monkeypatch.delenv(name)


def without_token_notice(text):
    return "".join(line for line in text.splitlines(True) if "Generated new authentication token" not in line)


def kill_actor():
    os.kill(os.getppid(), signal.SIGKILL)
    toys.hang()


def raylet_of(pid):
    return next(parent.pid for parent in psutil.Process(pid).parents() if parent.name() == "raylet")


@in_processes
def test_killed_actors_are_replaced_busy_or_idle(pools, said):
    pool = pools(3)
    for pid in pool.reports:
        psutil.Process(pid).parent().kill()
    await_death(*pool.reports)
    assert run(pool, 1) == [(None, 1)]
    said.clear()
    assert run(pool, (toys.at_first, 1, kill_actor)) == ["done"]
    assert sum("lost with its Ray actor" in line for line in said) == 1


@in_processes
def test_workers_fill_the_cluster_and_no_more(pools, monkeypatch):
    import ray

    with pytest.raises(InputError, match="--workers is 4, but the Ray cluster has 3 CPUs"):
        pools(4)
    pool = pools(None)
    assert len(pool.reports) == 3 and len(set(map(raylet_of, pool.reports))) == 2
    toys.wait_until(lambda: "CPU" not in ray.available_resources())
    monkeypatch.setattr(ray_backend, "_FREE_CPU_SECONDS", 0.2)
    with pytest.raises(InputError, match="only 0 of the Ray cluster's 3 are free"):
        pools(1)
    # As when another job takes the CPU between our look and our claim.
    monkeypatch.setattr(ray, "available_resources", lambda: {"CPU": 1})
    monkeypatch.setattr(ray_backend, "_PLACEMENT_SECONDS", 0.5)
    with pytest.raises(RunError, match="no free CPU for 1 of 1 workers"):
        pools(1)
    with pytest.raises(InputError, match="already connected"):
        open_pool(toys.Toy, 1, None, "127.0.0.1:1")
    pool.close()
    assert ray.is_initialized()


def test_wrong_addresses_are_bad_input(monkeypatch):
    import ray

    def answer_in_http(server):
        with server.accept()[0] as peer:
            peer.recv(100)
            peer.sendall(b"HTTP/1.1 400 Bad Request\r\n\r\n")

    monkeypatch.setattr(ray, "is_initialized", lambda: False)
    monkeypatch.setattr(ray_connection, "_PROBE_SECONDS", 0.5)
    listen = lambda: socket.create_server(("127.0.0.1", 0))  # noqa: E731
    with listen() as silent, listen() as web, socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        threading.Thread(target=answer_in_http, args=(web,), daemon=True).start()
        cases = {f"127.0.0.1:{end.getsockname()[1]}": "no Ray head answers" for end in (silent, web, closed)}
        cases |= {"localhost": "neither", "127.0.0.1:99999": "neither", "ray://127.0.0.1:10001": "takes no URL"}
        for address, message in cases.items():
            with pytest.raises(InputError, match=message):
                open_pool(toys.Toy, 1, None, address)


def stopped(words, rows, send, number):
    """The command's stderr, and the words of its children's commands, once a signal has stopped it after these rows."""
    restore_sigint = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # noqa: E731
    with start_ars(*words, "--iterations=1e6", "--quiet", start_new_session=True, preexec_fn=restore_sigint) as trainer:
        try:
            wait_for_rows("run", rows)
            commands = " ".join(word for one in psutil.Process(trainer.pid).children() for word in one.cmdline())
            send(trainer.pid, number)
            out, err = trainer.communicate(timeout=60)
        finally:
            trainer.kill()
    assert (trainer.returncode, out) == (128 + number, ""), err
    heading, _, ending = err.partition("run folder")
    word = {signal.SIGINT: "Interrupted", signal.SIGTERM: "Terminated"}[number]
    assert [line.partition(".")[0] for line in ending.splitlines()[1:]] == [word], err
    assert without_token_notice(heading).lower().count("ray") == 1 and "INFO" not in heading, err
    return heading, commands


def assert_ends_as_without_ray():
    total = len(metrics("run")) + 1
    ars.resume("run", iterations=total, workers=0)
    ars.train("Pendulum-v1", iterations=total, workers=0, logdir="plain", **SETTINGS)
    assert policy_bytes("run") == policy_bytes("plain")


def test_two_nodes_resume_a_run_with_the_same_bytes_and_stop_with_one_line(cluster):
    ars.train("Pendulum-v1", iterations=2, workers=1, logdir="run", **SETTINGS)
    heading, _ = stopped(["resume", "run", "--workers=3", "--ray-address", cluster.address], 8, os.kill, signal.SIGTERM)
    assert f"on Ray ({cluster.address})" in heading
    assert_ends_as_without_ray()


def test_a_private_ray_is_quiet_and_stops_with_one_line(never_used_ray):
    """The shared fixture then checks that none of its processes is left."""
    heading, commands = stopped(
        [*TRAIN, "--ray-address=local", "--workers=1", "--logdir=run"], 2, os.killpg, signal.SIGINT
    )
    assert "on Ray (local)" in heading and "gcs_server" in commands and "UsageStatsHead" not in commands
    assert_ends_as_without_ray()


def test_two_pools_share_a_private_ray_which_ends_with_the_last(never_used_ray):
    script = f"""
import logging, psutil, signal, sys
sys.path.append({str(Path(__file__).parent)!r})
import pool_toys as toys, ray
from ars.pool.opening import open_pool

first, second = (open_pool(toys.Toy, 1, None, "local") for _ in range(2))
first.close()
logging.getLogger("ars").setLevel("ERROR")
psutil.Process(second.reports[0]).parent().kill()  # Ray would tell of this on stdout.
print(toys.run(second, 1), ray.is_initialized())
second.close()
print(ray.is_initialized(), signal.getsignal(signal.SIGTERM) == signal.SIG_DFL)
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=120)
    assert (result.stdout, without_token_notice(result.stderr)) == ("[(None, 1)] True\nFalse True\n", "")


@in_processes
def test_the_others_go_on_when_a_node_is_lost(pools, cluster, said, monkeypatch):
    """The last test, since the cluster does not get its node back."""
    pool = pools(3)
    cluster.kill_node()
    assert run(pool, *range(20)) == [(None, job) for job in range(20)]
    assert "lost with its Ray actor or node" in said[0]
    monkeypatch.setattr(ray_backend, "_PLACEMENT_SECONDS", 0.0)
    pool._backend._next_placement_check = 0.0
    assert run(pool, 1) == [(None, 1)]
    assert "no free CPU for 1 of 3 workers" in said[-1]
