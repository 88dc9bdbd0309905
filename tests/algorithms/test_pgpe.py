import numpy as np
from pytest import approx
from search_tasks import drive, started

import ars
from ars.algorithms.optimizers import ClipUp


def test_clipup_gathers_speed_up_to_its_limit_whatever_the_gradients_size():
    optimizer, steps = ClipUp(top_speed=1.0), []
    memory = optimizer.start(2)
    for gradient in ([3, 4], [3e9, 4e9], [3e-9, 4e-9], [0, 0], [-4, 3]):
        step, memory = optimizer.step(np.array(gradient, float), memory)
        steps.append(step)
    assert np.array(steps) == approx(np.array([[0.3, 0.4], [0.57, 0.76], [0.6, 0.8], [0.54, 0.72], [0.086, 0.948]]))


def test_two_updates_by_hand():
    pgpe = ars.PGPE(directions=2, step_size=0.2, radius=0.5 * 2**0.5)
    state, velocity, sigma = started(pgpe, [1, 2]), 0.0, np.array([0.5, 0.5])
    for seed in range(2):
        update, [batch] = drive(pgpe, state, [9, 4, 0, 1], seed=seed)  # Ranks of 1/2, 1/6, -1/2 and -1/6.
        assert batch.noise == approx(sigma)
        one, other = batch.deltas * sigma
        gradient = (one * (1 / 2 - 1 / 6) / 2 + other * (-1 / 2 + 1 / 6) / 2) / 2
        velocity = 0.9 * velocity + 0.1 * gradient / np.linalg.norm(gradient)
        sigma = sigma + 0.1 * ((one**2 - sigma**2) / 3 - (other**2 - sigma**2) / 3) / sigma / 2
        assert update.state.policy.params == approx(state.policy.params + velocity)
        state = update.state
    assert state.arrays["noise"] == approx(sigma) and sigma[0] != sigma[1]


def test_no_noise_moves_by_more_than_a_fifth():
    pgpe = ars.PGPE(directions=2, radius=10.0, noise_rate=1e6)
    update, _ = drive(pgpe, started(pgpe, np.zeros(100)), [9, 4, 0, 1])
    assert set(update.state.arrays["noise"].round(9)) == {0.8, 1.2}


def test_the_population_grows_in_multiples_until_it_has_the_steps_or_meets_its_limit():
    pgpe = ars.PGPE(directions=2, min_timesteps=100, max_growth=4)
    update, _ = drive(pgpe, started(pgpe, [0]), range(4), range(8), length=10)
    assert update.metrics["batch_timesteps"] == 120
    update, _ = drive(pgpe, started(pgpe, [0]), range(4), range(12), length=1)
    assert update.metrics["batch_timesteps"] == 16


def test_a_wide_policy_is_sent_as_seeds_and_climbs():
    target = np.linspace(-1, 1, 1100)
    found = ars.maximize(lambda x: -np.abs(x - target).sum(), 0 * target, ars.PGPE(), iterations=30, seed=0, workers=0)
    assert np.abs(found.x - target).sum() < np.abs(target).sum() - 20


def test_es_with_clipup_steps_by_half_the_top_speed():
    es = ars.ES(directions=2, optimizer="clipup", step_size=0.4, weight_decay=0)
    update, _ = drive(es, started(es, [1, 2]), [9, 4, 0, 1])
    assert np.linalg.norm(update.state.policy.params - [1, 2]) == approx(0.2)
