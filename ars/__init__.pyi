"""The public names. Type checkers read this file, and so does `__init__.py`."""

from ars.algorithms.ars import ARS as ARS
from ars.algorithms.base import Algorithm as Algorithm
from ars.algorithms.cma import CMA as CMA
from ars.algorithms.es import ES as ES
from ars.algorithms.gradient.ddpg import DDPG as DDPG
from ars.algorithms.gradient.gpomdp import GPOMDP as GPOMDP
from ars.algorithms.gradient.svrpg import SVRPG as SVRPG
from ars.algorithms.nes import NES as NES
from ars.algorithms.pgpe import PGPE as PGPE
from ars.algorithms.steps import Batch as Batch
from ars.algorithms.steps import State as State
from ars.algorithms.steps import Update as Update
from ars.api.evaluate import Evaluation as Evaluation
from ars.api.evaluate import evaluate as evaluate
from ars.api.load import load as load
from ars.api.maximize import maximize as maximize
from ars.api.play import play as play
from ars.api.scorer import Played as Played
from ars.api.scorer import Scorer as Scorer
from ars.api.train import resume as resume
from ars.api.train import train as train
from ars.api.vector.base import VectorEnv as VectorEnv
from ars.api.vector.make import make_vec as make_vec
from ars.common.errors import ArsError as ArsError
from ars.common.errors import InputError as InputError
from ars.common.errors import RunError as RunError
from ars.comparison.api import compare as compare
from ars.exporters.api import export as export
from ars.policy.core import Policy as Policy
from ars.runs.collection import load_runs as load_runs
from ars.sweeps.api import sweep as sweep
from ars.sweeps.result import Sweep as Sweep
from ars.tasks.robot.environment import Robot as Robot
from ars.tasks.simulator import Simulator as Simulator
from ars.tasks.walking.environment import Walking as Walking
from ars.training.run import Run as Run
from ars.training.run import load_run as load_run
from ars.training.trainer import Trainer as Trainer
from ars.viewing.plotting import plot as plot

__version__: str
