import random

import gymnasium
import numpy as np
import own_code_envs
import pytest
from gymnasium.utils.env_checker import data_equivalence
from own_code_envs import Drift, LateBranch, Nested, Opaque, PythonReset, Rare

import ars
from ars.api.vector import twin as twin_module

pytestmark = pytest.mark.skipif(not hasattr(gymnasium.vector, "AutoresetMode"), reason="Gymnasium 1.0")


def drawn(envs, steps):
    envs.action_space.seed(0)
    return [envs.action_space.sample() for _ in range(steps)]


def assert_close(one, other):
    if isinstance(one, dict):
        assert one.keys() == other.keys()
        one, other = [one[key] for key in one], [other[key] for key in one]
    if isinstance(one, tuple | list) or getattr(one, "dtype", None) == np.dtype(object):
        for pair in zip(one, other, strict=True):
            assert_close(*pair)
    elif one is None:
        assert other is None
    else:
        assert (one.dtype, one.shape) == (other.dtype, other.shape)
        np.testing.assert_allclose(one, other, atol=1e-6)


class Seeded(gymnasium.Wrapper):
    """Gymnasium's own slot, but for its seeds, which it takes from ours."""

    def __init__(self, env, seed):
        super().__init__(env)
        self.next_seed = seed

    def reset(self, **_):
        return self.env.reset(seed=int(self.next_seed()))


@pytest.mark.parametrize("mode", ["NextStep", "SameStep", "Disabled"])
@pytest.mark.parametrize("engine", ["twin", "gym"])
def test_it_steps_as_gymnasiums_does(mode, engine):
    with ars.make_vec(Nested, 19, autoreset_mode=mode, engine=engine, episode_length=4) as envs:
        limited = gymnasium.wrappers.TimeLimit
        makers = [lambda i=i: Seeded(limited(Nested(), 4), lambda: envs.episode_seeds[i]) for i in range(19)]
        stock, seeds = gymnasium.vector.SyncVectorEnv(makers, autoreset_mode=mode), set()
        assert_close(envs.reset(seed=7), stock.reset())
        assert envs.episode_seeds.tolist() == list(range(7, 26))
        for actions in drawn(envs, 12):
            assert_close(result := envs.step(actions), stock.step(actions))
            if mode == "Disabled" and (ended := result[2] | result[3]).any():
                with pytest.raises(ars.InputError, match="autoreset is disabled"):
                    envs.step(actions)
                assert_close(*(own.reset(options={"reset_mask": ended}) for own in (envs, stock)))
            seeds.update(envs.episode_seeds.tolist())
        assert len(seeds) >= 3 * 19 and result[0] in envs.observation_space


@pytest.mark.parametrize(("task", "mode"), [(Rare, "NextStep"), (Rare, "SameStep"), (PythonReset, "NextStep")])
def test_each_slot_gets_what_the_real_step_gives(task, mode, capsys):
    """With `info`, its own global generator, and in two slots a guard. The caller's generators are left alone."""
    np.random.seed(1), random.seed(1)
    actions = np.random.default_rng(0).uniform(0, 1, (25, 3, 1))
    actions[2:, 0] = actions[3:8, 2] = 0.75
    with ars.make_vec(task, 3, autoreset_mode=mode, engine="twin") as envs:
        envs.reset(seed=5)
        results = [envs.step(batch) for batch in actions]
    assert (np.random.rand(), random.random()) == (np.random.RandomState(1).rand(), random.Random(1).random())
    assert capsys.readouterr().err.count("goes on in Python") == (task is Rare)
    for slot in range(3):
        with ars.make_vec(task, autoreset_mode=mode, engine="gym") as alone:
            alone.reset(seed=5 + slot)
            for batch, (*ours, info) in zip(actions, results, strict=True):
                *real, real_info = alone.step(batch[slot : slot + 1])
                assert_close([part[slot : slot + 1] for part in ours], real)
                for own, other in (info, real_info), (info.get("final_info", {}), real_info.get("final_info", {})):
                    for key in "x", "odd":
                        assert (key in other) == (key in own and own[f"_{key}"][slot])
                        assert key not in other or own[key][slot] == pytest.approx(other[key][0])
    assert (max(result[1][0] for result in results) > 100) == (task is Rare)


def test_a_robot_leaves_the_twin_without_a_jump():
    actions = np.random.default_rng(0).uniform(-1, 1, (330, 1, 6)).astype(np.float32)
    with ars.make_vec("HalfCheetah-v5", wrapper=LateBranch, engine="twin") as envs:
        first = envs.reset(seed=3)[0]
        np.testing.assert_allclose(first[0], gymnasium.make("HalfCheetah-v5").reset(seed=3)[0], atol=1e-6)
        envs.rollout(actions)
        state = envs.get_state()
        observation, reward, *_ = envs.step(np.full((1, 6), 0.75))
        with pytest.raises(ars.InputError, match="had left the twin"):
            envs.set_state(envs.get_state())
        envs.set_state(state)
        nearly = envs.step(np.full((1, 6), 0.7501))
        np.testing.assert_allclose(observation, nearly[0], atol=0.02)
        assert reward > 100 + nearly[1]
        with pytest.raises(ars.RunError, match=r"slot 0 needs the environment's own step.*set_state"):
            envs.step(np.full((1, 6), 0.75))


