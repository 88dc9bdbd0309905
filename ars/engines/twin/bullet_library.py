"""PyBullet's stock tasks as a library that the interpreter knows. Their `reset` and `step` are ports."""

from __future__ import annotations

import math
import pkgutil
from functools import cached_property
from types import FunctionType
from typing import Any

import numpy as np

from ars.compiler.deferred import defer
from ars.compiler.ir import Storage, Type
from ars.compiler.memory import Slots
from ars.compiler.python import sequences
from ars.compiler.python.arrays.array import Number, lift, typed
from ars.compiler.python.heap import Attribute, Item
from ars.compiler.python.interpreter import Interpreter
from ars.compiler.python.mappings import new_dict, unknown_refusal
from ars.compiler.python.refusals import Refusal
from ars.compiler.python.values import Unknown, for_reading
from ars.compiler.tracer import current_trace, real, where
from ars.engines.bullet.world import START_REACH
from ars.engines.twin.bullet_robot import BulletRobot
from ars.engines.twin.calling import only_in

_STOCK = "pybullet_envs_gymnasium."
_PORTS = {
    **{
        f"{name}BulletEnv": "bullet_walkers:Walker" for name in ("Hopper", "Walker2D", "HalfCheetah", "Ant", "Humanoid")
    },
    "InvertedPendulumBulletEnv": "bullet_pendulums:Pendulum",
    "InvertedPendulumSwingupBulletEnv": "bullet_pendulums:Swingup",
    "InvertedDoublePendulumBulletEnv": "bullet_pendulums:DoublePendulum",
}
_MAY_BE_REPLACED = ("__init__", "reset", "step", "render", "close", "camera_adjust")
# What the stock code changes as an episode goes on, and the port does not offer.
_CHANGING = (
    *("potential", "reward", "frame", "done", "_alive", "body_xyz", "body_real_xyz", "body_rpy", "joint_speeds"),
    *(
        "joints_at_limit",
        "feet_contact",
        "initial_z",
        "walk_target_theta",
        "walk_target_dist",
        "theta",
        "pos_x",
        "pos_y",
    ),
)
_NOT_OFFERED = "reads a value of PyBullet's task that its port does not keep. Take it from the observation or `rewards`"


