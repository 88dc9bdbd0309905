"""The algorithms: mathematics only, with no processes and no files."""

from ars.algorithms.ars import ARS
from ars.algorithms.base import Algorithm
from ars.algorithms.cma import CMA
from ars.algorithms.es import ES
from ars.algorithms.nes import NES

ALGORITHMS: dict[str, type[Algorithm]] = {
    algorithm.name: algorithm
    for algorithm in [
        ARS,
        ES,
        NES,
        CMA,
    ]
}
