"""An instance of the environment in a worker, which can be closed and built again as it was."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from ars.envs.building import BuiltEnv
from ars.envs.calls import apply_calls, replay_calls
from ars.envs.carried import ResetWatch
from ars.envs.contents import EnvSnapshot, Place, alike
from ars.envs.contract import GymSimulator
from ars.envs.naming import is_simulator
from ars.envs.wrappers import layers
from ars.workers.leaky import bullet_clients, disconnect, leaky_simulator
from ars.workers.spec import WorkerSpec

_STOCK_PACKAGES = ("gymnasium.", "ars.", "pybullet_envs_gymnasium.")


class Instance:
    built: BuiltEnv
    is_open: bool

    def __init__(self, spec: WorkerSpec, kwargs: dict[str, Any], vector: bool, folder: str) -> None:
        """`folder` is where the process's first instance was built, if this is not that one."""
        self.folder = folder
        self._spec, self._kwargs, self._vector, self._calls = spec, kwargs, vector, spec.calls
        self._clients: set[int] = set()  # Its own connections to PyBullet.
        self.build()

    @property
    def env(self) -> Any:
        return self.built.env

    @property
    def is_stock(self) -> bool:
        """Whether none of it is the user's code, so that two instances are known to share nothing."""
        core = getattr(self.env, "unwrapped", self.env)
        origin = self.built.entry_point or (type(core).__module__ if is_simulator(core) else "")
        modules = [origin, *(type(one).__module__ for one in layers(self.env))]
        return all(name.startswith(_STOCK_PACKAGES) for name in modules)

    def build(self) -> None:
        self._spec.load()  # A connection that the module opens is not the instance's.
        with contextlib.suppress(FileNotFoundError):  # A constructor may change the folder by a relative path.
            self.folder = self.folder or os.getcwd()
            os.chdir(self.folder)
        self._clients = set()
        with self.noting_clients():
            self.built, self.is_open = self._spec.build(self._kwargs, self._vector), True
            self.call_result = replay_calls(self.env, self._calls, self._spec.shared_before_calls)
        self.watch = ResetWatch(self.env)

    def call(self, calls: tuple[str, ...]) -> None:
        """Make these further calls. A closed instance is built for them."""
        done, self._calls = len(self._calls), self._calls + calls
        if self.is_open:
            self.call_result = apply_calls(self.env, self._calls, self._spec.shared_before_calls, done)
        else:
            self.build()

    def close(self) -> None:
        self.is_open = False
        self.built.close()

    def release(self) -> None:
        """Be rid of a closed environment, whose finalizers must run before the next one is built."""
        self.built, self.watch = replace(self.built, env=None), ResetWatch(None)
        disconnect(self._clients)

    @contextlib.contextmanager
    def noting_clients(self) -> Iterator[None]:
        others = bullet_clients()
        try:
            yield
        finally:
            self._clients |= bullet_clients() - others

    def connects_anew(self) -> bool:
        """Whether each instance has a PyBullet simulation of its own. Another would load its bodies into this one."""
        self._reset_once()
        if not self._clients:
            return False
        self.close()
        self.release()
        try:
            self.build()
            self._reset_once()
        except sys.modules["pybullet"].error:  # Only its first instance connects.
            sys.modules["pybullet"].connect(sys.modules["pybullet"].DIRECT)
            self.build()
            return False
        return True

    def before_trial(self) -> Callable[[], BuiltEnv]:
        """The result gives an instance whose counts and statistics have not seen the trial of an engine."""
        return partial(self._after_trial, self._state_at_reset())

    def _after_trial(self, before: dict[Place, list[Any]] | None) -> BuiltEnv:
        """A build may be slow, so only a trial that left a mark costs one."""
        if leaky_simulator(self.env) is None:
            after = None if before is None else self._state_at_reset()
            if not (before and after and all(alike(value, before.get(place, [])) for place, value in after.items())):
                self.close()
                self.build()
        return self.built

    def _state_at_reset(self) -> dict[Place, list[Any]] | None:
        """None where a new instance is the simpler way: a stock one is quick, and the twin may lighten a Simulator."""
        if not (self.is_stock or is_simulator(getattr(self.env, "unwrapped", self.env))):
            with contextlib.suppress(Exception):  # Training meets it again, and reports it in full.
                GymSimulator(self.env).reset(0)
                return EnvSnapshot(self.env).values
        return None

    def _reset_once(self) -> None:
        with self.noting_clients():
            GymSimulator(self.env).reset(0)
