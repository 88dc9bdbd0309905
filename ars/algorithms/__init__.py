"""The algorithms: mathematics only, with no processes and no files."""

from ars.algorithms.ars import ARS
from ars.algorithms.base import Algorithm
from ars.algorithms.cma import CMA
from ars.algorithms.es import ES
from ars.algorithms.gradient.ddpg import DDPG
from ars.algorithms.gradient.gpomdp import GPOMDP
from ars.algorithms.gradient.svrpg import SVRPG
from ars.algorithms.nes import NES
from ars.algorithms.pgpe import PGPE

_KINDS: list[type[Algorithm]] = [ARS, ES, PGPE, NES, CMA, SVRPG, GPOMDP, DDPG]
ALGORITHMS = {kind.name: kind for kind in _KINDS}
