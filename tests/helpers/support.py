"""Helpers for running the product as a user does."""

import contextlib
import io
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import psutil

from ars.cli import main

ROOT = Path(__file__).parents[2]
HELPERS = Path(__file__).parent


def ars_command(*words):
    return [sys.executable, "-m", "ars", *map(str, words)]


def run_ars(*words, code=0, **options):
    """Run the `ars` command, and check its exit code and that it showed no traceback of its own."""
    result = subprocess.run(ars_command(*words), capture_output=True, text=True, timeout=200, **options)
    assert result.returncode == code, result.stderr
    assert code == 1 or "Traceback" not in result.stderr, result.stderr
    return result


def call_ars(*words, code=0):
    """As `run_ars`, but in this process, which is much quicker. What workers print themselves is not caught."""
    with contextlib.redirect_stdout(io.StringIO()) as out, contextlib.redirect_stderr(io.StringIO()) as err:
        result = subprocess.CompletedProcess(words, main(list(map(str, words))), out.getvalue(), err.getvalue())
    assert result.returncode == code, result.stderr
    assert code == 1 or "Traceback" not in result.stderr, result.stderr
    return result


def start_ars(*words, **options):
    return subprocess.Popen(ars_command(*words), stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options)


def policy_bytes(folder):
    return (Path(folder) / "policy.npy").read_bytes()


def metrics(folder):
    def refuse(constant):
        raise AssertionError(f"{constant} is not strict JSON")

    lines = (Path(folder) / "metrics.jsonl").read_text().splitlines()
    return [json.loads(line, parse_constant=refuse) for line in lines]


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the condition was not met in time"
        time.sleep(0.01)


def wait_for_rows(folder, count):
    path = Path(folder) / "metrics.jsonl"
    wait_until(lambda: path.exists() and path.read_bytes().count(b"\n") >= count)


def leftover_processes(mark, patience):
    """Live processes that this test started, orphans included, known by the mark in their environment."""
    deadline = time.monotonic() + patience
    while True:
        found = []
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                if process.pid != os.getpid() and process.environ().get("ARS_TEST_MARK") == mark:
                    found.append(process)
        if not found or time.monotonic() > deadline:
            return found
        time.sleep(0.05)
