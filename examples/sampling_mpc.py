"""Sampling MPC: plan on the twin, and act in the real Hopper. Nothing is trained.

pip install matplotlib
python examples/sampling_mpc.py [SEED]
"""

import sys
import time

import gymnasium
import matplotlib.pyplot as plt
import numpy as np

import ars

PLANS, HORIZON, KNOT_GAP, MOST_ROUNDS, STEPS_IN_A_MOVE, SPEED = 128, 100, 10, 10, 4, 1.5
KNOTS = np.arange(0, HORIZON + 1, KNOT_GAP)
LINES = np.maximum(0, 1 - abs(np.arange(HORIZON)[:, None] - KNOTS) / KNOT_GAP)


class Servos(gymnasium.ActionWrapper):
    """An action is the joints' wanted angles. A plan of those goes astray far more slowly than one of torques."""

    def action(self, action: np.ndarray) -> np.ndarray:
        data = self.unwrapped.data
        return np.clip(2 * (action - data.qpos[3:]) - 0.1 * data.qvel[3:], -1, 1)


def variations(plan: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The first is the plan itself. The others leave it from some knot on, by a little or by a lot."""
    sizes = np.append(0, np.geomspace(0.02, 0.6, PLANS - 1)) * (KNOTS[:, None] >= rng.integers(-40, HORIZON, PLANS))
    noise = sizes[..., None] * rng.standard_normal((len(KNOTS), PLANS, 3))
    return (plan[:, None] + np.einsum("tk,kpa->tpa", LINES, noise)).clip(-1, 1)


def costs(has_fallen: np.ndarray, observations: np.ndarray) -> np.ndarray:
    """The task's own reward would dive forward, since a plan ends before the fall does."""
    height, tilt, speed = observations[..., 0], observations[..., 1], observations[..., 5]
    return (100 * has_fallen + 20 * (height - 1.35) ** 2 + 20 * tilt**2 + (speed - SPEED) ** 2).sum(axis=0)


def main(seed: int = 0) -> None:
    env, rng = Servos(gymnasium.make("Hopper-v5")), np.random.default_rng(seed)
    env.reset(seed=seed)
    data, plan, path, total = env.unwrapped.data, np.zeros((HORIZON, 3)), [], 0.0
    with ars.make_vec("Hopper-v5", PLANS, wrapper=Servos, engine="twin", log_info=[]) as envs:
        envs.reset(seed=seed)
        state = envs.get_state()[0]
        columns = [envs.state_names.index(f"{name}[{item}]") for name in ("qpos", "qvel") for item in range(6)]
        started, terminated, truncated = time.perf_counter(), False, False
        while not (terminated or truncated):
            if len(path) % STEPS_IN_A_MOVE == 0:
                state[columns] = *data.qpos, *data.qvel
                for turn in range(MOST_ROUNDS):  # It thinks for longer while even its best plan falls.
                    envs.set_state(state)
                    rewards, observations = envs.rollout(plans := variations(plan, rng), observations=True)
                    plan = plans[:, best := costs(rewards == 0, observations).argmin()]
                    if turn and rewards[-1, best]:
                        break
            _, reward, terminated, truncated, _ = env.step(plan[0])
            plan, total = np.vstack([plan[1:], np.zeros(3)]), total + reward
            path.append(data.qpos[:2].copy())
        seconds = time.perf_counter() - started
    print(f"{len(path)} steps, {'a fall' if terminated else 'no fall'}, return {total:.0f}.", end=" ")
    print(f"{len(path) * env.unwrapped.dt:.1f} s of hopping took {seconds:.1f} s.")

    plt.figure(figsize=(6, 2.2), layout="constrained")
    plt.plot(*np.transpose(path))
    plt.xlabel("distance (m)")
    plt.ylabel("torso's height (m)")
    plt.savefig("sampling_mpc.png")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
