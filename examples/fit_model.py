"""Fit Hopper's masses and friction to a recording, with SciPy. Each slot plays one short piece under one guess.

pip install scipy matplotlib
python examples/fit_model.py [SEED]
"""

import sys

import gymnasium
import matplotlib.pyplot as plt
import numpy as np
from scipy.optimize import least_squares

import ars

NAMES = ["torso", "thigh", "leg", "foot", "friction"]
PIECES, STEPS, SENSOR_NOISE, NUDGE = 64, 4, 1e-3, 1e-4
TASK = {"terminate_when_unhealthy": False}


class Uncertain(gymnasium.Wrapper):
    """What a reset draws is not compiled in as a constant. It is part of the state, and so can be set."""

    def reset(self, **arguments: object) -> tuple:
        result, model = self.env.reset(**arguments), self.unwrapped.model
        model.body_mass[1:] = self.np_random.uniform(2, 6, 4)
        model.geom_friction[:, 0] = self.np_random.uniform(0.3, 1)
        return result


def record(truth: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The real simulator stands in for a robot: its actions, and noisy positions and velocities."""
    env, rng = gymnasium.make("Hopper-v5", **TASK).unwrapped, np.random.default_rng(seed)
    env.model.body_mass[1:], env.model.geom_friction[:, 0] = truth[:4], truth[4]
    env.reset(seed=seed)
    actions, states = rng.uniform(-0.5, 0.5, (PIECES, 3)).repeat(STEPS, axis=0), [env.state_vector()]
    for action in actions:
        env.step(action)
        states.append(env.state_vector())
    return actions, states + SENSOR_NOISE * rng.standard_normal((len(states), 12)) * np.repeat([0.01, 1], 6)


def main(seed: int = 0) -> None:
    first_guess = np.array([3.67, 4.06, 2.78, 5.32, 0.6])
    truth = first_guess * np.random.default_rng(seed).uniform(0.7, 1.3, 5)
    actions, states = record(truth, seed)
    guesses = 1 + len(truth)  # One, and a nudge to each of its numbers.
    plans = np.tile(actions.reshape(PIECES, STEPS, 3).swapaxes(0, 1), (1, guesses, 1))
    with ars.make_vec("Hopper-v5", guesses * PIECES, wrapper=Uncertain, env_kwargs=TASK, precision="double") as envs:
        envs.reset(seed=0)
        start, names = envs.get_state(), np.array([name.partition("[")[0] for name in envs.state_names])
        moving = np.concatenate([np.flatnonzero(names == "qpos"), np.flatnonzero(names == "qvel")])
        start[:, moving] = np.tile(states[:-1:STEPS], (guesses, 1))

        def errors(guess: np.ndarray) -> np.ndarray:
            """How far from the recording the pieces end: a row for the guess, and one for each nudge."""
            rows = (guess + NUDGE * np.eye(guesses, len(guess), -1)).repeat(PIECES, axis=0)
            start[:, names == "body_mass"], start[:, names == "geom_friction"] = rows[:, :4], rows[:, 4:]
            envs.set_state(start)
            envs.rollout(plans)
            return (envs.get_state()[:, moving].reshape(guesses, PIECES, -1) - states[STEPS::STEPS]).reshape(
                guesses, -1
            )

        def slopes(guess: np.ndarray) -> np.ndarray:
            found = errors(guess)
            return (found[1:] - found[0]).T / NUDGE

        fit = least_squares(lambda x: errors(x)[0], first_guess, slopes, (0.1, 20), loss="soft_l1", f_scale=0.01).x
    for name, true, found in zip(NAMES, truth, fit, strict=True):
        print(f"{name:9}{true:7.3f} was fitted as {found:.3f} ({found / true - 1:+.2%})")

    plt.figure(figsize=(5, 2.6), layout="constrained")
    plt.axhspan(-2, 2, color="0.9", label="within 2%")
    plt.plot(NAMES, 100 * (first_guess / truth - 1), "x", label="first guess")
    plt.plot(NAMES, 100 * (fit / truth - 1), "o", label="fit")
    plt.ylabel("error (%)")
    plt.legend()
    plt.savefig("fit_model.png")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
