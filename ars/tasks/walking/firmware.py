"""Tracing a walking task's `observe` and `control`, a subclass's too, from a real robot's sensors to its servos."""

from __future__ import annotations

import copy
from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium import spaces

from ars.compiler.control import procedure
from ars.compiler.guards import tripped_guard
from ars.compiler.ir import Program, Type
from ars.compiler.listing import Listing, Untraceable
from ars.compiler.memory import Slots
from ars.compiler.python.arrays.array import lift, typed
from ars.compiler.python.interpreter import Interpreter
from ars.compiler.python.mappings import new_dict
from ars.compiler.python.paths import Gone
from ars.compiler.python.refusals import Refusal
from ars.compiler.python.values import Unknown, for_reading
from ars.compiler.tracer import tracing
from ars.policy.firmware import OPERATIONS, Firmware, input_sizes
from ars.tasks.noise import Noise
from ars.tasks.robot.state import State, Values
from ars.tasks.walking.description import axis_name
from ars.tasks.walking.gait import Stride

if TYPE_CHECKING:
    from ars.tasks.walking.environment import Walking

_AUDITED_STEPS, _TOLERANCE = 25, 1e-5
_UNSENSED = {
    "qpos": "the base's place, or a joint that has no servo",
    "qvel": "the base's velocity, or a joint that has no servo",
    "actuation": "torques",
    "positions": "a body's position",
    "rotations": "the rotation of a body other than the base",
    "velocities": "a body's velocity",
    "spins": "the angular velocity of a body other than the base",
    "contact_forces": "contacts",
}


class _Silence(Noise):
    """A real robot brings its own noise."""

    def _next(self) -> float:
        return 0.5

    def standard_normal(self, size: Any = None) -> Any:
        return 0.0 * self.random(size)


def traced_firmware(env: Walking) -> dict[str, str]:
    """The entry for `describe_io`: `firmware`, or else why there is `no_firmware`."""
    try:
        if not isinstance(env.action_space, spaces.Box):
            raise Untraceable("its action is not a Box")
        trial = _silent_copy(env)
        firmware = _traced(trial)
        _audit(trial, firmware)
    except (Untraceable, Refusal) as reason:
        return {"no_firmware": str(reason)}
    return {"firmware": firmware.as_text()}


def _silent_copy(env: Walking) -> Walking:
    shared = [env.mj_model, env._design, vars(env).get("_unvaried_model"), vars(env).get("mujoco_renderer")]
    try:
        trial = copy.deepcopy(env, {id(one): one for one in shared})
    except Exception as error:
        raise Untraceable(f"the task cannot be copied ({error})") from None
    trial.random, trial.render_mode, trial._ranges = _Silence([]), None, {}
    trial.reset(seed=0)
    return trial


def _tick(env: Walking, blank: Values, inputs: dict[str, Any]) -> tuple[Any, ...]:
    """This is interpreted. In `blank`, all that no sensor gives is unknown."""
    design, memory, action = env._design, inputs["memory"], inputs["action"]
    model, base, kept = env.mj_model, env._parts.base, len(design.gait.start().flat())
    joints = model.actuator_trnid[:, 0]
    blank.qpos[model.jnt_qposadr[joints]], blank.qvel[model.jnt_dofadr[joints]] = (
        inputs["positions"],
        inputs["velocities"],
    )
    # The least rotation that gives this gravity. Any other has another heading, which no sensor tells.
    x, y, z = -inputs["gravity"] / np.linalg.norm(inputs["gravity"])
    bend = 1 / (1 + z)
    turn = np.array([[1 - x * x * bend, -x * y * bend, -x], [-x * y * bend, 1 - y * y * bend, -y], [x, y, z]])
    blank.rotations[base], blank.spins[base] = turn @ design.axes, turn @ inputs["gyro"]
    blank.qvel[model.jnt_dofadr[model.body_jntadr[base]] + 3 :][:3] = inputs["gyro"] @ design.axes
    for body in env._parts.fixed_to[base][1:]:  # Such as the link of an IMU.
        blank.rotations[body] = blank.rotations[base] @ inputs["mounts"][body]
        blank.spins[body] = blank.spins[base]
    drawn = dict(blank.drawn) | env._told(Stride.of(memory[:kept]), inputs["command"])
    steps, last_action = memory[kept], memory[kept + 1 :].reshape(action.shape)
    values = Values(blank.qpos, blank.qvel, steps * env.dt, last_action, drawn, *blank[5:])
    state = State(env._parts, values)
    observation, targets = np.ravel(env.observe(state)), np.ravel(env.control(state, action.copy()))
    fallen = np.array([env._leans(state) | (z < -0.5)], float)
    return observation, fallen, targets, np.concatenate([drawn["stride"], [steps + 1], action.ravel()])


