"""The plain form of `ars.Robot`, on stock MuJoCo. The twin traces the same methods."""

from __future__ import annotations

import copy
import math
import os
import sys
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from gymnasium import spaces

from ars.common.arrays import Floats
from ars.common.errors import InputError, import_extra
from ars.common.messages import logger
from ars.physics.mujoco.convergence import lift_solver
from ars.tasks.noise import drawn_words
from ars.tasks.simulator import Simulator
from ars.tasks.versions import asked_version

mujoco = import_extra("mujoco", "mujoco", "a robot")

from ars.tasks.robot import scene  # noqa: E402  These import MuJoCo, whose absence the line above explains.
from ars.tasks.robot.files import compiled, read_spec  # noqa: E402
from ars.tasks.robot.ranges import NOMINAL, checked_ranges, vary  # noqa: E402
from ars.tasks.robot.state import Parts, State, Values  # noqa: E402

_START_NOISE = 0.005
_MOST_FRAME_SKIP = 1000
_DIVERGED = [int(getattr(mujoco.mjtWarning, f"mjWARN_BAD{name}")) for name in ("QPOS", "QVEL", "QACC")]


class EpisodeStart(NamedTuple):
    """All that is drawn for an episode, except its noise."""

    qpos: Floats
    qvel: Floats
    varied: dict[str, float]  # The delay is in steps of the physics.
    drawn: dict[str, Floats]


