"""One seed and one set of settings give one policy file."""

import json
import os
import platform
import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest
from support import call_ars, metrics, policy_bytes, run_ars
from toy_envs import GlobalRandom, Point

import ars

CURRICULA = {
    "horizon_start": 5,
    "horizon_timesteps": 900,
    "reward_weights": "alive=0,cost=0.5",
    "fade_timesteps": 900,
    "orthogonal": True,
    "step_size_decay": 0.5,
    "decay_timesteps": 900,
}
CASES = {
    "bullet": {"env": "HopperBulletEnv-v0", "engine": "bullet", "episode_length": 60, **CURRICULA},
    "twin": {"env": "Pendulum-v1", "episodes_per_direction": 2, "reset_seed": "iteration"},
    "twin of MuJoCo": {"env": "Hopper-v5", "episode_length": 60, "hidden": "32,32", **CURRICULA},
    "gym": {"env": GlobalRandom, "engine": "gym", "reset_seed": "episode"},
}


def without_clock(rows):
    return [{name: value for name, value in row.items() if name != "seconds"} for row in rows]


@pytest.mark.parametrize("engine", CASES)
def test_any_worker_count_and_a_resume_give_the_same_bytes(engine):
    settings = CASES[engine] | {"preset": "none", "directions": 5, "seed": 7, "eval_every": 2, "eval_episodes": 3}
    for workers in (0, 1, 3):
        run = ars.train(iterations=5, workers=workers, logdir=f"on-{workers}", **settings)
        assert run.config["engine_used"] == engine.split()[0]
        assert policy_bytes(f"on-{workers}") == policy_bytes("on-0")
        assert without_clock(run.history) == without_clock(metrics("on-0"))
    assert run.policy.params.any()
    ars.train(iterations=2, workers=0, logdir="halves", **settings)
    ars.resume("halves", settings["env"], iterations=5, workers=2)
    assert policy_bytes("halves") == policy_bytes("on-0")
    halves, whole = without_clock(metrics("halves")), without_clock(metrics("on-0"))
    # The pause had a closing evaluation, on episodes of its own.
    assert halves.pop(1)["train_return"] == whole.pop(1)["train_return"] and halves == whole


def test_evaluation_and_budget_do_not_touch_the_weights_but_the_seed_does():
    def params(**settings):
        with ars.Trainer(Point, workers=0, **{"seed": 1} | settings) as trainer:
            next(row for row in trainer.run() if row["iteration"] == 4)
            return trainer.policy.params.tobytes(), trainer.policy.obs_mean.tobytes()

    assert params(eval_every=1, iterations=4) == params(eval_every=0, timesteps=1e9)
    assert params(seed=1) != params(seed=2)


def test_a_runs_config_repeats_it():
    call_ars("train", "toy_envs:Point", "--iterations", 3, "--directions", 3, "--workers", 0, "--logdir", "first")
    assert isinstance(json.loads(Path("first/config.json").read_text())["seed"], int)
    call_ars("train", "--config", "first/config.json", "--workers", 0, "--logdir", "second")
    assert policy_bytes("first") == policy_bytes("second")


def test_training_in_this_process_leaves_the_global_generators_alone():
    np.random.seed(4)
    ars.train(GlobalRandom, iterations=1, workers=0)
    assert np.random.random() == np.random.RandomState(4).random()


SCRIPT = """
import gymnasium, numpy as np, ars, ars.training.probing
from toy_envs import Point
print("started")
class Mine(Point):
    def step(self, action):
        return super().step(np.flip(action))
gymnasium.register("Mine-v0", entry_point=Mine)
gymnasium.register("Named-v0", entry_point="__main__:Mine")
gymnasium.register("Nested-v0", entry_point=lambda: gymnasium.make("Named-v0"))
gymnasium.register("Unsendable-v0", entry_point=Mine, kwargs={"stream": (n for n in ())})
ways = ["Mine-v0", "Named-v0", "Nested-v0", "__main__:Mine", lambda: gymnasium.make("Mine-v0")]
def params(env, workers, engine):
    return ars.train(env, workers=workers, engine=engine, iterations=2, seed=0).policy.params
ars.training.probing._ask_a_witness = lambda *arguments: None  # For speed.
named = [params(Mine, 0, "gym"), *(params(way, 1, "gym") for way in ways)]
print(len({one.tobytes() for one in named}), named[0].any(), all(params(Mine, 0, "auto") == params(Mine, 2, "auto")))
"""