@pytest.mark.parametrize("task", ["Hopper-v5", "HopperBulletEnv-v0", Drift])
def test_a_restored_state_gives_the_same_bytes_in_any_slot(task):
    with ars.make_vec(task, 21, engine="twin", episode_length=30) as envs:
        envs.reset(seed=0)
        actions = np.array(drawn(envs, 65))
        for batch in actions[:15]:
            last = envs.step(batch)[0]
        state, order = envs.get_state(), np.random.default_rng(0).permutation(21)
        results, end = [envs.step(batch)[:4] for batch in actions[15:]], envs.get_state()
        assert envs.set_state(state[order]).tobytes() == last[order].tobytes()
        for batch, expected in zip(actions[15:], results, strict=True):
            for part, earlier in zip(envs.step(batch[order]), expected, strict=False):
                assert part.tobytes() == earlier[order].tobytes()
        assert envs.get_state().tobytes() == end[order].tobytes()

        slot = int(state[:, envs.state_names.index("status")].argmin())  # In an episode.
        steps = 1 + next(step for step, result in enumerate(results) if result[2][slot] or result[3][slot])
        envs.set_state(state[slot])
        rewards, seen = envs.rollout(actions[15:, [slot] * 21], observations=True)
        assert ([result[1][slot] for result in results[:steps]] == rewards[:steps].T).all()
        assert (seen[steps - 1 :] == results[steps - 1][0][slot]).all() and not rewards[steps:].any()


@pytest.mark.parametrize("task", [Drift, PythonReset])
def test_a_changed_constant_is_noticed(task, monkeypatch):
    with ars.make_vec(task, 2, engine="twin") as envs:
        envs.reset(seed=0)
        envs.step(np.zeros((2, 1)))
        monkeypatch.setattr(own_code_envs, "GAIN", 3.0)
        with pytest.raises(ars.InputError, match=r"`GAIN` has changed.*reset"):
            envs.step(np.ones((2, 1)))
        envs.set_attr("scale", 2.0)
        start = envs.reset(seed=0)[0][:, 0]
        np.testing.assert_allclose(envs.step(np.ones((2, 1)))[1], 2 * (start + 3), atol=0.1)


def test_audits_come_by_count_and_a_failed_one_stops_it(monkeypatch):
    monkeypatch.setattr(twin_module, "audits_due", lambda timesteps, horizon: timesteps // 10)
    with ars.make_vec(Drift, 2, engine="twin") as envs:
        envs.reset(seed=0)
        envs.rollout(np.zeros((5, 2, 1)))
        envs.step(np.zeros((2, 1)))
        watched = envs._plain.watched
        reset = watched.reset
        monkeypatch.setattr(watched, "reset", lambda seed: reset(seed) + 1)
        for _ in range(4):
            envs.step(np.zeros((2, 1)))
        for call in (lambda: envs.step(np.zeros((2, 1))), envs.reset):
            with pytest.raises(ars.RunError, match=r"fails its audit: item 0 of the observation.*last 10 steps"):
                call()


def test_a_task_that_does_not_compile_says_so(capsys):
    with ars.make_vec(Opaque, 2) as envs:
        assert envs.engine == "gym" and "plays on its own step" in capsys.readouterr().err
        for name, arguments in ("get_state", ()), ("set_state", (0,)), ("rollout", (0,)):
            with pytest.raises(ars.InputError, match=f"{name} needs the twin.*own_code_envs.py, line"):
                getattr(envs, name)(*arguments)
        envs.set_attr("scale", 2.0)
        assert envs.get_attr("scale") == (2.0, 2.0) and type(envs.envs[0].unwrapped) is Opaque
    with pytest.raises(ars.InputError, match="engine='twin' is not possible"):
        ars.make_vec(Opaque, engine="twin")


def test_gymnasiums_vector_wrappers_take_it():
    wrappers, found = gymnasium.wrappers.vector, []
    for engine in "twin", "gym":
        envs = ars.make_vec("CartPole-v1", 3, engine=engine)
        envs = wrappers.DictInfoToList(wrappers.NormalizeObservation(wrappers.RecordEpisodeStatistics(envs)))
        envs.reset(seed=0)
        infos = [info for actions in drawn(envs, 60) for info in envs.step(actions)[4] if info]
        found.append([(info["episode"]["r"], info["episode"]["l"]) for info in infos])
        with pytest.raises(ars.InputError, match=r"hold 2, which is not in Discrete\(2\)"):
            envs.step(np.array([0, 1, 2]))
        envs.close()
    assert len(found[0]) > 3 and data_equivalence(*found)


@pytest.mark.parametrize("engine", ["twin", "gym"])
def test_bad_input_is_named(engine):
    envs = ars.make_vec(Drift, 2, engine=engine)

    def refused(message, call, *arguments, **keywords):
        with pytest.raises(ars.InputError, match=message):
            call(*arguments, **keywords)

    refused("Call reset", envs.step, np.zeros((2, 1)))
    refused("the seed is -1", envs.reset, seed=-1)
    envs.reset()
    refused(r"shaped \(2,\). Give \(2, 1\)", envs.step, np.zeros(2))
    refused(r"NaN or infinity, at \(1, 0\)", envs.step, [[0], [np.nan]])
    refused("array of numbers", envs.step, [[0], None])
    if engine == "twin":
        state = envs.get_state()
        refused(r"Give \(steps, 2, 1\)", envs.rollout, np.zeros((2, 1)))
        refused("the state is shaped", envs.set_state, state[:, 1:])
        refused("float64", envs.set_state, state.astype(np.float32))
        state[0, envs.state_names.index("x")] = np.nan
        refused("NaN, in x", envs.set_state, state)
        refused("without the option 'low'", envs.reset, options={"low": 0})
    envs.step(np.zeros((2, 1)))
    envs.close()
    refused("closed", envs.step, np.zeros((2, 1)))
