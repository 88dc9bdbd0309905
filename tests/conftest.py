import gc
import os
import signal

import pytest
from support import HELPERS, leftover_processes

from ars.training import probing

# Workers and `ars` subprocesses import the test environments by name.
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(HELPERS), os.environ.get("PYTHONPATH")]))

# The trackers and ONNX Runtime stay on this machine.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ |= {"MLFLOW_DISABLE_TELEMETRY": "true", "WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false"}

# A script's `pytest &` starts with SIGINT ignored, and so would every process that the tests interrupt.
if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:
    signal.signal(signal.SIGINT, signal.default_int_handler)

# Tracing makes many objects, and each full collection would also walk all that the tests' libraries hold.
gc.set_threshold(50_000)


def pytest_collection_finish():
    gc.freeze()


@pytest.fixture(autouse=True)
def without_witness(request, monkeypatch):
    """A run with one instance checks it against a second process, which takes longer than most tests do."""
    if not request.node.get_closest_marker("witness"):
        monkeypatch.setattr(probing, "_ask_a_witness", lambda *arguments: None)


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """Each test runs in an empty folder, and must leave no process behind."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ARS_TEST_MARK", str(tmp_path))
    yield
    leftovers = leftover_processes(str(tmp_path), patience=5)
    commands = [" ".join(process.cmdline())[:200] for process in leftovers]
    for process in leftovers:
        process.kill()
    assert not commands, "the test left processes behind"