def _traced(env: Walking) -> Firmware:
    design, real = env._design, env.state._values
    first_memory = np.concatenate([design.gait.start().flat(), [0.0], env._first_action.ravel()])
    sizes = input_sizes(len(design.servos), len(first_memory), env._first_action.size)
    with tracing(Program(Type.DOUBLE, 1)):
        given, run, outputs = {name: Slots(size) for name, size in sizes.items()}, Interpreter(), []
        tripped = tripped_guard()

        def unknown(what: str, like: Any) -> Any:
            items = [run.unknown(f"it reads {what}, which a real robot does not sense") for _ in range(np.size(like))]
            return typed(np.array(items, object).reshape(np.shape(like)), float)

        def body() -> None:
            run.lanes, tripped[0] = Slots(1, Type.MASK, initial=[-1])[0], 0.0
            inputs = {name: typed(slots.read(), float) for name, slots in given.items()}
            inputs["action"] = inputs["action"].reshape(env._first_action.shape)
            inputs["mounts"] = real.rotations[env._parts.base].T @ real.rotations
            blank = real._replace(
                drawn=new_dict({name: unknown(f"state.drawn[{name!r}]", value) for name, value in real.drawn.items()}),
                **{name: unknown(what, getattr(real, name)) for name, what in _UNSENSED.items()},
            )
            for result in map(for_reading, run.call(_tick, env, blank, new_dict(inputs))):
                if type(result) is Unknown:
                    raise Untraceable(result.reason)
                outputs.append(Slots(len(items := lift(result).items.tolist())))
                outputs[-1].write(items)
            outputs[1][0] = outputs[1][0] + tripped[0]

        try:
            with run.running(), np.errstate(all="ignore"):
                tick = procedure(body)
        except Gone:
            raise Untraceable(run.last_reason) from None
    listing = Listing([slots.storage for slots in given.values()], run.unknowns, OPERATIONS)
    (observation, (fault,), targets, next_memory), constants, operations = listing.of(tick.body, outputs)
    return Firmware(
        joints=[servo.name for servo in design.servos],
        stance=design.places.held.tolist(),
        kp=[servo.kp for servo in design.servos],
        kd=[servo.kd for servo in design.servos],
        torques=[list(servo.drive.torques) for servo in design.servos],
        axes=list(map(axis_name, design.axes)),
        first_memory=first_memory.tolist(),
        actions=env._first_action.size,
        constants=constants,
        operations=operations,
        observation=observation,
        fault=fault,
        targets=targets,
        next_memory=next_memory,
    )


def _audit(env: Walking, firmware: Firmware) -> None:
    """Along an episode of the task itself, which would show whatever else its methods depend on."""
    rng, design, model, memory = np.random.default_rng(0), env._design, env.mj_model, np.array(firmware.first_memory)
    joints, space = model.actuator_trnid[:, 0], env.action_space
    env.steer(command := rng.uniform(0.1, 0.2, 3) * design.gait.units)
    observation = env.reset(seed=0)[0]
    for _ in range(_AUDITED_STEPS):
        state, action = (
            env.state,
            env._first_action + 0.1 * rng.uniform(-1, 1, space.shape) * (space.high - space.low).clip(max=1),
        )
        base = design.axes @ state.base.gravity, design.axes @ state.base.local_angular_velocity
        angles, speeds = state.qpos[model.jnt_qposadr[joints]], state.qvel[model.jnt_dofadr[joints]]
        values = firmware.values(*base, angles, speeds, command, memory, action.ravel())
        seen, memory = np.ravel(observation), values[firmware.next_memory]
        observation, _, fell, _, _ = env.step(action)
        for method, found, real in (
            ("observe", firmware.observation, seen),
            ("control", firmware.targets, env.mj_data.ctrl),
        ):
            if not np.allclose(values[found], real, _TOLERANCE, _TOLERANCE):
                raise Untraceable(f"its `{method}` depends on more than the sensors, the command and the last action")
        if fell or not np.isfinite(observation).all():
            break