class Robot(Simulator):
    """An MJCF or URDF file with `observe` and `reward` in NumPy, as a Gymnasium environment that the twin compiles.

    Set `model` to the file, beside the one that defines the class. A step is `frame_skip` steps of MuJoCo. With
    `free_base`, a robot that is bolted to the world is set free on a floor. `randomize` has a range for any of
    friction, mass and strength (factors), payload (kg on the base) and delay (seconds), drawn for each episode.
    `self_contact = False` lets the twin leave out the robot's contacts with itself, which is quicker.
    """

    model: str | os.PathLike[str] | None = None
    frame_skip: int = 1
    episode_length: int | None = 1000
    free_base: bool = False
    self_contact: bool = True
    randomize: Mapping[str, Any] = {}
    metadata = {"render_modes": ["rgb_array", "human"]}  # noqa: RUF012  As Gymnasium has it.
    _folder = Path()
    _version: int
    _sent: Floats

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        # Noted now, since a script's class reaches the workers without its module.
        if "model" in vars(cls):
            script = getattr(sys.modules.get(cls.__module__), "__file__", None)
            cls._folder = Path(script).absolute().parent if script else Path.cwd()

    def __new__(cls, *args: Any, **options: Any) -> Any:
        robot = super().__new__(cls)
        robot._version = asked_version()
        return robot

    def __init__(self, render_mode: str | None = None) -> None:
        self.render_mode = render_mode
        self.metadata = self.metadata | {"render_fps": round(1 / self.dt)}

    def edit(self, spec: Any) -> None:
        """Change the model before it is compiled. `spec` is a `mujoco.MjSpec`."""

    def initial_state(self, rng: np.random.Generator) -> Any:
        """`(qpos, qvel)`. By default the first keyframe, or else the model's own pose, with a little noise."""
        qpos, nv = self._rest, self.mj_model.nv
        return qpos + rng.uniform(-_START_NOISE, _START_NOISE, len(qpos)), rng.uniform(-_START_NOISE, _START_NOISE, nv)

    def draw(self, rng: np.random.Generator) -> Mapping[str, Any]:
        """Named numbers or arrays that hold for an episode, such as a goal. They are then in `state.drawn`."""
        return {}

    def control(self, state: Any, action: Any) -> Any:
        """A number for each actuator. By default, the action."""
        return action

    def push(self, state: Any) -> Any:
        """A force on the base during the next step, in newtons along the world's axes."""
        return np.zeros(3)

    def observe(self, state: Any) -> Any:
        """What the policy sees. By default, `qpos` and `qvel`."""
        return np.concatenate([state.qpos, state.qvel])

    def info(self, state: Any) -> Mapping[str, Any]:
        """Named numbers to report after each step, beside the reward's terms."""
        return {}

    def describe_io(self) -> dict[str, Any]:
        """A line on each input and output, and the control rate in Hz, for an exported policy's comment."""
        model, inputs, outputs = self.mj_model, self.observation_space.shape[0], self.action_space.shape
        owner, lines = type(self).__name__, []
        for actuator in range(model.nu if type(self).control is Robot.control else 0):
            gain, bias = model.actuator_gainprm[actuator, 0], model.actuator_biasprm[actuator]
            law = f"gain {gain:.4g}, gear {model.actuator_gear[actuator, 0]:.4g}"
            if model.actuator_biastype[actuator]:
                law += f", kp {-bias[1]:.4g}, kd {-bias[2] + 0.0:.4g}"
            lines.append(f"control of actuator {model.actuator(actuator).name or actuator} ({law})")
        return {
            "inputs": [f"item {item} of {owner}.observe" for item in range(inputs)],
            "outputs": lines
            or [f"item {item} of the action for {owner}.control" for item in range(np.prod(outputs, dtype=int))],
            "rate": 1 / self.dt,
        }

    @cached_property
    def notes(self) -> dict[str, str]:
        """What was guessed, added or left out in loading the file, by topic."""
        return {}

    @cached_property
    def mj_model(self) -> Any:
        """The `mujoco.MjModel`."""
        if mujoco.get_mju_user_warning() is None:  # By default they go to a file in the working folder.
            mujoco.set_mju_user_warning(logger.debug)
        return compiled(self._spec(), self._path)

    @cached_property
    def mj_data(self) -> Any:
        """The `mujoco.MjData`."""
        return mujoco.MjData(self.mj_model)

    @cached_property
    def dt(self) -> float:
        """The seconds that a step takes."""
        timestep, skip = self.mj_model.opt.timestep, self.frame_skip
        if not isinstance(skip, int | np.integer) or not 1 <= skip <= _MOST_FRAME_SKIP:
            wanted = f"a whole number from 1 to {_MOST_FRAME_SKIP:,}"
            raise InputError(f"{type(self).__name__}.frame_skip is {skip!r:.80}. Make it {wanted}.")
        return timestep * skip

    @cached_property
    def action_space(self) -> Any:  # type: ignore[override]
        """Unless it is set, the actuators' control ranges."""
        model = self.mj_model
        ranges = np.where(model.actuator_ctrllimited[:, None], model.actuator_ctrlrange, [-np.inf, np.inf])
        return spaces.Box(*ranges.T.astype(np.float32))

    @cached_property
    def mujoco_renderer(self) -> Any:
        from gymnasium.envs.mujoco.mujoco_rendering import MujocoRenderer

        model, data = self.mj_model, mujoco.MjData(self.mj_model)
        data.qpos = self._rest
        mujoco.mj_forward(model, data)
        scene.aim_camera(model, data)
        size = model.vis.global_.offwidth, model.vis.global_.offheight
        return MujocoRenderer(model, self.mj_data, None, *size, camera_name=scene.CAMERA)

    def render(self) -> Any:
        if self.render_mode is None:
            return None
        renderer = self.mujoco_renderer
        mujoco.mj_camlight(self.mj_model, self.mj_data)
        return renderer.render(self.render_mode)

    def close(self) -> None:
        if "mujoco_renderer" in vars(self):
            vars(self).pop("mujoco_renderer").close()

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if self.state is None:
            raise gymnasium.error.ResetNeeded("Call reset() before step().")
        model, data, state, action = self.mj_model, self.mj_data, self.state, self._action(action)
        controls = self._vector("control", model.nu, "one for each actuator", state, action)
        data.xfrc_applied[self._parts.base, :3] = self._vector("push", 3, "x, y and z", state)
        if "delay" in self._start.varied:
            self._step_late(controls)
        else:
            data.ctrl = controls
            mujoco.mj_step(model, data, self.frame_skip)
        data.ctrl = controls
        if data.warning.number[_DIVERGED].any():  # MuJoCo has put the robot back at rest, as if nothing had happened.
            data.qpos = data.qvel = np.nan
        mujoco.mj_rnePostConstraint(model, data)
        self.state = self._state(self._steps + 1, action, data.cfrc_ext[:, 3:] - data.xfrc_applied[:, :3])
        observation, reward, terminated, truncated, terms = self._outcome(state, action)
        if not isinstance(info := self.info(self.state), Mapping):
            raise self._wrong("info", f"{info!r:.80}", "a dict of numbers")
        info = {name: self._number("info", value, f" for {name!r}") for name, value in info.items()}
        if self.render_mode == "human":
            self.render()
        return observation, reward, terminated, truncated, terms | info

    def _step_late(self, controls: Floats) -> None:
        """The first controls of an episode act at once, since none came before them."""
        sent = np.concatenate([controls[None], np.where(self._steps > 0, self._sent[:-1], controls)])
        for turn in range(self.frame_skip):
            self.mj_data.ctrl = sent[math.ceil((self._start.varied["delay"] - turn) / self.frame_skip)]
            mujoco.mj_step(self.mj_model, self.mj_data)
        self._sent = sent

    @cached_property
    def _path(self) -> Path:
        if not isinstance(self.model, str | os.PathLike):
            raise InputError(f"{type(self).__name__}.model is {self.model!r:.80}. Set it to an MJCF or URDF file.")
        given = Path(self.model).expanduser()
        places = [given, self._folder / given] if "model" in vars(self) else [self._folder / given, given]
        return next((place for place in places if place.exists()), places[0]).absolute()

    def _spec(self) -> Any:
        spec = read_spec(self._path, self._version, self.notes)
        self._complete(spec)
        if note := lift_solver(spec.option):
            self.notes["solver"] = note
        scene.add_view(spec)
        return spec

    def _report(self) -> dict[str, Any]:
        return {"notes": self.notes, "task_version": self._version}

    def _lighten(self) -> str:
        """Become the model to train on, and say what that leaves out. Only the twin's own instance is asked."""
        if self.self_contact or not scene.is_alone_on_a_floor(self.mj_model):
            return ""
        scene.keep_floor_contacts_only(self.mj_model)
        return "it leaves out the robot's contacts with itself, as asked; stock MuJoCo has them all"

    def _complete(self, spec: Any) -> None:
        if self.free_base:
            scene.free(spec)
            scene.add_floor(spec)
        self.edit(spec)
        if not spec.actuators:  # As in every URDF file.
            for number, joint in enumerate(spec.joints):
                if joint.type in (scene.HINGE, scene.SLIDE):
                    joint.name = joint.name or f"joint{number}"
                    if self._version > 1:
                        motor = scene.plain_actuator(spec, joint.name)
                    else:
                        motor = spec.add_actuator(name=joint.name, target=joint.name, trntype=mujoco.mjtTrn.mjTRN_JOINT)
                    motor.ctrlrange = joint.actfrcrange
            self.notes["actuators"] = "none in the file, so each joint has a motor whose control is its torque"

    @cached_property
    def _parts(self) -> Parts:
        model = self.mj_model
        return Parts(model, int(np.bincount(model.body_rootid[model.jnt_bodyid], minlength=1).argmax()))

    @cached_property
    def _rest(self) -> Floats:
        model, data, base = self.mj_model, mujoco.MjData(self.mj_model), self._parts.base
        data.qpos = model.key_qpos[0] if model.nkey else model.qpos0
        if self.free_base and model.jnt_type[joint := model.body_jntadr[base]] == scene.FREE:
            mujoco.mj_kinematics(model, data)
            data.qpos[model.jnt_qposadr[joint] + 2] += max(0.0, -scene.height_above_floor(model, data, base))
        return data.qpos.copy()

    @cached_property
    def _ranges(self) -> dict[str, tuple[float, float]]:
        return checked_ranges(self.randomize, self.dt)

    @cached_property
    def _unvaried_model(self) -> Any:
        return copy.copy(self.mj_model)

    @cached_property
    def _first_action(self) -> Floats:
        if not isinstance(space := self.action_space, spaces.Box):
            return np.zeros(space.shape or ())
        bounded = space.bounded_below & space.bounded_above
        return np.where(bounded, space.low, 0.0) / 2 + np.where(bounded, space.high, 0.0) / 2

    def _drawn_start(self, rng: np.random.Generator) -> EpisodeStart:
        model, pair = self.mj_model, self.initial_state(rng)
        sizes = [np.size(part) for part in pair] if isinstance(pair, tuple | list) else None
        if sizes != [model.nq, model.nv]:
            raise self._wrong("initial_state", f"{pair!r:.80}", f"(qpos, qvel), of {model.nq} and {model.nv} numbers")
        if not isinstance(drawn := self.draw(rng), Mapping):
            raise self._wrong("draw", f"{drawn!r:.80}", "a dict of numbers or arrays")
        varied = {name: low + (high - low) * rng.random() for name, (low, high) in self._ranges.items()}
        if "delay" in varied:
            varied["delay"] = round(varied["delay"] / model.opt.timestep)
        qpos, qvel = (self._converted("initial_state", part).ravel() for part in pair)
        return EpisodeStart(
            qpos, qvel, varied, {name: self._converted("draw", value)[()] for name, value in drawn.items()}
        )

    def _begin(self, rng: np.random.Generator) -> None:
        model, data = self.mj_model, self.mj_data
        self._np_random, self._steps = rng, 0
        self._start = start = self._drawn_start(rng)
        self._noise.words = drawn_words(rng)
        mujoco.mj_resetData(model, data)
        if start.varied:
            vary(model, self._unvaried_model, self._parts.base, NOMINAL | start.varied)
        if "delay" in start.varied:  # The controls of the last steps, with the newest first.
            self._sent = np.zeros((1 + math.ceil(self._ranges["delay"][1] / self.dt), model.nu))
        data.qpos, data.qvel = start.qpos, start.qvel
        self.state = self._state(0, self._first_action, np.zeros((model.nbody, 3)))

    def _drawn_at(self, steps: int) -> dict[str, Any]:
        """`State.drawn`, after this many steps. It is asked once for each."""
        return self._start.drawn

    def _state(self, steps: int, action: Any, contact_forces: Floats) -> State:
        model, data = self.mj_model, self.mj_data
        # A step leaves the frames as they were before its last move.
        mujoco.mj_kinematics(model, data)
        mujoco.mj_comPos(model, data)
        mujoco.mj_comVel(model, data)
        spins, arms = data.cvel[:, :3].copy(), data.xpos - data.subtree_com[model.body_rootid]
        values = Values(
            qpos=data.qpos.copy(),
            qvel=data.qvel.copy(),
            time=np.float64(steps * self.dt),
            last_action=np.array(action, float),
            drawn=self._drawn_at(steps),
            actuation=data.qfrc_actuator.copy(),
            positions=data.xpos.copy(),
            rotations=data.xmat.reshape(-1, 3, 3).copy(),
            velocities=data.cvel[:, 3:] + np.cross(spins, arms),
            spins=spins,
            contact_forces=contact_forces,
        )
        return State(self._parts, values)

    def _vector(self, method: str, size: int, meaning: str, *arguments: Any) -> Floats:
        if (result := self._numbers(method, *arguments)).size != size:
            raise self._wrong(method, f"{result.size} numbers", f"{size}: {meaning}")
        return result.ravel()
