import copy
import itertools
from dataclasses import replace

import gymnasium
import numpy as np
import pytest
from gradient_tasks import QUIET, Target, drive, finite_differences, policy_for

import ars
from ars.algorithms.gradient import replay as replay_module
from ars.algorithms.gradient.actor_critic import ActorCritic, Squash
from ars.algorithms.gradient.backprop import Pass
from ars.algorithms.gradient.ddpg import DDPG, OrnsteinUhlenbeck
from ars.algorithms.gradient.replay import Replay, Transitions, episode_rows
from ars.algorithms.steps import Clock
from ars.policy.network import Network
from ars.rollout.episodes import TERMINATED, TRUNCATED, Trajectory

SMALL = {"critic_hidden": (5,), "minibatch": 8, "warmup": 0}
CRITIC = Network(3, 1, (5,), "relu", bias=True)
RNG = np.random.default_rng


def counting(first, steps, terminated=False):
    """An episode whose observations count up from `first`, as do its actions and rewards."""
    numbers = np.arange(first, first + steps + 1.0)
    return episode_rows(numbers[:, None], numbers[:-1, None], numbers[:-1], terminated)


def play(batch):
    rng = RNG(0)
    return [Trajectory(rng.random((6, 2)), rng.random((5, 1)), rng.random(5)) for _ in batch.groups]


def started(**settings):
    algorithm = DDPG(**SMALL | settings)
    return algorithm, algorithm.start(policy_for(hidden=(4,)), RNG(0))


def learner_and_batch(**settings):
    """In float64, and with four different networks."""
    algorithm, state = started(**settings)
    learner, rng = algorithm.learner(state), RNG(2)
    for name in ("actor", "critic", "actor_target", "critic_target"):
        learner.arrays[name] = 0.5 * rng.standard_normal(learner.arrays[name].size)
    return learner, state.policy.network, Transitions(*(rng.random((6, width)) for width in (2, 1, 1, 2, 1)))


def value(critic, observation, action):
    return Pass(CRITIC, critic, np.hstack([observation, action])[None]).outputs.item()


def act(network, actor, observation):
    return Pass(network, actor, observation[None]).outputs[0]


@pytest.mark.parametrize(("terminated", "carry"), [(True, [0.125, 0, 0, 0]), (False, [0.125, 0.125, 0.25, 0.5])])
def test_n_step_windows_reach_each_episodes_end(terminated, carry):
    replay = Replay(1).extended([counting(1, 4, terminated), counting(100, 2)], 100)
    batch = replay.transitions(np.arange(4), n_step=3, discount=0.5)
    assert batch.observations.ravel().tolist() == batch.actions.ravel().tolist() == [1, 2, 3, 4]
    assert batch.returns.ravel().tolist() == [1 + 1 + 0.75, 2 + 1.5 + 1, 3 + 2, 4]
    assert batch.later_observations.ravel().tolist() == [4, 5, 5, 5]
    assert batch.carry.ravel().tolist() == carry


@pytest.mark.parametrize(("ending", "least_carry"), [(TERMINATED, 0), (TRUNCATED, 0.5)])
def test_a_time_limit_is_not_a_fall(ending, least_carry):
    update, _ = drive(*started(), play, ending=ending)
    assert Replay.within(update.state.arrays, 2).sample(RNG(0), 200, 1, 0.5).carry.min() == least_carry


