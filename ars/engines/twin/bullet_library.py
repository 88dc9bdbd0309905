"""PyBullet's stock tasks as a library that the interpreter knows. Their `reset` and `step` are ports."""

from __future__ import annotations

import math
import pkgutil
from functools import cached_property
from types import FunctionType
from typing import Any

import numpy as np

from ars.compiler.control import call, procedure
from ars.compiler.deferred import defer
from ars.compiler.ir import Storage, Type
from ars.compiler.memory import Slots
from ars.compiler.python import sequences
from ars.compiler.python.arrays.array import Number, lift, typed
from ars.compiler.python.heap import Attribute, Cell
from ars.compiler.python.interpreter import Interpreter
from ars.compiler.python.mappings import new_dict, unknown_refusal
from ars.compiler.python.refusals import Refusal
from ars.compiler.python.values import Unknown, for_reading
from ars.compiler.tracer import current_trace, where
from ars.engines.bullet.world import START_REACH
from ars.engines.twin.bullet_robot import BulletRobot
from ars.engines.twin.library import Library, only_in

_STOCK = "pybullet_envs_gymnasium."
_WALKERS = ("Hopper", "Walker2D", "HalfCheetah", "Ant", "Humanoid")
_PORTS = {
    **{f"{name}BulletEnv": "bullet_walkers:Walker" for name in _WALKERS},
    "InvertedPendulumBulletEnv": "bullet_pendulums:Pendulum",
    "InvertedPendulumSwingupBulletEnv": "bullet_pendulums:Swingup",
    "InvertedDoublePendulumBulletEnv": "bullet_pendulums:DoublePendulum",
}
_NOT_PORTED = ("render", "close", "camera_adjust")
# What the stock code changes as an episode goes on, and the port does not offer.
_CHANGING = (
    *("potential", "reward", "frame", "done", "_alive", "body_xyz", "body_real_xyz", "body_rpy", "joint_speeds"),
    *("joints_at_limit", "feet_contact", "initial_z", "walk_target_theta", "walk_target_dist", "theta"),
    *("pos_x", "pos_y"),
)
_NOT_KEPT = "reads a value of PyBullet's task that its port does not keep. Take it from the observation or `rewards`"


def _stock_class(owner: Any) -> Any:
    return next((kind for kind in type(owner).__mro__ if kind.__module__.startswith(_STOCK)), None)


def _stock_methods(owner: Any) -> dict[str, FunctionType]:
    members = ((name, getattr(_stock_class(owner), name)) for name in dir(_stock_class(owner)))
    return {name: member for name, member in members if isinstance(member, FunctionType) and name not in _NOT_PORTED}


def _drawn_angles(core: Any, seed: int | None, count: int) -> Any:
    if seed is not None:
        core.seed(seed)
    return core.robot.np_random.uniform(-START_REACH, START_REACH, count)


