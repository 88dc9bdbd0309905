"""The twin of an `ars.Robot`: its model in the traced physics, and its own methods, traced."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from ars.arrays import Floats
from ars.compiler.arrays import TracedArray, typed
from ars.compiler.control import repeat
from ars.compiler.memory import Slots, variables
from ars.compiler.tracer import Scalar, real, where
from ars.engines.twin import check as physics_check
from ars.engines.twin.simulator import SimulatorTask
from ars.engines.twin.task import TracedTask, Transition
from ars.physics.mujoco import api as mj
from ars.physics.mujoco.kinematics import com_vel, kinematics
from ars.physics.vectors import Vector, choose, each, zeros
from ars.tasks.robot.environment import Robot
from ars.tasks.robot.scene import PLANE, contact_geoms
from ars.tasks.robot.state import State, Values
from ars.tasks.simulator import action_dtype


class RobotTask(SimulatorTask):
    _base = Robot
    _place_for_code = "initial_state, draw, control or push"
    _set_at_start = "reads what is set for each episode. Return that from draw, and read it in state.drawn"
    _simulator: Robot

    def _allocate(self) -> int:
        robot = self._simulator
        model, start = robot.mj_model, robot._start
        self.remark = ""
        self._model, base = self._read_model(), robot._parts.base
        self._data = mj.Data(self._model, {"xfrc_applied": range(6 * base, 6 * base + 3)})
        self._shapes = {name: np.shape(value) for name, value in start.drawn.items()}
        self._held = Slots(start.flat().size - model.nq - model.nv)
        self._steps, self._last_action, self._controls = Slots(1), Slots(self.action_size), Slots(model.nu)
        self._actuation, self._contact_forces = Slots(model.nv), Slots(3 * model.nbody)
        return start.flat().size

    def _read_model(self) -> mj.Model:
        robot = self._simulator
        model = robot._unvaried_model
        if robot.self_contact or not _is_alone_on_a_floor(model):
            return mj.Model(model)
        with floor_contacts_only(model):
            self.remark = "it leaves out the robot's contacts with itself, as asked; stock MuJoCo has them all"
            return mj.Model(model)

    def _new_start(self, rng: np.random.Generator) -> Floats:
        start = self._simulator._drawn_start(rng)
        if [(name, np.shape(value)) for name, value in start.drawn.items()] != list(self._shapes.items()):
            raise self._simulator._wrong("draw", f"{start.drawn!r:.80}", "the same names and shapes every time")
        return start.flat()

    def _present_start(self) -> Floats:
        return self._simulator._start.flat()

    def reset(self, start: Vector, lanes: Scalar) -> Vector:
        model = self._simulator.mj_model
        qpos, qvel, held, words = np.split(start, [model.nq, model.nq + model.nv, -2])
        self._noise.words = list(words)
        mj.reset_data(self._model, self._data, lanes)
        self._data.inputs["qpos"].write(qpos, only=lanes)
        self._data.inputs["qvel"].write(qvel, only=lanes)
        self._held.write(held, only=lanes)
        self._last_action.write(self._simulator._first_action.ravel().tolist(), only=lanes)
        for slots in self._steps, self._controls, self._actuation, self._contact_forces:
            slots.write(zeros(len(slots)), only=lanes)
        observation = self._observe(self._present())
        self._words.write(self._noise.words, only=lanes)
        return observation

    def step(self, action: Vector) -> Transition:
        space = self._simulator.action_space
        self._noise.words = list(self._words.read())
        state, given = self._present(), TracedArray(action.reshape(space.shape or ()), action_dtype(space))
        controls = self._numbers(self._call("control", state, given)).items.ravel()
        self._advance(controls, self._numbers(self._call("push", state)).items.ravel())
        self._steps[0] += 1.0
        self._last_action.write(action)
        following = self._present()
        transition = self._outcome(state, given, following)
        info = {name: self._numbers(value).items.item() for name, value in self._call("info", following).items()}
        self._words.write(self._noise.words)
        return transition._replace(terms=transition.terms | info)

    def state_of(self, env: Any) -> list[tuple[Slots, Floats]]:
        values, model = env.state._values, env.mj_model
        return [
            (self._data.inputs["qpos"], values.qpos),
            (self._data.inputs["qvel"], values.qvel),
            (self._data.inputs["act"], env.mj_data.act.copy()),
            (self._held, env._start.flat()[model.nq + model.nv :]),
            (self._steps, np.array([env._steps])),
            (self._last_action, values.last_action.ravel()),
            (self._controls, env.mj_data.ctrl.copy()),
            (self._actuation, values.actuation),
            (self._contact_forces, values.contact_forces.ravel()),
            (self._words, np.array(env._noise.words)),
        ]

    def _advance(self, controls: Vector, force: Vector) -> None:
        robot, data = self._simulator, self._data
        varied = dict(zip(robot._ranges, self._held.read(), strict=False))
        model = self._model.replace(**robot._variation(varied).fields(self._model))
        data.inputs["xfrc_applied"].write(force, 6 * robot._parts.base)
        if "delay" in varied:
            waiting = variables([where(self._steps[0] > 0, varied["delay"], 0.0)])
            for _ in repeat(robot.frame_skip):
                data.inputs["ctrl"].write(choose(waiting[0] > 0.5, self._controls.read(), controls))
                derived = mj.step(model, data, 1)
                waiting[0] -= 1.0
        else:
            data.inputs["ctrl"].write(controls)
            derived = mj.step(model, data, robot.frame_skip)
        self._controls.write(controls)
        self._actuation.write(derived.qfrc_actuator)
        self._contact_forces.write(mj.contact_wrenches(model, derived)[:, 3:].ravel())

    def _present(self) -> State:
        """All of it is traced, and what the methods do not read is then dropped as dead code."""
        robot, derived = self._simulator, mj.forward(self._model, self._data)
        qpos, qvel = derived.qpos, derived.qvel
        pose, motions = kinematics(self._model, derived), com_vel(self._model, derived)
        origin = each(real, pose.origin)
        held, drawn = self._held.read()[len(robot._ranges) :], {}
        for name, shape in self._shapes.items():
            items, held = np.split(held, [math.prod(shape)])
            drawn[name] = _array(items.reshape(shape))
        values = Values(
            qpos=_array(qpos),
            qvel=_array(qvel),
            time=_array(self._steps[0] * robot.dt),
            last_action=_array(self._last_action.read().reshape(robot._first_action.shape)),
            drawn=drawn,
            actuation=_array(self._actuation.read()),
            positions=_array([frame.position + origin for frame in pose.frames]),
            rotations=_array([frame.rotation for frame in pose.frames]),
            velocities=_array([m.velocity_at(frame.position) for m, frame in zip(motions, pose.frames, strict=True)]),
            spins=_array([motion.spin for motion in motions]),
            contact_forces=_array(self._contact_forces.read().reshape(-1, 3)),
        )
        return State(robot._parts, values)


def check(task: TracedTask, env: Robot) -> None:
    """Against stock MuJoCo with the contacts that the twin has."""
    assert isinstance(task.task, RobotTask)
    with floor_contacts_only(env.mj_model) if task.task.remark else contextlib.nullcontext():
        physics_check.check(task, env)


def _array(items: Any) -> Any:
    return typed(np.array(items, object), float)


def _is_alone_on_a_floor(model: Any) -> bool:
    """Whether all that can touch is one plane and one tree of bodies."""
    geoms = contact_geoms(model)
    planes = model.geom_type[geoms] == PLANE
    roots = set(model.body_rootid[model.geom_bodyid[geoms][~planes]].tolist())
    return planes.sum() == 1 and len(roots) == 1 and 0 not in roots


@contextlib.contextmanager
def floor_contacts_only(model: Any) -> Iterator[None]:
    """Meanwhile, geoms touch the floor as before, and nothing else."""
    masks = model.geom_contype, model.geom_conaffinity, model.body_contype, model.body_conaffinity
    kept = [mask.copy() for mask in masks]
    floor = (model.geom_type == PLANE) & contact_geoms(model)
    touches = (kept[0] & kept[1][floor] | kept[1] & kept[0][floor]) != 0
    for mask, value in zip(masks, (floor, touches & ~floor, 1, 1), strict=True):
        mask[:] = value
    try:
        yield
    finally:
        for mask, value in zip(masks, kept, strict=True):
            mask[:] = value