def test_the_buffer_keeps_the_newest_steps_and_never_disturbs_an_older_self(monkeypatch):
    monkeypatch.setattr(replay_module, "_BLOCK_ROWS", 7)
    history = [Replay(1)]
    for first in range(0, 100, 10):
        history.append(history[-1].extended([counting(first, 3)], capacity=18))
    assert np.shares_memory(history[-1].blocks[1], history[-2].blocks[1])  # Old blocks are not copied.
    for count, replay in enumerate(history[1:], start=1):
        kept = [row for first in range(count) for row in range(10 * first, 10 * first + 4)][-18:]
        batch = Replay.within(replay.arrays(), 1).sample(RNG(0), 4000, 2, 1.0)
        seen, times = np.unique(batch.observations, return_counts=True)
        assert seen.tolist() == [row for row in kept if row % 10 != 3]
        assert times / 4000 == pytest.approx(1 / len(seen), rel=0.25)
        assert (batch.later_observations == np.minimum(batch.observations + 2, batch.observations // 10 * 10 + 3)).all()


def test_each_sample_bootstraps_from_its_own_later_state():
    learner, network, batch = learner_and_batch(critic_l2=0.25)
    arrays = learner.arrays

    def loss(critic):
        total = 0.25 / 2 * sum((weights**2).sum() for weights, _ in CRITIC.layers(critic))
        for observation, action, gain, later, carry in zip(*batch, strict=True):
            later_value = value(arrays["critic_target"], later, np.tanh(act(network, arrays["actor_target"], later)))
            total += (value(critic, observation, action) - gain[0] - carry[0] * later_value) ** 2 / 2 / 6
        return total

    assert learner.critic_gradient(batch, learner.targets(batch))[0] == pytest.approx(
        finite_differences(loss, arrays["critic"]), abs=1e-6
    )


def test_twin_critics_both_learn_from_the_lower_estimate():
    learner, network, batch = learner_and_batch(twin_critic=True)
    arrays = learner.arrays
    estimates = np.array(
        [
            [
                value(arrays[name], later, np.tanh(act(network, arrays["actor_target"], later)))
                for later in batch.later_observations
            ]
            for name in ("critic_target", "critic_twin_target")
        ]
    )
    lift = np.median(estimates[0] - estimates[1])  # So that each is the lower one for half of the batch.
    CRITIC.layers(arrays["critic_twin_target"])[-1][1][:] += lift
    lower = np.minimum(estimates[0], estimates[1] + lift)
    targets = learner.targets(batch)
    assert targets[:, 0] == pytest.approx(batch.returns[:, 0] + batch.carry[:, 0] * lower, abs=1e-6)

    before, gradient = arrays["critic_twin"].copy(), learner.critic_gradient(batch, targets, "critic_twin")[0]
    learner.update(batch)
    assert gradient.any() and arrays["critic_twin"] - before == pytest.approx(-1e-3 * np.sign(gradient), abs=1e-4)


def test_the_actor_climbs_the_critic():
    learner, network, batch = learner_and_batch(output_penalty=0.1)

    def loss(actor):
        pairs = [(observation, act(network, actor, observation)) for observation in batch.observations]
        return np.mean([0.05 * u @ u - value(learner.arrays["critic"], o, np.tanh(u)) for o, u in pairs])

    expected = finite_differences(loss, learner.arrays["actor"])
    assert expected.any() and learner.actor_gradient(batch.observations) == pytest.approx(expected, abs=1e-6)


def test_gradients_are_clipped_and_the_targets_follow():
    learner, _, batch = learner_and_batch(tau=0.25, clip_gradient=1e-3, critic_warmup=0)
    before, gradient = copy.deepcopy(learner.arrays), learner.critic_gradient(batch, learner.targets(batch))[0]
    learner.update(batch)
    after = learner.arrays
    assert after["critic"] - before["critic"] == pytest.approx(-1e-3 * np.sign(gradient), abs=1e-4)
    for name in ("actor", "critic"):
        assert np.linalg.norm(after[f"{name}_mean"]) == pytest.approx(0.1 * 1e-3)
        assert after[f"{name}_target"] == pytest.approx(0.75 * before[f"{name}_target"] + 0.25 * after[name])


@pytest.mark.parametrize("mapping", ["tanh", "scale", "clip"])
def test_the_critic_sees_the_action_that_was_played(mapping):
    actions = policy_for(gymnasium.spaces.Box(0, 4, (3,)), mapping=mapping).actions
    squash, decode, outputs = Squash(actions), actions.decoder(), np.array([-3.0, 0.5, 9.0])
    assert squash(outputs) == pytest.approx(decode(outputs) / 2 - 1, abs=1e-6)
    assert decode(squash.outputs_for(np.array([0.0, 1.0, 4.0]))) == pytest.approx([0, 1, 4], abs=1e-6)


def test_a_clipped_output_is_led_back_but_no_further_out():
    squash = Squash(policy_for(mapping="scale").actions)
    actions, upstream = np.array([[1.0], [1.0], [-1.0], [0.5]]), np.array([[2.0], [-2.0], [2.0], [-2.0]])
    assert squash.backward(actions, upstream).ravel().tolist() == [2, 0, 0, -2]


@pytest.mark.parametrize("theta", [0.0, 0.1, 1.0])
def test_the_noise_follows_its_recurrence(theta):
    level, expected = np.zeros(2), []
    for shock in RNG(0).standard_normal((37, 2)):
        level = level - theta * level + 0.2 * shock
        expected.append(level)
    assert OrnsteinUhlenbeck(theta, 0.2).draw(RNG(0), 37, 2) == pytest.approx(np.array(expected))


@pytest.mark.parametrize(("episodes", "sigma", "steps"), [(0, 0.2, 50), (250, 0.15, 37), (1000, 0, 0), (5000, 0, 0)])
def test_the_noise_and_the_opening_decay_to_zero_and_no_further(episodes, sigma, steps):
    _, (batch,) = drive(*started(opening_action=[0.5]), play, Clock(1, 10, episodes))
    assert (batch.exploration.then.sigma, batch.exploration.steps) == pytest.approx((sigma, steps))


def test_updates_follow_the_warm_up_one_iteration_behind():
    algorithm, state = started(warmup=15, updates_per_step=0.5, warmup_noise=1.0)
    counts, white = [], []
    for iteration in range(5):
        before = copy.deepcopy((state.policy.params, state.arrays))
        update, (batch,) = drive(algorithm, state, play, Clock(iteration, 10 * iteration, 2 * iteration))
        np.testing.assert_equal((batch.policy.params, state.arrays), before)  # The old state is as it was.
        state = update.state
        counts.append(update.metrics["updates"])
        white.append(not isinstance(batch.exploration, OrnsteinUhlenbeck))
    assert counts == [0, 0, 2, 7, 12]
    assert white == [True, True, False, False, False]
    assert all(array.dtype == np.float32 for array in state.arrays.values() if array.ndim)


@np.errstate(all="ignore")
def test_an_overflow_is_reported():
    algorithm, state = started()
    update, _ = drive(algorithm, state, lambda batch: [replace(t, rewards=t.rewards * 1e30) for t in play(batch)])
    with pytest.raises(ars.RunError, match="critic overflowed"):
        drive(algorithm, update.state, play)


@pytest.mark.parametrize("engine", ["gym", "auto"])
def test_the_opening_action_replaces_the_actors(engine):
    settings = {"opening_action": "-1.5", "opening_steps": 3, "episode_length": 8, "noise_decay": 1, "hidden": (4,)}
    ars.train("Pendulum-v1", "ddpg", engine=engine, iterations=4, logdir="run", **settings, **SMALL, **QUIET)
    with np.load("run/state.npz") as state:
        episodes = state["algorithm.replay_0"].reshape(8, 9, -1)
    assert episodes[:, :3, 3] == pytest.approx(-0.75) and (episodes[:, 3:8, 3] != -0.75).all()
    sine, spin, next_spin = episodes[:, 0, 1], episodes[:, 0, 2], episodes[:, 1, 2]
    assert next_spin == pytest.approx(spin + 0.05 * (15 * sine + 3 * -1.5), abs=1e-5)  # The simulator got it too.


def test_a_full_buffer_survives_a_resume():
    settings = SMALL | QUIET | {"replay_size": 25, "hidden": (4,)}
    whole = ars.train(Target, "ddpg", iterations=8, **settings)
    ars.train(Target, "ddpg", iterations=4, logdir="run", **settings)
    resumed = ars.resume("run", env=Target, iterations=8, quiet=True)
    assert resumed.policy.params.tobytes() == whole.policy.params.tobytes()
    assert resumed.history[-1]["replay_size"] == 25


@pytest.mark.parametrize("stop", ["target", "interrupt"])
def test_a_dropped_iteration_leaves_the_buffer_and_the_networks_as_they_were(stop, monkeypatch):
    monkeypatch.setattr(replay_module, "_BLOCK_ROWS", 7)
    settings = SMALL | QUIET | {"replay_size": 25, "hidden": (4,), "eval_every": 4, "iterations": 8}
    ars.train(Target, "ddpg", logdir="whole", **settings)
    if stop == "target":
        assert len(ars.train(Target, "ddpg", logdir="run", target=-1e9, **settings).history) == 4
    else:
        update, calls = ActorCritic.update, itertools.count(1)

        def interrupted(learner, batch):
            if next(calls) == 35:  # Halfway through the fifth iteration's updates.
                raise KeyboardInterrupt
            return update(learner, batch)

        monkeypatch.setattr(ActorCritic, "update", interrupted)
        with pytest.raises(KeyboardInterrupt):
            ars.train(Target, "ddpg", logdir="run", **settings)
    ars.resume("run", env=Target, iterations=8, quiet=True)
    with np.load("whole/state.npz") as whole, np.load("run/state.npz") as resumed:
        assert set(whole) == set(resumed)
        assert all(whole[name].tobytes() == resumed[name].tobytes() for name in whole if name != "meta")


def test_a_resume_may_resize_the_buffer_but_not_the_critic():
    ars.train(Target, "ddpg", iterations=4, logdir="run", hidden=(4,), **SMALL, **QUIET)
    with pytest.raises(ars.InputError, match="--critic-hidden cannot change"):
        ars.resume("run", env=Target, iterations=5, critic_hidden=(6,))
    ars.resume("run", env=Target, iterations=6, replay_size=2)
    run = ars.resume("run", env=Target, iterations=7, replay_size=100)
    assert [row["replay_size"] for row in run.history[3:]] == [48, 2, 2, 14]


@pytest.mark.parametrize(
    ("actions", "settings", "message"),
    [
        (gymnasium.spaces.Discrete(2), {}, r"continuous actions \(a Box\), not Discrete"),
        (gymnasium.spaces.Box(-np.inf, 1, (1,)), {}, "finite bounds"),
        (gymnasium.spaces.Box(-1, 1, (1,)), {"action_bins": 3}, "--action-bins"),
        (gymnasium.spaces.Box(-1, 1, (1,)), {"opening_action": "0,0"}, "has 2 numbers, but the action has 1"),
        (gymnasium.spaces.Box(-1, 1, (1,)), {"opening_action": "2"}, "has 2 where it needs -1 to 1"),
        (gymnasium.spaces.Box(-1, 1, (1,)), {"opening_action": "up"}, "a number for each dimension"),
    ],
)
def test_what_it_cannot_serve_is_refused(actions, settings, message):
    with pytest.raises(ars.InputError, match=message):
        ars.Trainer(lambda: Target(actions), "ddpg", **settings, **QUIET)


def test_a_refused_change_is_not_saved():
    ars.train("Pendulum-v1", "ddpg", iterations=1, workers=0, eval_episodes=1, quiet=True, logdir="run")
    with pytest.raises(ars.InputError, match="opening"):
        ars.resume("run", opening_action=[0, 0], iterations=2)
    assert len(ars.resume("run", iterations=2).history) == 2
