"""What every registered algorithm promises. Each one's own file has its hand-computed update."""

import copy
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from search_tasks import ECHO
from support import metrics, policy_bytes

import ars
from ars.algorithms import ALGORITHMS
from ars.algorithms.steps import Clock
from ars.common.options import settings_of

# For each algorithm: the iterations in which it learns Echo, and its settings there.
SETTINGS = {
    "ars": (40, {"directions": 8, "step_size": 0.03, "noise": 0.1}),
    "es": (40, {"directions": 4, "min_timesteps": 100, "step_size": 0.03}),
    "pgpe": (40, {"directions": 8, "min_timesteps": 200, "step_size": 0.05, "radius": 0.3}),
    "nes": (60, {"directions": 8, "step_size": 0.1, "noise": 0.1}),
    "cma": (25, {"population": 12}),
    "svrpg": (15, {"trajectories": 40, "inner_steps": 5, "hidden": (), "step_size": 0.03, "initial_std": 0.2}),
    "gpomdp": (60, {"trajectories": 20, "hidden": (), "step_size": 0.03, "initial_std": 0.2}),
    "ddpg": (
        10,
        {"trajectories": 10, "warmup": 50, "hidden": (16,), "critic_hidden": (32,), "n_step": 1}
        | {"discount": 0.5, "minibatch": 32, "step_size": 0.003, "critic_step_size": 0.01, "replay_size": 300},
    ),
}
SHORT = 6

each_algorithm = pytest.mark.parametrize("algo", ALGORITHMS)


def keywords(algo, **changes):
    common = {"engine": "gym", "seed": 3, "workers": 0, "quiet": True, "iterations": SHORT, "eval_every": 2}
    return common | SETTINGS[algo][1] | changes


def numbers(policy):
    return [array.tobytes() for array in (policy.params, policy.obs_mean, policy.obs_std)]


def untimed(rows):
    return [{name: value for name, value in row.items() if not name.endswith("seconds")} for row in rows]


@cache
def reference(algo):
    """An undisturbed run: its policy file, its policy's numbers and its rows."""
    run = ars.train(ECHO, algo, **keywords(algo, logdir="reference"))
    return policy_bytes("reference"), numbers(run.policy), untimed(run.history)


def test_the_table_covers_the_registry():
    assert SETTINGS.keys() == ALGORITHMS.keys()


@each_algorithm
def test_it_learns(algo):
    run = ars.train(ECHO, algo, **keywords(algo, iterations=SETTINGS[algo][0], eval_every=0))
    assert ars.evaluate(run.policy, episodes=50, workers=0).mean > -0.1


@each_algorithm
def test_any_worker_count_gives_the_same_run(algo):
    """The test of a killed worker has two."""
    ars.train(ECHO, algo, **keywords(algo, workers=3, logdir="run"))
    assert (policy_bytes("run"), untimed(metrics("run"))) == reference(algo)[::2]


@each_algorithm
def test_another_seed_gives_another_run(algo):
    assert numbers(ars.train(ECHO, algo, **keywords(algo, seed=4)).policy) != reference(algo)[1]


@each_algorithm
def test_a_resumed_run_is_the_same_run(algo):
    ars.train(ECHO, algo, **keywords(algo, iterations=2, logdir="run"))
    for iterations in (4, SHORT):
        ars.resume("run", iterations=iterations, quiet=True)
    policy, _, whole = copy.deepcopy(reference(algo))
    rows = untimed(metrics("run"))
    for row in (*rows, *whole):
        if row["iteration"] in (2, 4):  # Each pause had a closing evaluation, on episodes of its own.
            for name in [name for name in row if name.startswith("eval_")]:
                del row[name]
    assert (policy_bytes("run"), rows) == (policy, whole)
    with np.load("run/state.npz", allow_pickle=False) as state:
        assert not any(state[name].dtype.hasobject for name in state if not name.endswith(".npz"))


@each_algorithm
def test_a_killed_worker_changes_nothing(algo, capsys):
    fuse = Path("fuse").absolute()
    fuse.touch()
    run = ars.train(ECHO, algo, **keywords(algo, workers=2, env_kwargs={"fuse": str(fuse)}))
    assert not fuse.exists() and "It is replaced" in capsys.readouterr().err
    assert (numbers(run.policy), untimed(run.history)) == reference(algo)[1:]


@each_algorithm
def test_a_dropped_step_changes_nothing(algo):
    with ars.Trainer(ECHO, algo, **keywords(algo)) as trainer:
        for _ in trainer.run():
            trainer.set(quiet=True)  # Any change drops the step that was started early.
            session = trainer._session
            state = session.checkpoint.state
            before = copy.deepcopy((state.policy.params, state.arrays))
            step = session.plan.algorithm.step(state, Clock(1, 100, 10), np.random.default_rng(0))
            next(step, None)
            step.close()
            np.testing.assert_equal((state.policy.params, state.arrays), before)
        assert (numbers(trainer.policy), untimed(trainer.history)) == reference(algo)[1:]


@each_algorithm
def test_every_hyperparameter_that_is_not_fixed_may_change_within_a_run(algo):
    with ars.Trainer(ECHO, algo, **keywords(algo, iterations=2, eval_episodes=1)) as trainer:
        rows = list(trainer.run())
        for name, setting in settings_of(ALGORITHMS[algo]).items():
            value = trainer.result().config[name]
            if setting.option.fixed or setting.kind not in ("bool", "int", "float"):
                continue
            changed = {"bool": not value, "int": (value or 4) + 1, "float": (value or 0.2) / 2}[setting.kind]
            trainer.set(**{name: changed})
            rows += trainer.run(iterations=len(rows) + 1)
            assert trainer.result().config[name] == changed
        assert len(rows) > 3 and rows[-1]["eval_return"] is not None


@each_algorithm
def test_several_starts_resume_exactly_in_mid_race(algo):
    one_iteration = ars.train(ECHO, algo, **keywords(algo, iterations=1, starts=3)).history[0]["timesteps"] // 3
    race = {"starts": 3, "round_timesteps": one_iteration + 1}
    whole = ars.train(ECHO, algo, logdir="whole", **keywords(algo, **race)).history
    assert (whole[0]["live_starts"], whole[-1]["live_starts"]) == (3, 1)
    ars.train(ECHO, algo, logdir="parts", **keywords(algo, iterations=1, **race))
    for iterations in (2, SHORT):
        ars.resume("parts", iterations=iterations)
    assert policy_bytes("parts") == policy_bytes("whole")
