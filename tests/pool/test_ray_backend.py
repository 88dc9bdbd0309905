"""Runs the tests that need Ray inside a namespace, and here the ones that never start it."""

import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import pytest
from pool_toys import Toy

from ars.common.errors import InputError
from ars.pool.opening import open_pool

HERE = Path(__file__).parent
ISOLATED = [sys.executable, str(HERE / "loopback.py"), sys.executable]


@pytest.mark.timeout(900)
def test_the_pool_and_training_on_ray(tmp_path):
    trial = subprocess.run([*ISOLATED, "-c", ""], capture_output=True, text=True)
    obstacle = trial.returncode and f"no loopback-only network namespace can be made here: {trial.stderr}"
    if obstacle := obstacle or (not importlib.util.find_spec("ray") and "the ray extra is not installed"):
        (pytest.fail if "CI" in os.environ else pytest.skip)(obstacle)
    files = [str(HERE / "test_pool_contract.py"), str(HERE / "ray_cases.py")]
    command = [*ISOLATED, "-m", "pytest", "-q", "-p", "no:cacheprovider", f"--basetemp={tmp_path / 'inner'}", *files]
    environment = os.environ | {"ARS_TEST_RAY": "1"}
    # Each of Ray's many processes would compile it afresh, and a node aborts if its agent takes 15 s to start.
    if environment.pop("PYTHONDONTWRITEBYTECODE", None):
        environment.setdefault("PYTHONPYCACHEPREFIX", str(tmp_path / "bytecode"))
    inner = subprocess.run(command, capture_output=True, text=True, env=environment)
    assert inner.returncode == 0, inner.stdout + inner.stderr


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(InputError, match="--ray-address needs the `ray` extra"):
        open_pool(Toy, 1, None, "local")


def test_training_on_pipes_does_not_import_ray():
    script = "import ars, sys; ars.train('CartPole-v1', iterations=1, workers=1, engine='gym'); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert "ars.pool.pipes" in modules and "ray" not in modules
