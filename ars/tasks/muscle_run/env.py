"""The task's rules, as a Gymnasium environment."""

from __future__ import annotations

import os
from numbers import Integral, Real
from typing import Any

import gymnasium
import numpy as np

from ars.common.arrays import Floats
from ars.common.errors import InputError
from ars.tasks.muscle_run import observations
from ars.tasks.muscle_run.course import Course, draw_course
from ars.tasks.muscle_run.drawing import draw
from ars.tasks.muscle_run.model import find_model, load_opensim, read_model, unfit_model
from ars.tasks.muscle_run.observations import PELVIS_X, PELVIS_Y, STEP_SECONDS
from ars.tasks.muscle_run.skeleton import INTEGRATORS, MUSCLES, Skeleton

# A competition entry's first move, which swings the right leg forward. The right leg's muscles come first.
OPENING_ACTION = (
    *(0.3, 0.05, 0.05, 0.8, 0.5, 0.05, 0.3, 0.05, 0.8),
    *(0.3, 0.05, 0.5, 0.05, 0.05, 0.3, 0.05, 0.05, 0.5),
)

_MAX_STEPS = 1000
_FALLEN_HEIGHT = 0.65
_LIMIT_FORCE_COST = 1e-7


class MuscleRunEnv(gymnasium.Env[Any, Any]):
    """Excite 18 leg muscles to carry a planar skeleton as far as possible in ten seconds."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": round(1 / STEP_SECONDS)}  # noqa: RUF012

    def __init__(
        self,
        *,
        difficulty: int = 0,
        integrator: str = "default",
        accuracy: float | None = None,
        features: bool = False,
        model_path: str | os.PathLike[str] | None = None,
        render_mode: str | None = None,
    ) -> None:
        whole = isinstance(difficulty, Integral) and not isinstance(difficulty, bool)
        _require(whole and difficulty in (0, 1, 2), "difficulty", difficulty, "0, 1 or 2")
        _require(integrator in list(INTEGRATORS), "integrator", integrator, '"default" or "euler"')
        fraction = isinstance(accuracy, Real) and 0 < float(accuracy) < 1
        _require(accuracy is None or fraction, "accuracy", accuracy, "a number between 0 and 1, such as 0.001")
        _require(isinstance(features, bool | np.bool_), "features", features, "true or false")
        _require(render_mode in (None, "rgb_array"), "render_mode", render_mode, '"rgb_array" or None')
        self.render_mode = render_mode
        self._difficulty, self._features = difficulty, features
        self._integration = integrator, None if accuracy is None else float(accuracy)
        size = observations.FEATURE_SIZE if features else observations.RAW_SIZE
        self.observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (size,), np.float64)
        self.action_space = gymnasium.spaces.Box(0.0, 1.0, (len(MUSCLES),), np.float32)

        load_opensim()  # A missing extra explains a missing model, so it is reported first.
        path = find_model(model_path)
        self._template = read_model(path)
        try:
            self._skeleton = Skeleton(self._template, Course(), *self._integration)
        except RuntimeError as error:
            raise unfit_model(path, error) from None
        self._raw = self._skeleton.observe()
        self._start_x = float(self._raw[PELVIS_X])

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Floats, dict[str, Any]]:
        super().reset(seed=seed)
        course = draw_course(self._difficulty, self.np_random)
        if course == self._skeleton.course:
            self._skeleton.restart()
        else:
            self._skeleton = Skeleton(self._template, course, *self._integration)
        self._raw = self._skeleton.observe()
        return self._observation(self._raw), {}

    def step(self, action: Any) -> tuple[Floats, float, bool, bool, dict[str, Any]]:
        excitations = np.asarray(action, dtype=np.float64)
        _require(excitations.shape == (len(MUSCLES),), "action's shape", excitations.shape, "18 excitations")
        previous = self._raw
        sound = not np.isnan(excitations).any() and self._skeleton.advance(excitations.clip(0, 1))
        reward = shaped = 0.0
        if sound:
            self._raw = self._skeleton.observe()
            reward = self._raw[PELVIS_X] - previous[PELVIS_X] - _LIMIT_FORCE_COST * self._skeleton.limit_force()
            shaped = observations.shaped_reward(self._raw)
        fallen = bool(self._raw[PELVIS_Y] < _FALLEN_HEIGHT)
        cut = not sound or self._skeleton.steps >= _MAX_STEPS
        info: dict[str, Any] = {"x_position": float(self._raw[PELVIS_X]), "shaped_reward": shaped}
        if fallen or cut:
            # --log-info averages over the steps that have a key, so these two become means over episodes.
            info |= {"distance": info["x_position"] - self._start_x, "integrator_failed": not sound}
        return self._observation(previous), float(reward), fallen, cut, info

    def render(self) -> Any:
        if self.render_mode is None:
            gymnasium.logger.warn('MuscleRun draws nothing unless it is made with render_mode="rgb_array".')
            return None
        skeleton = self._skeleton
        return draw(skeleton.landmarks(), skeleton.course.obstacles, skeleton.steps * STEP_SECONDS)

    def _observation(self, previous: Floats) -> Floats:
        return observations.widen(self._raw, previous) if self._features else self._raw.copy()


def _require(sound: bool, name: str, value: object, wanted: str) -> None:
    if not sound:
        raise InputError(f"MuscleRun's {name} is {value!r}. Give {wanted}.")
