"""The NIPS 2017 Learning to Run task, on OpenSim."""

from ars.tasks.muscle_run.env import OPENING_ACTION, MuscleRunEnv

__all__ = ["OPENING_ACTION", "MuscleRunEnv"]