class BulletLibrary:
    is_used = False
    all_lanes: Item = None  # Those of the step, once that is traced.

    def __init__(self, run: Interpreter, core: Any, playing: Slots) -> None:
        self._run, self._core, self._playing = run, core, playing
        self._stock = next((kind for kind in type(core).__mro__ if kind.__module__.startswith(_STOCK)), None)
        self._kept: list[Storage] = []
        if self._stock is None or self._stock.__name__ not in _PORTS:
            return
        run.stand_ins[id(self._stock.reset)], run.stand_ins[id(self._stock.step)] = self._reset, self._step
        for owner in core, core.robot:
            for name in vars(owner).keys() & _CHANGING:
                run.real.unknowable[run.cell(Attribute, owner, name)] = _NOT_OFFERED

    @cached_property
    def port(self) -> BulletRobot:
        """Of the stock class, so a subclass must leave its parts as they are."""
        assert self._stock is not None
        for owner in self._core, self._core.robot:
            stock = next((kind for kind in type(owner).__mro__ if kind.__module__.startswith(_STOCK)), object)
            for name in dir(stock):
                member = getattr(stock, name)
                is_replaced = (
                    isinstance(member, FunctionType) and getattr(getattr(owner, name), "__func__", None) is not member
                )
                if is_replaced and not (name in _MAY_BE_REPLACED and owner is self._core) and name != "__init__":
                    raise Refusal(
                        f"reaches {type(owner).__name__}.{name}, and only PyBullet's own is ported. Do that in `step`"
                    )
        arrays = current_trace().program.arrays
        first = len(arrays)
        port = pkgutil.resolve_name(f"{__package__}.{_PORTS[self._stock.__name__]}")(self._core)
        self._kept = [array for array in arrays[first:] if not (array.uniform or array.temporary)]
        return port

    def _settings(self) -> list[Any]:
        """The numbers that the port was built from. Reading them makes them constants, which are guarded."""
        run, cells = self._run, []
        for owner in self._core, self._core.robot:
            for name in dir(owner):
                if name not in _CHANGING and type(vars(owner).get(name, getattr(type(owner), name, None))) in (
                    int,
                    float,
                ):
                    if name in _names_in_stock_code(type(owner)):
                        run.call(getattr, owner, name)
                        cells.append(run.cell(Attribute, owner, name))
        return cells

    def _reset(self, core: Any, seed: Any = None, options: Any = None) -> Any:
        run, port, self.is_used = self._run, self.port, True
        if not run.keeps_real_objects or self.all_lanes is not None:
            raise Refusal("resets PyBullet's task within a step. Leave resets to the trainer")
        self._settings()
        run.call(_seed, core, seed)
        start = lift(
            run.call(
                run.call(getattr, run.call(getattr, core.robot, "np_random"), "uniform"),
                -START_REACH,
                START_REACH,
                port.start_size,
            )
        ).items
        lanes, observation = run.active, Slots(math.prod(core.observation_space.shape), temporary=True)

        def fill(_: set[Storage]) -> None:
            # NaN fails every comparison, so an idle lane asks for no contact and no turn of the solver.
            angles = np.array([where(self._playing[0], angle, math.nan) for angle in start], object)
            observation.write(port.reset(angles, lanes))

        defer(fill, [*start, lanes])
        return typed(observation.read(), np.float32), new_dict({})

    def _step(self, core: Any, a: Any) -> Any:
        run, port, self.is_used = self._run, self.port, True
        if not run.keeps_real_objects:
            raise Refusal(
                "steps PyBullet's task after a reset that cannot be compiled. Call the stock reset from yours"
            )
        self._cells = self._settings()
        if type(action := for_reading(run.call(np.asarray, a))) is Unknown:
            raise unknown_refusal(action)
        efforts, lanes = lift(action).items.ravel(), run.active
        is_partial = lanes is not self.all_lanes
        observation, ended = (
            Slots(math.prod(core.observation_space.shape), temporary=True),
            Slots(1, Type.MASK, temporary=True),
        )
        rewards = Slots(len(core.rewards), Type.DOUBLE, temporary=True)

        def fill(_: set[Storage]) -> None:
            with only_in(lanes if is_partial else True, self._kept):
                result = port.step(np.array(list(map(real, efforts)), object))
                observation.write(result.observation)
                rewards.write(result.rewards)
                ended[0] = result.terminated

        run.long_calls += 1
        defer(fill, [*efforts, lanes])
        terms = sequences.new_list(Number(item, float) for item in rewards.read())
        run.call(setattr, core, "rewards", terms)
        return typed(observation.read(), np.float32), run.call(sum, terms), Number(ended[0], bool), False, new_dict({})

    def prepare(self) -> None:
        for cell in self._cells if self.is_used else ():
            if cell in self._run.writers:
                refusal = Refusal(f"changes {cell}, which PyBullet's port takes to be fixed. Set it in the constructor")
                refusal.place = self._run.writers[cell]
                raise refusal

    def begin_episode(self, starting: Item) -> None:
        """The port's own reset does that."""

    def state_of_simulator(self) -> list[tuple[Slots, Any]]:
        return self.port.state_of(self._core) if self.is_used else []

    def is_in_contact(self) -> bool:
        """PyBullet does not give its contacts' history away, so that is never the same in the port."""
        return self.is_used


def _seed(core: Any, seed: int | None) -> None:
    if seed is not None:
        core.seed(seed)


def _names_in_stock_code(kind: type) -> set[str]:
    members = (member for base in kind.__mro__ if base.__module__.startswith(_STOCK) for member in vars(base).items())
    functions = (member for name, member in members if isinstance(member, FunctionType) and name != "render")
    return {
        name for function in functions if function.__name__ != "camera_adjust" for name in function.__code__.co_names
    }
