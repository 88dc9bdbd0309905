import fcntl
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

import ars

pytest.importorskip("numba")

SMALL_KERNEL = """
import numba
from ars.engines.classic import mountain_car as car
from ars.engines.compiled.cache import callback
from ars.engines.compiled.pointers import POINTER
from ars.engines.compiled.task import float_world
world = numba.from_dtype(float_world(x=0, speed=0).dtype)
print("loaded" if callback(car.reset, numba.void(world, POINTER, POINTER)).cache_hits else "compiled")
"""

WHOLE_ENGINE = """
from dataclasses import replace
import gymnasium, numba.core.event, numpy as np
from ars.engines import classic, verify
from ars.envs.contract import read_spaces
from ars.policy.network import Network
from ars.rollout.jobs import Rollout
env = gymnasium.make("Pendulum-v1").unwrapped
policy = replace(verify.zero_policy(*read_spaces(env)), network=Network(3, 1, (33, 16), bias=True))
params = np.random.default_rng(0).normal(size=(2, policy.network.size))
with numba.core.event.install_recorder("numba:run_pass") as passes:
    episodes = classic.build(env).run(Rollout(policy, 200, record=True), params, np.arange(2), None)
print("compiled" if passes.buffer else "loaded")
print(episodes.trajectories[1].outputs.tobytes().hex(), episodes.obs_m2.tobytes().hex())
"""


class Install:
    """A copy of the package, with a home and a temporary folder of its own."""

    def __init__(self, root):
        self.root, self.package, self.home, self.temporary = root, root / "ars", root / "home", root / "tmp"
        shutil.copytree(Path(ars.__file__).parent, self.package, ignore=shutil.ignore_patterns("__pycache__"))
        self.temporary.mkdir()

    def start(self, script=SMALL_KERNEL):
        variables = {name: value for name, value in os.environ.items() if name != "XDG_CACHE_HOME"}
        variables.update(HOME=str(self.home), TMPDIR=str(self.temporary))
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen([sys.executable, "-c", script], cwd=self.root, env=variables, **pipes)

    def run(self):
        return finish(self.start())


def finish(process):
    out, err = process.communicate(timeout=120)
    assert process.returncode == 0, err
    return out.strip(), err


def is_locked(path):
    with open(path) as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


@pytest.fixture
def install(tmp_path):
    return Install(tmp_path)


def test_fresh_and_cached_code_give_the_same_bytes(install):
    fresh, cached = (finish(install.start(WHOLE_ENGINE))[0].split() for _ in range(2))
    assert (fresh[0], cached[0]) == ("compiled", "loaded")
    assert fresh[1:] == cached[1:]


def test_one_of_several_processes_compiles_and_a_changed_helper_compiles_again(install):
    results = [finish(process) for process in [install.start() for _ in range(3)]]
    assert sorted(results) == [("compiled", ""), ("loaded", ""), ("loaded", "")]
    with open(install.package / "engines/compiled/arithmetic.py", "a") as helper:
        helper.write("\n")
    assert install.run() == ("compiled", "")


def test_survives_a_killed_compiler_and_damaged_files(install):
    victim = install.start()
    while not any(map(is_locked, install.home.rglob("lock"))):
        assert victim.poll() is None
        time.sleep(0.01)
    victim.kill()
    victim.communicate()
    assert install.run() == ("compiled", "")
    (code,) = install.home.rglob("*.nbc")
    code.write_bytes(code.read_bytes()[:100])
    outcome, warning = install.run()
    assert outcome == "compiled" and "could not be used" in warning
    assert install.run() == ("compiled", "")


def test_works_from_a_read_only_install_without_a_home(install):
    install.home.touch()  # Even root cannot make a folder inside a file.
    folders = [install.package, *(path for path in install.package.rglob("*") if path.is_dir())]
    for folder in folders:
        folder.chmod(0o555)
    try:
        outcome, warning = install.run()
        assert outcome == "compiled" and str(install.temporary) in warning
        assert install.run() == ("loaded", "")
        (spare,) = install.temporary.iterdir()
        spare.chmod(0o777)
        outcome, warning = install.run()
        assert outcome == "compiled" and "every start compiles afresh" in warning
        assert not list(install.package.rglob("*.nb?"))
    finally:
        for folder in folders:
            folder.chmod(0o755)


def test_asking_what_is_modelled_imports_nothing_heavy(install):
    script = """
import sys
from ars.engines import classic, mujoco
print(classic.models("a:B"), mujoco.models("a:B"), "numba" in sys.modules, "mujoco" in sys.modules)
"""
    assert finish(install.start(script)) == ("False False False False", "")