class BulletLibrary(Library):
    def __init__(self, run: Interpreter, core: Any, playing: Slots) -> None:
        self._run, self._core, self._playing = run, core, playing
        self._settings: list[Cell] = []
        self._stock = _stock_class(core)
        if self._stock is not None and self._stock.__name__ in _PORTS:
            run.stand_ins[id(self._stock.reset)], run.stand_ins[id(self._stock.step)] = self._reset, self._step
            for owner in core, core.robot:
                for name in vars(owner).keys() & _CHANGING:
                    run.unknowable[run.cell(Attribute, owner, name)] = _NOT_KEPT

    @cached_property
    def _port(self) -> BulletRobot:
        """Of the stock class, so a subclass must leave its parts as they are."""
        core, self.is_used = self._core, True
        for owner, own in (core, ("__init__", "reset", "step")), (core.robot, ("__init__",)):
            methods = _stock_methods(owner)
            for name in methods.keys() - own:
                if getattr(getattr(owner, name), "__func__", None) is not methods[name]:
                    place = f"{type(owner).__name__}.{name}"
                    raise Refusal(f"reaches {place}, and only PyBullet's own is ported. Do that in `step` instead")
            for name in sorted({name for method in methods.values() for name in method.__code__.co_names}):
                if name not in _CHANGING and type(getattr(owner, name, None)) in (int, float):
                    self._run.call(getattr, owner, name)  # It is then a constant, which is guarded.
                    self._settings.append(self._run.cell(Attribute, owner, name))
        arrays = current_trace().program.arrays
        first, port = len(arrays), pkgutil.resolve_name(f"{__package__}.{_PORTS[self._stock.__name__]}")(core)
        self._arrays = arrays[first:]
        self._efforts = Slots(math.prod(core.action_space.shape), temporary=True)
        self._results = self._new_results()
        return port

    def _new_results(self) -> list[Slots]:
        """For the observation, the rewards, and whether the episode ends."""
        sizes = math.prod(self._core.observation_space.shape), len(self._core.rewards), 1
        return [Slots(*form, temporary=True) for form in zip(sizes, (None, Type.DOUBLE, Type.MASK), strict=True)]

    def _reset(self, core: Any, seed: Any = None, options: Any = None) -> Any:
        if self.all_lanes is not None:
            raise Refusal("resets PyBullet's task within a step. Leave resets to the trainer")
        angles = lift(self._run.call(_drawn_angles, core, seed, self._port.start_size)).items
        lanes, observation = self._run.active, self._new_results()[0]

        def fill(_: set[Storage]) -> None:
            # NaN fails every comparison, so an idle lane asks for no contact and no turn of the solver.
            start = np.array([where(self._playing[0], angle, math.nan) for angle in angles], object)
            observation.write(self._port.reset(start, lanes))

        defer(fill, [*angles, lanes])
        return typed(observation.read(), np.float32), new_dict({})

    def _step(self, core: Any, a: Any) -> Any:
        run = self._run
        if not self.is_used:
            raise Refusal("steps PyBullet's task, whose own reset was not called. Call super().reset in yours")
        if type(action := for_reading(run.call(np.asarray, a))) is Unknown:
            raise unknown_refusal(action)
        efforts, results = lift(action).items.ravel(), self._new_results()
        lanes = True if run.active is self.all_lanes else run.active

        def fill(_: set[Storage]) -> None:
            self._efforts.write(efforts)
            with only_in(lanes, [slots.storage for slots in self.kept_arrays()]):
                call(self._stepping)
            for own, shared in zip(results, self._results, strict=True):
                own.write(shared.read())

        run.long_calls += 1
        defer(fill, [*efforts, lanes])
        observation, terms, (ended,) = (slots.read() for slots in results)
        run.call(setattr, core, "rewards", rewards := sequences.new_list(Number(term, float) for term in terms))
        return typed(observation, np.float32), run.call(sum, rewards), Number(ended, bool), False, new_dict({})

    def prepare(self) -> None:
        for cell in self._settings:
            if cell in self._run.writers:
                refusal = Refusal(f"changes {cell}, which PyBullet's port takes to be fixed. Set it in the constructor")
                refusal.place = self._run.writers[cell]
                raise refusal
        if self.is_used:  # Traced once, since it keeps its contacts in arrays that it makes meanwhile.
            first = len(arrays := current_trace().program.arrays)
            self._stepping = procedure(self._take_step)
            self._arrays += arrays[first:]

    def _take_step(self) -> None:
        observation, rewards, ended = self._port.step(self._efforts.read())
        results: list[Any] = [observation, rewards, [ended]]
        for slots, values in zip(self._results, results, strict=True):
            slots.write(values)

    def kept_arrays(self) -> list[Slots]:
        arrays = self._arrays if self.is_used else []
        return [Slots.of(array) for array in arrays if not (array.uniform or array.temporary)]

    def state_of_simulator(self) -> list[tuple[Slots, Any]]:
        return self._port.state_of(self._core) if self.is_used else []

    def is_in_contact(self) -> bool:
        """PyBullet does not give its contacts' history away, so any step may have met one."""
        return self.is_used
