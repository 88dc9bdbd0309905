"""A run that fits its settings to its task: what it measures, its race, its record, and its end."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from support import ROOT, call_ars, metrics, policy_bytes

import ars
from ars.runs.checkpoint import Entry, Progress, Start, read_checkpoint
from ars.runs.collection import gathered
from ars.runs.grouping import grouped
from ars.training import auditing, patience, race, recipes


class Runner(gym.Env):
    """Lean forward to move, but not so far as to fall. Its reward and observations come in any units."""

    def __init__(self, pay=1.0, unit=1.0):
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (2,), np.float64)
        self.action_space = gym.spaces.Box(-1, 1, (1,), np.float64)
        self.pay, self.unit = pay, unit

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.lean, self.speed = self.np_random.uniform(-0.3, 0.3), 0.0
        return self.unit * np.array([self.lean, self.speed]), {}

    def step(self, action):
        self.lean = 1.05 * self.lean + 0.2 * action[0]
        self.speed = 0.8 * self.speed + 0.2 * self.lean
        reward = 1.0 + self.speed - 0.1 * action[0] ** 2
        return self.unit * np.array([self.lean, self.speed]), self.pay * reward, abs(self.lean) > 1, False, {}


class Balancer(Runner):
    def step(self, action):
        observation, _, fell, *_ = super().step(action)
        return observation, 1.0, fell, False, {}


QUICK = {"workers": 0, "seed": 3, "quiet": True, "episode_length": 20, "directions": 4, "closing_episodes": 2}


@pytest.fixture(autouse=True)
def short_rounds(monkeypatch):
    monkeypatch.setattr(recipes, "_ITERATIONS_IN_ROUND", 1)
    monkeypatch.setattr(race, "_MOST_TRIAL_EPISODES", 4)


@pytest.mark.parametrize("engine", ["twin", "gym"])
def test_units_make_no_difference(engine):
    # Powers of two change no digit, so the searches must agree exactly.
    plain, scaled = (
        ars.train(Runner, env_kwargs=units, engine=engine, iterations=40, **QUICK)
        for units in ({}, {"pay": 2.0**-12, "unit": 2.0**-30})
    )
    assert plain.policy.params.any() and plain.policy.params.tobytes() == scaled.policy.params.tobytes()
    assert [row["start"] for row in plain.history] == [row["start"] for row in scaled.history]


def test_an_input_that_hardly_varies_does_not_magnify_the_twins_rounding():
    class Offset(Runner):
        def step(self, action):
            observation, *rest = super().step(action)
            return np.array([observation[0], 300.1 + 3e-5 * (self.lean > 0.9)]), *rest

        def reset(self, **keywords):
            return np.array([super().reset(**keywords)[0][0], 300.1]), {}

    policy = ars.train(Offset, precision="single", starts=1, iterations=5, **QUICK).policy
    assert 0 < policy.obs_std[1] < np.inf and abs(300.1 - policy.obs_mean[1]) < 0.01 * policy.obs_std[1]


def test_the_twin_finds_the_rewards_parts_and_the_others_a_shift():
    with ars.Trainer(Runner, env_kwargs={"pay": 3.0}, **QUICK) as trainer:
        assert trainer.config["reward_weights"].keys() == {"traced_alive", "traced_cost"}
        assert trainer.config["shift"] == 0
    with ars.Trainer(Runner, env_kwargs={"pay": 3.0}, engine="gym", **QUICK) as trainer:
        assert trainer.config["shift"] == pytest.approx(0.7 * 3, rel=0.15) and trainer.config["starts"] == 2
    with ars.Trainer(Balancer, engine="gym", **QUICK | {"episode_length": 200}) as trainer:
        assert trainer.config["shift"] == 0


def test_the_part_of_the_bonus_that_makes_up_for_a_steady_loss_is_kept():
    class Taxed(Runner):
        def step(self, action):
            observation, reward, *rest = super().step(action)
            return observation, reward - 0.6 * np.hypot(1, 0.1 * self.lean), *rest

    def alive(env):
        with ars.Trainer(env, **QUICK) as trainer:
            return trainer.config["reward_weights"]["traced_alive"]

    assert alive(Runner) == 0.2
    assert alive(Taxed) == pytest.approx(0.6 + 0.2 * 0.4)


def test_a_race_is_the_same_on_any_workers_and_after_any_resume():
    whole = ars.train(Runner, iterations=90, logdir="whole", **QUICK)
    assert (whole.history[0]["live_starts"], whole.history[-1]["live_starts"]) == (16, 1)
    ars.train(Runner, iterations=5, logdir="cut", **QUICK | {"eval_every": 1})
    ars.resume("cut", Runner, iterations=37, workers=2)
    assert read_checkpoint(Path("cut/state.npz")).rivals
    cut = ars.resume("cut", Runner, iterations=90, workers=0)
    assert policy_bytes("whole") == policy_bytes("cut")
    assert json.dumps(whole.config["tuned"]) == json.dumps(cut.config["tuned"])
    assert not any(change["settings"].keys() & whole.config["tuned"] for change in cut.config["changes"])


def test_config_json_has_the_winner_and_repeats_the_run_unless_it_is_edited(capsys):
    run = ars.train(Runner, iterations=90, logdir="run", **QUICK | {"quiet": False})
    config, last = json.loads(Path("run/config.json").read_text()), run.history[-1]
    assert config["tuned"] == {name: config[name] for name in config["tuned"]}
    assert config["tuned"]["noise"] == read_checkpoint(Path("run/state.npz")).leader_entry.choices["noise"]
    assert last["start"] != 0 and f"tuned        noise {config['noise']:.3g}" in capsys.readouterr().err
    ars.train(Runner, config="run/config.json", logdir="again")
    assert policy_bytes("again") == policy_bytes("run")

    Path("run/config.json").write_text(json.dumps(config | {"step_size": 0.0}))
    assert {row["step_size"] for row in ars.train(Runner, config="run/config.json").history} == {0}
    assert ars.resume("run", Runner, iterations=91).history[-1]["step_size"] == 0


def test_what_the_user_gives_is_never_tuned():
    given = {"noise": 0.123, "noise_decay": 1, "shift": 0.5, "horizon_start": 7, "horizon_timesteps": 10**9}
    with ars.Trainer(Runner, **given, **QUICK) as trainer:
        rows = list(trainer.run(iterations=30))
        assert {(row["noise"], row["horizon"]) for row in rows} == {(0.123, 7)}
        assert len({row["start"] for row in rows}) > 3 and not trainer.config["reward_weights"]
        assert not trainer.config["tuned"].keys() & {*given, "directions"}
        trainer.set(step_size=0.01, step_size_decay=1, directions=2)
        assert {row["step_size"] for row in trainer.run(iterations=60)} == {0.01}


@pytest.mark.parametrize("settings", [{"preset": "none"}, {"preset": "paper"}, {"algo": ars.ARS()}, {"algo": "es"}])
def test_these_tune_nothing(settings):
    with ars.Trainer(Runner, engine="gym", workers=0, **settings) as trainer:
        config = trainer.config
        assert (config["tuned"], config["starts"], config["patience"], config["shift"]) == ({}, 1, None, 0)
        assert not trainer.policy.obs_mean.any()


def test_auto_races_algorithms_and_networks_and_resumes_exactly():
    whole = ars.train(Runner, "auto", iterations=70, logdir="whole", **QUICK)
    assert {"radius" in row for row in whole.history} == {True, False}
    assert (whole.config["algo"], whole.config["hidden"]) == (whole.policy.algorithm, whole.policy.network.hidden)
    ars.train(Runner, "auto", iterations=9, logdir="cut", **QUICK)
    ars.resume("cut", Runner, iterations=40, algo="auto")
    ars.resume("cut", Runner, iterations=70)
    ars.train(Runner, config="whole/config.json", logdir="again")
    assert policy_bytes("whole") == policy_bytes("cut") == policy_bytes("again")
    with_noise = ars.train(Runner, "auto", iterations=20, noise=0.1, hidden=[3], **QUICK)
    assert not any("radius" in row for row in with_noise.history) and with_noise.policy.network.hidden == (3,)
    with pytest.raises(ars.InputError, match="Leave --preset out"):
        ars.train(Runner, "auto", preset="none")


def test_a_run_that_lost_its_first_checkpoint_begins_the_same_race():
    ars.train(Runner, "auto", iterations=8, logdir="whole", **QUICK)
    ars.Trainer(Runner, "auto", iterations=8, logdir="cut", **QUICK).close()
    for name in ("state.npz", "state.previous.npz", "policy.npy"):
        Path("cut", name).unlink(missing_ok=True)
    ars.resume("cut", Runner)
    assert policy_bytes("cut") == policy_bytes("whole")


def test_a_race_that_loses_the_twin_begins_again_at_the_size_for_the_engine_that_is_left(monkeypatch):
    expected = ars.train(Runner, iterations=6, engine="gym", **QUICK)
    monkeypatch.setattr(auditing, "mismatch", lambda *_: "The twin fails its audit")
    run = ars.train(Runner, iterations=6, **QUICK)
    assert (run.config["engine_used"], run.config["tuned"]) == ("gym", expected.config["tuned"])
    assert run.policy.params.tobytes() == expected.policy.params.tobytes()


def test_a_run_that_leaves_the_twin_keeps_its_leader_and_takes_a_shift(capsys):
    ars.train(Runner, iterations=1, logdir="run", **QUICK)
    run = ars.resume("run", Runner, engine="gym", iterations=2)
    assert (run.history[-1]["live_starts"], run.config["reward_weights"]) == (1, {})
    assert run.config["shift"] == pytest.approx(0.75, abs=0.1) and "reward-weights" not in capsys.readouterr().err


def test_after_a_change_of_task_no_search_leads_on_its_old_score():
    with ars.Trainer(Runner, env_kwargs={"pay": 100.0}, engine="gym", **QUICK) as trainer:
        first = next(row for row in trainer.run(iterations=9) if "trial_return" in row)
        trainer.set(env_kwargs={"pay": 1.0})
        next(row for row in trainer.run(iterations=9) if "trial_return" in row)
        assert trainer._session.checkpoint.leader_entry.true_score < 50 < first["trial_return"]
        assert trainer.config["shift"] < 1


def test_a_setting_given_in_mid_race_holds_and_drops_the_algorithms_that_lack_it():
    with ars.Trainer(Runner, "auto", engine="gym", **QUICK) as trainer:
        trainer.set(noise=0.05, noise_decay=1, clip_reward=5)
        assert {row["noise"] for row in trainer.run(iterations=12)} == {0.05} and trainer.config["shift"] == 0


def test_a_winners_config_also_serves_without_a_race_and_with_numbers_respelled():
    run = ars.train(Runner, "auto", iterations=2, logdir="run", **QUICK)
    for keywords in ({"preset": "none"}, {"policy": "run/policy.npy"}):
        config = ars.train(Runner, config="run/config.json", **keywords).config
        assert (config["algo"], config["hidden"], config["starts"], config["tuned"]) == ("pgpe", (16,), 1, {})
    Path("respelled.json").write_text(Path("run/config.json").read_text().replace('"shift": 0.0', '"shift": 0'))
    assert ars.train(Runner, config="respelled.json").config["tuned"] == run.config["tuned"]


def test_a_search_that_upsets_the_environment_is_dropped_and_the_run_goes_on():
    class Fragile(Runner):
        def step(self, action):
            observation, reward, *rest = super().step(action)
            return observation, reward if abs(action[0]) < 1 else np.nan, *rest

    rows = ars.train(Fragile, engine="gym", step_size=0.01, iterations=12, **QUICK | {"directions": 8}).history
    dropped = next(row for row in rows if row["live_starts"] == 1)
    assert (dropped["start"], "trial_return" in dropped, rows[-1]["start"]) == (1, False, 0)


def test_the_winner_does_not_wander_off_a_good_policy(monkeypatch):
    def ruin_late(self, state, clock, rng):
        update = yield from step(self, state, clock, rng)
        return update if clock.iteration < 40 else replace(update, state=update.state.moved_to(abs(state.params) + 9))

    step = ars.ARS.step
    monkeypatch.setattr(ars.ARS, "step", ruin_late)
    kept, loose = (
        ars.train(Runner, starts=1, round_timesteps=100, iterations=50, adapt=adapt, **QUICK).history[-1]["eval_return"]
        for adapt in ("auto", "none")
    )
    assert kept > 20 > loose


def test_seeds_that_chose_differently_are_one_method():
    runs = [ars.train(Runner, "auto", iterations=1, engine="gym", **QUICK | {"seed": seed}) for seed in range(3)]
    assert len({json.dumps(run.config["tuned"]) for run in runs}) > 1
    assert [group.label for group in grouped(gathered(runs))] == ["auto"]


def entrant(number, heat, score, true_score, short=True):
    return Start(number, None, entry=Entry({"horizon_start": 5 if short else None}, heat, 1, score, true_score))


def test_a_heat_is_ranked_on_its_own_reward_and_the_final_on_the_true_one():
    standing, moving = (
        [entrant(n, 0, 900 + n, 900 + n) for n in range(3)],
        [entrant(n, 1, n, 10 - n) for n in (3, 4, 5)],
    )
    assert [one.number for one in race.survivors(standing + moving)] == [2, 1, 5]
    assert [one.number for one in race.survivors([entrant(0, 0, 9, 1), entrant(1, 0, 1, 2)])] == [1]
    whole = [entrant(n, n, 9, 9, short=False) for n in range(3)]
    assert [one.number for one in race.survivors([*whole, entrant(3, 3, 1, 1)])] == [0, 3]


def test_patience_counts_from_the_last_real_gain_and_waits_in_a_dip():
    start = Progress(untrained=100, record=200, gained_at=6, due=0)
    assert patience.advanced(start, 201.9, 10, 8) == replace(start, due=10.5, idle=0.4)
    assert patience.advanced(start, 202.1, 10, 8) == replace(start, due=10.5, record=202.1, gained_at=10)
    assert patience.advanced(start, 150, 10, 8).idle == pytest.approx(0.2)
    assert patience.advanced(start, 200, 10, 11).idle == 0


def test_with_no_budget_a_run_stops_when_progress_does_and_a_budget_goes_on():
    train = ["train", f"{__file__}:Runner", "--seed=0", "--workers=0", "--episode-length=20", "--directions=4"]
    assert "no longer makes progress" in call_ars(*train, "--logdir=run").stdout
    rows = metrics("run")
    assert rows[-1]["idle_share"] >= 0.3 and rows[-1]["eval_return"] > 25
    assert "Nothing to do" in call_ars("resume", "run").stderr
    call_ars("resume", "run", "--iterations", len(rows) + 5)
    call_ars(*train, "--logdir=budget", "--iterations", len(rows) + 5)
    assert policy_bytes("run") == policy_bytes("budget")


def test_a_run_stops_in_mid_race_once_no_policy_could_do_better():
    last = ars.train(Balancer, **QUICK | {"directions": 16, "episode_length": 100}).history[-1]
    assert (last["eval_return"], last["idle_share"]) == (100, 1) and last["live_starts"] > 1


def test_a_run_of_format_version_3_goes_on_in_mid_race():
    fixture = ROOT / "tests" / "fixtures" / "run-format-3"
    expected = json.loads((fixture.parent / "run-format-3-expected.json").read_text())
    shutil.copytree(fixture, "run")
    run = ars.resume("run", iterations=expected["iterations"])
    assert run.history[-1]["live_starts"] == 1
    assert run.policy.params == pytest.approx(expected["params"], rel=1e-4)
