"""The OpenSim model on one course: excitations in, measurements out."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ars.common.arrays import Floats
from ars.tasks.muscle_run.course import Course, Obstacle
from ars.tasks.muscle_run.model import load_opensim
from ars.tasks.muscle_run.observations import STEP_SECONDS

_LEG = ("hamstrings", "bifemsh", "glut_max", "iliopsoas", "rect_fem", "vasti", "gastroc", "soleus", "tib_ant")
MUSCLES = tuple(f"{muscle}_{side}" for side in "rl" for muscle in _LEG)
# Each of OpenSim's methods, with the accuracy that it gets unless another is asked for.
INTEGRATORS = {"default": ("RungeKuttaMerson", 1e-3), "euler": ("SemiExplicitEuler2", 1e-2)}

_PELVIS = ("pelvis_tilt", "pelvis_tx", "pelvis_ty")
_JOINTS = tuple(f"{joint}_{side}" for side in "rl" for joint in ("hip_flexion", "knee_angle", "ankle_angle"))
_LIMITS = tuple(f"{joint}Limit_{side}" for side in "rl" for joint in ("Hip", "Knee", "Ankle"))
_BODIES = ("head", "pelvis", "torso", "toes_l", "toes_r", "talus_l", "talus_r")
_SOLES = ("r_heel", "r_toe", "l_heel", "l_toe")


class Skeleton:
    """OpenSim fixes contact shapes and strengths when it builds a system, so each course gets its own copy."""

    def __init__(self, template: Any, course: Course, integrator: str, accuracy: float | None) -> None:
        self.course = course
        self._opensim = opensim = load_opensim()
        method, usual_accuracy = INTEGRATORS[integrator]
        self._method = getattr(opensim.Manager, f"IntegratorMethod_{method}")
        self._accuracy = usual_accuracy if accuracy is None else accuracy
        self._model = model = opensim.Model(template)
        model.finalizeFromProperties()
        controller = self._attach_controller()
        for side, strength in zip("rl", course.psoas, strict=True):
            psoas = model.updMuscles().get(f"iliopsoas_{side}")
            psoas.setMaxIsometricForce(strength * psoas.getMaxIsometricForce())
        for index, obstacle in enumerate(course.obstacles):
            self._place(f"obstacle_{index}", obstacle)
        self._start = opensim.State(model.initSystem())
        # Building the system replaces the controller's functions, so earlier handles would point at freed memory.
        functions = controller.get_ControlFunctions()
        self._excitations = [opensim.Constant.safeDownCast(functions.get(index)) for index in range(len(MUSCLES))]
        self._pelvis = [model.getCoordinateSet().get(name) for name in _PELVIS]
        self._joints = [model.getCoordinateSet().get(name) for name in _JOINTS]
        self._bodies = [model.getBodySet().get(name) for name in _BODIES]
        self._limits = [opensim.CoordinateLimitForce.safeDownCast(model.getForceSet().get(name)) for name in _LIMITS]
        self.restart()

    def _attach_controller(self) -> Any:
        controller = self._opensim.PrescribedController()
        for name in MUSCLES:
            controller.addActuator(self._model.getMuscles().get(name))
            controller.prescribeControlForActuator(name, self._opensim.Constant(0.0))
        self._model.addController(controller)
        return controller

    def _place(self, name: str, obstacle: Obstacle) -> None:
        """A fixed, slippery sphere that only the soles can touch, as in the competition."""
        opensim = self._opensim
        centre = opensim.Vec3(obstacle.x, obstacle.y, 0)
        self._model.addContactGeometry(opensim.ContactSphere(obstacle.radius, centre, self._model.getGround(), name))
        force = opensim.HuntCrossleyForce()
        force.setName(f"{name}_force")
        for geometry in (name, *_SOLES):
            force.addGeometry(geometry)
        force.setStiffness(1e6 / obstacle.radius)
        force.setDissipation(1e-5)
        force.setStaticFriction(0.0)
        force.setDynamicFriction(0.0)
        force.setViscousFriction(0.0)
        self._model.addForce(force)

    def restart(self) -> None:
        self._excite(np.zeros(len(MUSCLES)))  # The integrator's first look at the system reads the controls.
        self.steps = 0
        self._manager = manager = self._opensim.Manager(self._model)
        manager.setWriteToStorage(False)
        manager.setPerformAnalyses(False)
        manager.setIntegratorMethod(self._method)
        manager.setIntegratorAccuracy(self._accuracy)
        manager.initialize(self._opensim.State(self._start))
        self._keep(manager.getState())

    def advance(self, excitations: Floats) -> bool:
        """Whether the step could be integrated. If not, the last sound state stays."""
        self._excite(excitations)
        end = (self.steps + 1) * STEP_SECONDS
        try:
            state = self._manager.integrate(end)
            # The manager reports some failures only in its log, and returns early.
            if state.getTime() < end - 1e-9 or not np.isfinite(state.getY().to_numpy()).all():
                return False
            self._keep(state)
        except RuntimeError:
            return False
        self.steps += 1
        return True

    def _excite(self, excitations: Floats) -> None:
        for function, value in zip(self._excitations, excitations.tolist(), strict=True):
            function.setValue(value)

    def _keep(self, state: Any) -> None:
        own = self._opensim.State(state)  # The manager's is overwritten by the next step, even a failed one.
        self._model.realizeVelocity(own)
        self._state = own

    def observe(self) -> Floats:
        state = self._state
        values = []
        for coordinates in (self._pelvis, self._joints):
            values += [coordinate.getValue(state) for coordinate in coordinates]
            values += [coordinate.getSpeedValue(state) for coordinate in coordinates]
        vectors = [self._model.calcMassCenterPosition(state), self._model.calcMassCenterVelocity(state)]
        for vector in vectors + [body.getPositionInGround(state) for body in self._bodies]:
            values += _in_plane(vector)
        return np.array([*values, *self.course.psoas, *self.course.next_obstacle(values[1])])

    def limit_force(self) -> float:
        """The norm of the six torques with which ligaments hold the joints in range."""
        return math.hypot(*(limit.calcLimitForce(self._state) for limit in self._limits))

    def landmarks(self) -> dict[str, tuple[float, float]]:
        """Where each body's origin and each sole's centre is."""
        state = self._state
        points = {body.getName(): body.getPositionInGround(state) for body in self._model.getBodySet()}
        for name in _SOLES:
            sole = self._model.getContactGeometrySet().get(name)
            points[name] = sole.getFrame().findStationLocationInGround(state, sole.get_location())
        return {name: _in_plane(point) for name, point in points.items()}


def _in_plane(vector: Any) -> tuple[float, float]:
    return vector.get(0), vector.get(1)
