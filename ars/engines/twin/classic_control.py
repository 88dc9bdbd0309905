"""Gymnasium's classic control, as simulators that take their constants from the stock environment."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from ars.arrays import Array, Floats
from ars.compiler.memory import Slots
from ars.engines.base import Unsupported
from ars.engines.twin.simulator import SimulatorTask
from ars.envs.terms import has_former_terms
from ars.tasks.simulator import Simulator


class _Stock(Simulator):
    arguments: tuple[str, ...] = ()  # A later Gymnasium may add one whose effect the short check never meets.

    def __init__(self, env: Any) -> None:
        for name in env.spec.kwargs if env.spec else ():
            if name not in (*self.arguments, "render_mode"):
                raise Unsupported(f"it does not model the argument {name}")
        self.action_space, self.observation_space = env.action_space, env.observation_space
        self._former_terms = has_former_terms(env)
        self._read(env)

    def _read(self, env: Any) -> None:
        raise NotImplementedError

    def _terms(self, alive: Any = 0.0, progress: Any = 0.0, cost: Any = 0.0) -> dict[str, Any]:
        progress, cost = (0.0, progress + cost) if self._former_terms else (progress, cost)
        return {"alive": alive, "progress": progress, "cost": cost}


def _wrapped(angle: Any) -> Any:
    return angle - 2 * np.pi * np.rint(angle * (0.5 / np.pi))


class CartPole(_Stock):
    """Barto, Sutton and Anderson 1983."""

    arguments = ("sutton_barto_reward",)

    def _read(self, env: Any) -> None:
        if env.kinematics_integrator != "euler":
            raise Unsupported(f"it does not model the {env.kinematics_integrator} integrator")
        self.gravity, self.force, self.dt = env.gravity, env.force_mag, env.tau
        self.mass, self.pole_mass = env.total_mass, env.masspole
        self.arm, self.moment = env.length, env.polemass_length
        self.max_x, self.max_angle = env.x_threshold, env.theta_threshold_radians
        self.falling_reward, self.standing_reward = (-1.0, 0.0) if env._sutton_barto_reward else (1.0, 1.0)

    def initial_state(self, rng: np.random.Generator) -> Array:
        return rng.uniform(-0.05, 0.05, 4)

    def dynamics(self, state: Array, action: Any) -> Array:
        _, speed, angle, spin = state
        sine, cosine = np.sin(angle), np.cos(angle)
        push = (np.where(action == 1, self.force, -self.force) + self.moment * spin**2 * sine) / self.mass
        length = self.arm * (4 / 3 - self.pole_mass * cosine**2 / self.mass)
        spin_rate = (self.gravity * sine - cosine * push) / length
        acceleration = push - self.moment * spin_rate * cosine / self.mass
        return state + self.dt * np.array([speed, acceleration, spin, spin_rate])

    def reward(self, state: Array, action: Any, next_state: Array) -> dict[str, Any]:
        return self._terms(alive=np.where(self.terminated(next_state), self.falling_reward, self.standing_reward))

    def terminated(self, state: Array) -> Any:
        return (abs(state[0]) > self.max_x) | (abs(state[2]) > self.max_angle)


class Pendulum(_Stock):
    """Swing up and balance with a weak motor. The angle is measured from upright."""

    arguments = ("g",)

    def _read(self, env: Any) -> None:
        self.gravity, self.mass, self.length, self.dt = env.g, env.m, env.l, env.dt
        self.max_torque, self.max_spin = env.max_torque, env.max_speed

    def initial_state(self, rng: np.random.Generator) -> Any:
        return rng.uniform(-np.pi, np.pi), rng.uniform(-1, 1)

    def dynamics(self, state: Array, action: Array) -> Any:
        angle, spin = state
        fall = 3 * self.gravity / (2 * self.length) * np.sin(angle)
        drive = 3 / (self.mass * self.length**2) * self._torque(action)
        spin = np.clip(spin + (fall + drive) * self.dt, -self.max_spin, self.max_spin)
        return angle + spin * self.dt, spin

    def observe(self, state: Array) -> Any:
        angle, spin = state
        return np.cos(angle), np.sin(angle), spin

    def reward(self, state: Array, action: Array, next_state: Array) -> dict[str, Any]:
        angle, spin = state
        return self._terms(progress=-(_wrapped(angle) ** 2 + 0.1 * spin**2), cost=-0.001 * self._torque(action) ** 2)

    def _torque(self, action: Array) -> Any:
        """In float32, as Gymnasium has it: near upright, that rounding would grow into another episode."""
        return np.clip(np.float32(action[0]), -self.max_torque, self.max_torque)


class _Car(_Stock):
    """Moore 1990."""

    arguments = ("goal_velocity",)

    def _read(self, env: Any) -> None:
        self.min_x, self.max_x, self.max_speed = env.min_position, env.max_position, env.max_speed
        self.goal_x, self.goal_speed = env.goal_position, env.goal_velocity

    def initial_state(self, rng: np.random.Generator) -> Any:
        return rng.uniform(-0.6, -0.4), 0.0

    def terminated(self, state: Array) -> Any:
        return (state[0] >= self.goal_x) & (state[1] >= self.goal_speed)

    def _driven(self, state: Array, thrust: Any, gravity: float) -> Any:
        x, speed = state
        speed = np.clip(speed + (thrust - gravity * np.cos(3 * x)), -self.max_speed, self.max_speed)
        x = np.clip(x + speed, self.min_x, self.max_x)
        return x, np.where((x == self.min_x) & (speed < 0), 0.0, speed)


class MountainCar(_Car):
    def _read(self, env: Any) -> None:
        super()._read(env)
        self.force, self.gravity = env.force, env.gravity

    def dynamics(self, state: Array, action: Any) -> Any:
        return self._driven(state, (action - 1) * self.force, self.gravity)

    def reward(self, state: Array, action: Any, next_state: Array) -> dict[str, Any]:
        return self._terms(progress=-1.0)


class ContinuousCar(_Car):
    def _read(self, env: Any) -> None:
        super()._read(env)
        self.power, self.min_force, self.max_force = env.power, env.min_action, env.max_action

    def dynamics(self, state: Array, action: Array) -> Any:
        return self._driven(state, np.clip(action[0], self.min_force, self.max_force) * self.power, 0.0025)

    def reward(self, state: Array, action: Array, next_state: Array) -> dict[str, Any]:
        return self._terms(progress=np.where(self.terminated(next_state), 100.0, 0.0), cost=-0.1 * action[0] ** 2)


class Acrobot(_Stock):
    """As in Sutton and Barto's book. The state is the shoulder's and the elbow's angles, then their spins."""

    gravity = 9.8

    def _read(self, env: Any) -> None:
        if env.book_or_nips != "book" or env.torque_noise_max > 0 or list(env.AVAIL_TORQUE) != [-1, 0, 1]:
            raise Unsupported("it models only the book's dynamics, with the stock torques and no noise")
        self.masses, self.centres = (env.LINK_MASS_1, env.LINK_MASS_2), (env.LINK_COM_POS_1, env.LINK_COM_POS_2)
        self.length, self.inertia, self.dt = env.LINK_LENGTH_1, env.LINK_MOI, env.dt
        self.max_spins = np.array([env.MAX_VEL_1, env.MAX_VEL_2])

    def initial_state(self, rng: np.random.Generator) -> Array:
        return rng.uniform(-0.1, 0.1, 4).astype(np.float32)

    def dynamics(self, state: Array, action: Any) -> Array:
        rates, dt = partial(self._rates, torque=action - 1.0), self.dt
        k1 = rates(state)
        k2 = rates(state + dt / 2 * k1)
        k3 = rates(state + dt / 2 * k2)
        k4 = rates(state + dt * k3)
        state = state + dt / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
        return np.concatenate([_wrapped(state[:2]), np.clip(state[2:], -self.max_spins, self.max_spins)])

    def _rates(self, state: Array, torque: Any) -> Array:
        shoulder, elbow, shoulder_spin, elbow_spin = state
        (m1, m2), (c1, c2), length = self.masses, self.centres, self.length
        pull, swing = m2 * length * c2 * np.cos(elbow), m2 * length * c2 * np.sin(elbow)
        lower_inertia = m2 * c2**2 + self.inertia
        inertia = m1 * c1**2 + self.inertia + m2 * length**2 + lower_inertia + 2 * pull
        coupling = lower_inertia + pull
        lower_weight = m2 * c2 * self.gravity * np.sin(shoulder + elbow)
        upper_weight = (m1 * c1 + m2 * length) * self.gravity * np.sin(shoulder)
        load = upper_weight + lower_weight - swing * elbow_spin * (elbow_spin + 2 * shoulder_spin)
        elbow_torque = torque + coupling / inertia * load - swing * shoulder_spin**2 - lower_weight
        elbow_rate = elbow_torque / (lower_inertia - coupling / inertia * coupling)
        return np.array([shoulder_spin, elbow_spin, -(coupling * elbow_rate + load) / inertia, elbow_rate])

    def observe(self, state: Array) -> Any:
        shoulder, elbow, *spins = state
        return np.cos(shoulder), np.sin(shoulder), np.cos(elbow), np.sin(elbow), *spins

    def reward(self, state: Array, action: Any, next_state: Array) -> dict[str, Any]:
        return self._terms(progress=np.where(self.terminated(next_state), 0.0, -1.0))

    def terminated(self, state: Array) -> Any:
        return -np.cos(state[0]) - np.cos(state[0] + state[1]) > 1.0


class _StockTask(SimulatorTask):
    def __init__(self, model: type[_Stock], env: Any) -> None:
        super().__init__(model(env))

    def state_of(self, env: Any) -> list[tuple[Slots, Floats]]:
        return [(self._state, np.array(env.state, float))]


cartpole, pendulum, mountain_car, continuous_car, acrobot = (
    partial(_StockTask, model) for model in (CartPole, Pendulum, MountainCar, ContinuousCar, Acrobot)
)
