"""The simulation that episodes are played in, and how it is rid of the previous episode."""

import os
from typing import Any, Protocol


class Stage(Protocol):
    client: int  # pybullet's id for the simulation. Bodies have the same ids as in the environment's.

    def rewind(self) -> None:
        """Go back to the start, but for the joints that a reset places at random."""


class RestoredStage:
    """The environment's own simulation, put back to a saved state."""

    def __init__(self, env: Any) -> None:
        self.client: int = env.physicsClientId
        self._connection = env._p  # It disconnects when it is collected.
        self._restore = env._p.restoreState
        self._state = env.stateId if hasattr(env, "stateId") else env._p.saveState()

    def rewind(self) -> None:
        self._restore(self._state)


class RebuiltStage:
    """A private copy of a walker's scene, loaded anew for each episode.

    When two shapes of one link touch the same thing, Bullet solves their contacts in an order that depends
    on its broadphase's past. If links can hit each other that order varies, and no saved state restores it.
    """

    def __init__(self, env: Any) -> None:
        import pybullet
        import pybullet_data
        from pybullet_utils.bullet_client import BulletClient

        self._api = api = BulletClient(pybullet.DIRECT)
        self.client: int = api._client
        api.unloadPlugin(api.loadPlugin("tinyRendererPlugin"))  # Its meshes are half of the loading time.
        self._floor_file = os.path.join(pybullet_data.getDataPath(), "plane_stadium.sdf")
        self._robot_file = os.path.join(pybullet_data.getDataPath(), "mjcf", env.robot.model_xml)
        settings = env.scene.cpp_world
        self._physics = type(settings)(api, settings.gravity, settings.timestep, settings.frame_skip)
        self.rewind()

    def rewind(self) -> None:
        api = self._api
        api.resetSimulation()
        api.setPhysicsEngineParameter(deterministicOverlappingPairs=1)
        self._physics.clean_everything()
        (floor,) = api.loadSDF(self._floor_file)
        api.changeDynamics(floor, -1, lateralFriction=0.8, restitution=0.5)
        flags = api.URDF_USE_SELF_COLLISION | api.URDF_USE_SELF_COLLISION_EXCLUDE_ALL_PARENTS
        (robot,) = api.loadMJCF(self._robot_file, flags=flags)
        joints = range(api.getNumJoints(robot))
        # Every joint is loaded with a motor that holds it still.
        api.setJointMotorControlArray(robot, joints, api.VELOCITY_CONTROL, forces=[0.0] * len(joints))
