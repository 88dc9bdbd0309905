import json
from pathlib import Path

import numpy as np
import pytest
from scored_tasks import Ridge
from support import policy_bytes

import ars

QUICK = {"engine": "gym", "workers": 0, "seed": 0, "quiet": True, "episode_length": 1}


class Drift(ars.Algorithm):
    """A user's own, which moves by its whole step whatever it finds."""

    noise: float = 0.1
    step_size: float = 0.02

    def step(self, state, clock, rng):
        yield ars.Batch.of(state.policy, [state.params + self.noise])
        return ars.Update(state.moved_to(state.params + self.step_size))


def start(weight=0.499):
    """As another tool would save it. At 0.499 it scores 99.75, and at 0.48 only 50."""
    np.savetxt("start.txt", [weight])
    return "start.txt"


def worth(policy):
    return np.mean([100 / (1 + ((policy.act([sign])[0] - sign / 2) / 0.02) ** 2) for sign in (-1.0, 1.0)])


@pytest.mark.parametrize("algo", ["ars", "es", "pgpe", "nes", "cma", "gpomdp", "svrpg", "ddpg", Drift])
def test_every_algorithm_keeps_a_good_policy_at_each_iteration(algo):
    seen = []
    own = {"warmup": 0, "critic_warmup": 0, "critic_hidden": 8, "minibatch": 4} if algo == "ddpg" else {}
    watch = {"callback": lambda row, trainer: seen.append(worth(trainer.policy))}
    run = ars.train(Ridge, algo, policy=start(), iterations=3, **watch, **own, **QUICK)
    assert min(*seen, worth(run.policy), worth(run.best)) > 97


def test_the_presets_own_scale_would_ruin_it_and_the_start_stays_the_best():
    run = ars.train(Ridge, "es", policy=start(), adapt="none", iterations=1, **QUICK)
    assert worth(run.policy) < 90 and worth(run.best) > 99.7


def test_a_half_trained_policy_improves_and_the_scale_grows_back():
    run = ars.train(Ridge, policy=start(0.46), iterations=30, **QUICK)
    assert min(worth(run.policy), worth(run.best)) > 90
    assert run.history[-1]["step_size"] > run.history[0]["step_size"]


def test_a_policy_with_nothing_to_lose_gets_the_presets_scale():
    assert ars.train(Ridge, policy=start(0.0), iterations=1, **QUICK).history[0]["noise"] == 0.1


def test_a_setting_that_the_user_gives_is_never_lowered():
    first = ars.train(Ridge, policy=start(), noise=0.3, iterations=1, logdir="run", **QUICK).history[0]
    assert first["noise"] == 0.3 and first["step_size"] < 0.005
    run = ars.resume("run", Ridge, step_size=0.04, iterations=2)
    assert run.history[1]["step_size"] == 0.04 and run.config["adapt"] == ("normalize",)
    for exact in ({"preset": "none"}, {"algo": ars.ARS()}):
        assert ars.train(Ridge, policy=start(), iterations=1, **exact, **QUICK).history[0]["noise"] == 0.03


def test_a_loss_is_undone_and_neither_a_pause_nor_the_workers_change_the_bytes():
    settings = QUICK | {"policy": start(), "step_size": 0.05, "env_kwargs": {"luck": 1}}
    whole = ars.train(Ridge, iterations=14, logdir="whole", **settings)
    assert whole.history[11]["round_undone"] and worth(whole.policy) > 99.7
    paused = ars.train(Ridge, iterations=5, logdir="paused", **settings | {"workers": 2})
    assert paused.history[-1]["round_undone"] and worth(paused.policy) > 99.7
    resumed = ars.resume("paused", Ridge, iterations=14, workers=0)
    assert [row["train_return"] for row in resumed.history] == [row["train_return"] for row in whole.history]
    ars.train(Ridge, config="whole/config.json", logdir="repeated")
    assert policy_bytes("paused") == policy_bytes("whole") == policy_bytes("repeated")
    assert json.loads(Path("repeated/config.json").read_text())["adapt"] == ["noise", "normalize"]


def test_a_lucky_evaluation_cannot_replace_the_start_even_after_a_resume():
    given = ars.load(start(), Ridge)
    settings = {"env_kwargs": {"luck": 100}, "adapt": "none", "eval_every": 1, "eval_episodes": 1}
    ars.train(Ridge, policy=given, iterations=1, logdir="run", **settings, **QUICK)
    run = ars.resume("run", Ridge, iterations=12)
    assert max(row["eval_return"] for row in run.history) > 150
    assert worth(run.best) > 99.7


def test_statistics_that_the_policy_relies_on_stay():
    statistics = {"obs_mean": [0.0], "obs_std": [4.0]}  # The task's own are 0 and 1.
    run = ars.train(Ridge, policy=start(2.0), normalize=True, adapt="normalize", iterations=1, **statistics, **QUICK)
    assert run.policy.obs_std.tolist() == [4.0]


def test_what_cannot_be_adapted_is_refused():
    with pytest.raises(ars.InputError, match="any of noise, step_size, normalize, not 'top'"):
        ars.train(Ridge, policy=start(), adapt="top", **QUICK)
    with pytest.raises(ars.InputError, match="Give that with --policy"):
        ars.train(Ridge, adapt="noise", **QUICK)