@pytest.mark.parametrize("source", ["script", "stdin"])
def test_an_environment_defined_in_an_unguarded_program(source):
    Path("script.py").write_text(SCRIPT)
    command = [sys.executable, "script.py" if source == "script" else "-"]
    result = subprocess.run(command, input=SCRIPT, capture_output=True, text=True, timeout=100)
    assert result.stdout == "started\n1 True True\n", result.stderr
    assert [path.name for path in Path().iterdir()] == ["script.py"]


UPDATES = """
import hashlib, numpy as np, ars
from ars.algorithms.steps import Clock, Outcome
from ars.engines.verify import zero_policy
from ars.policy.normalizer import Moments
from ars.policy.spaces import unbounded_box
from ars.rollout.episodes import Episodes
from dataclasses import replace
rng, digest = np.random.default_rng(0), hashlib.sha256()
for algo in ars.ARS(64, orthogonal=True), ars.ARS(200, orthogonal=True), ars.ES(), ars.ES(optimizer="sgd"):
    policy = zero_policy(unbounded_box(27), unbounded_box(6))
    state = algo.start(replace(policy, params=algo.initial_params(policy, rng)), rng)
    for iteration in range(3):
        step = algo.step(state, Clock(iteration), rng)
        count = len(next(step).groups)
        moments = Moments.pooled(rng.integers(1, 99, count), *rng.random((2, count, 27)))
        try:
            step.send(Outcome(rng.normal(size=count), moments, Episodes.blank(count, 27)))
        except StopIteration as done:
            state = done.value.state
            digest.update(state.policy.params.tobytes() + state.policy.obs_std.tobytes())
            digest.update(repr(done.value.metrics).encode())
print(digest.hexdigest())
"""


def other_cpus():
    """Environments in which NumPy and its BLAS pick the routines of older x86-64 CPUs."""
    dispatched = np.show_config("dicts")["SIMD Extensions"].get("found", [])
    avx512 = [name for name in dispatched if name.startswith(("AVX512", "X86_V4"))]
    return [
        os.environ | {"OPENBLAS_CORETYPE": core, "NPY_DISABLE_CPU_FEATURES": " ".join(features)}
        for core, features in (("Haswell", avx512), ("Nehalem", dispatched))
    ]


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the promise is for x86-64")
def test_the_updates_of_ars_and_es_do_not_depend_on_the_cpus_routines():
    command = [sys.executable, "-c", UPDATES]
    assert len({subprocess.check_output(command, env=env) for env in [os.environ, *other_cpus()]}) == 1


ON_THE_TWIN = {"env": "HopperBulletEnv-v0", "preset": "none", "directions": 40, "seed": 7, "episode_length": 60}
ON_THE_TWIN |= {"eval_every": 2, "eval_episodes": 2, "iterations": 5, "quiet": True}


def test_the_twin_gives_the_same_bytes_on_any_workers_after_a_resume_and_after_a_kill(capsys):
    settings = ON_THE_TWIN | CURRICULA | {"starts": 2, "round_timesteps": 3000}
    whole = ars.train(workers=0, logdir="whole", **settings)
    assert (whole.config["engine_used"], whole.config["precision_used"]) == ("twin", "single")
    assert "llvmlite" in whole.config["versions"] and whole.history[-1]["live_starts"] == 1
    assert whole.history[-1]["twin_return"] == pytest.approx(whole.history[-1]["eval_return"], rel=0.02)

    ars.train(workers=0, logdir="parts", **settings | {"iterations": 2})
    with ars.Trainer.resume("parts", workers=2, iterations=5, episode_timeout=20) as trainer:
        for row in trainer.run():
            if row["iteration"] == 3:
                psutil.Process().children()[0].kill()
    assert "was killed by SIGKILL" in capsys.readouterr().err
    assert policy_bytes("parts") == policy_bytes("whole")


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the promise is for x86-64")
@pytest.mark.parametrize(("algo", "own"), [("ars", {"orthogonal": True}), ("es", {"hidden": "8"}), ("pgpe", {})])
def test_the_twin_gives_the_same_bytes_on_a_cpu_with_only_avx2(algo, own):
    settings = ON_THE_TWIN | own | {"algo": algo, "workers": 0, "engine": "twin"}
    ars.train(logdir="here", **settings)
    Path("settings.json").write_text(json.dumps(settings))
    run_ars("train", "--config", "settings.json", "--logdir", "there", env=other_cpus()[0] | {"ARS_ISA": "avx2"})
    assert policy_bytes("here") == policy_bytes("there")
