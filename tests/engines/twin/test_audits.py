"""The twin within a run: audits, replays, curricula, and code that has no file."""

import linecache
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box
from support import policy_bytes

import ars
from ars.cli import main
from ars.compiler.python.arrays import ufuncs
from ars.engines import twin
from ars.engines.base import Unsupported
from ars.training import auditing

QUICK = {"preset": "none", "directions": 4, "eval_episodes": 2, "closing_episodes": 2, "seed": 0, "workers": 0}


class Climb(gymnasium.Env):
    """Only a trained policy gets past `far`, where the reward has another term."""

    action_space, observation_space, far = Box(-1, 1, (1,)), Box(-np.inf, np.inf, (1,), float), 12.0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.height, self.steps = self.np_random.random(), 0
        return np.ones(1), {}

    def beyond(self):
        return np.cbrt(self.height)

    def step(self, action):
        self.height, self.steps = self.height + float(action[0]), self.steps + 1
        bonus = self.beyond() if self.height > self.far else 0.0
        return np.ones(1), float(action[0]) + bonus, False, self.steps == 20, {}


CLIMBING = QUICK | {"normalize": False, "step_size": 0.05, "noise": 0.05, "episode_length": 20}


@pytest.fixture
def miscompiled(monkeypatch):
    monkeypatch.setitem(ufuncs.UFUNCS, np.cbrt, lambda x: x * 0.5)


def test_the_first_audit_names_what_is_compiled_wrongly(miscompiled):
    class Remembering(Climb):
        def step(self, action):
            self.height = np.cbrt(self.height + 1)
            return np.ones(1), self.steps * self.height, False, False, {}

    with pytest.raises(Unsupported, match=r"audit: `height`, which .*np.cbrt.* sets, is 1\.\d+ in the environment"):
        twin.build(Remembering())


def test_a_mismatch_that_only_a_trained_policy_meets_costs_the_iterations_since_the_last_audit(
    miscompiled, monkeypatch, capsys
):
    monkeypatch.setattr(auditing, "_FIRST_AUDIT", 24)  # At iterations 3 and 12, and at the end.
    run = ars.train(Climb, iterations=14, logdir="run", **CLIMBING)
    log = capsys.readouterr().err
    assert "fails its audit: the reward is" in log and "goes back from iteration 12 to iteration 3" in log
    plain = ars.train(Climb, iterations=14, engine="gym", **CLIMBING)
    assert run.config["engine_used"] == "gym" and run.policy.params == pytest.approx(plain.policy.params, rel=1e-5)
    assert ars.resume("run", env=Climb, iterations=15).config["engine_used"] == "gym"
    with pytest.raises(ars.RunError, match=r"(?s)fails its audit.*--engine auto.*Iteration 3 is saved"):
        ars.train(Climb, iterations=14, engine="twin", logdir="named", **CLIMBING)


class Fourier(Climb):
    def beyond(self):
        return np.fft.fft([self.height, 1])[0].real


def test_a_run_leaves_the_twin_once_most_episodes_are_replayed_and_loses_nothing(capsys):
    run = ars.train(Fourier, iterations=12, logdir="one", **CLIMBING)
    log = capsys.readouterr().err
    assert "played again in Python" in log and "calls fft" in log and "goes back" not in log
    plain = ars.train(Fourier, iterations=12, engine="gym", **CLIMBING)
    assert run.config["engine_used"] == "gym" and run.policy.params == pytest.approx(plain.policy.params, rel=1e-5)
    ars.train(Fourier, iterations=5, logdir="two", **CLIMBING | {"workers": 2})
    ars.resume("two", env=Fourier, iterations=12, workers=0)
    assert policy_bytes("two") == policy_bytes("one")


@pytest.mark.parametrize("settings", [{"engine": "twin"}, {"engine": "gym", "fresh_env": True}], ids=str)
def test_a_call_changes_what_instances_share_once(settings):
    class Windy(Climb):
        wind = np.zeros(1)

        def harder(self):
            self.wind += 1

        def step(self, action):
            return np.ones(1), self.wind[0] + 0.001 * action[0], False, True, {}

    def callback(row, trainer):
        trainer.call("harder")
        assert round(trainer.score([0], final=True)) == row["iteration"]  # On another instance, which replays them.

    run = ars.train(Windy, iterations=3, callback=callback, **QUICK | settings)
    assert [round(row["train_return"]) for row in run.history] == [0, 1, 2]


def test_a_class_from_a_notebooks_cell_is_compiled_on_the_workers():
    text = """
class Mine(gymnasium.Wrapper):
    def step(self, action):
        observation, reward, *rest = self.env.step(action)
        return observation, max(reward, -2.0), *rest
"""
    names, file = {"__name__": "__main__", "gymnasium": gymnasium}, "<cell 1>"
    linecache.cache[file] = len(text), None, text.splitlines(True), file
    exec(compile(text, file, "exec"), names)
    run = ars.train("Pendulum-v1", wrapper=names["Mine"], iterations=1, **QUICK | {"workers": 1})
    assert run.config["engine_used"] == "twin" and -400 <= run.history[0]["train_return"] < 0


def test_check_gives_the_line_the_reason_and_the_cure(capsys):
    source = Path(__file__).read_text().partition("CLIMBING =")[0].replace("self.beyond() if", "time.time() if")
    Path("timed.py").write_text(source.replace("import linecache", "import time").replace("from support", "# "))
    assert main(["check", "timed.py:Climb", "--episode-length", "20"]) == 0
    report = capsys.readouterr().out
    assert "engine        gym" in report and "bonus = time.time() if" in report and "Count the steps instead" in report
