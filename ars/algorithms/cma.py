"""CMA-ES (Hansen 2016, arXiv:1604.00772) and its separable form (Ros and Hansen 2008), on the `cmaes` library."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from ars.algorithms.base import Algorithm, Tolerance
from ars.algorithms.ranks import ALL_TIED
from ars.algorithms.steps import Batch, Clock, State, Step, Update
from ars.common.arrays import Array
from ars.common.errors import InputError, RunError, import_extra
from ars.common.limits import MAX_BATCH_BYTES, MAX_PARAMETERS
from ars.common.options import option
from ars.policy.core import Policy

# The library spends size**3 operations on each sample of a full covariance.
_LARGEST_FULL = 200
_LARGEST_VALUE = 1e32  # The library asserts that every parameter is below this.

# The library saves itself only by pickling, so each step builds a new optimizer and puts these into it.
_ATTRIBUTES = {"covariance": "_C", "sigma_path": "_p_sigma", "covariance_path": "_pc", "generation": "_g"}

COLLAPSED = "the search distribution has collapsed, so the weights no longer move. A new run can start from them."


@dataclass(frozen=True)
class CMA(Algorithm):
    """The policy is the search distribution's mean."""

    name: ClassVar[str] = "cma"

    population: int | None = option(None, "Members in an iteration (default: 4 + 3 ln of the parameters).", least=4)
    noise: float = option(0.1, "The perturbations' standard deviation at the start; it then adapts.", above=0)
    covariance: str = option(
        "auto",
        f"Adapt a full covariance or only its diagonal; auto is full up to {_LARGEST_FULL} parameters.",
        choices=("auto", "full", "diagonal"),
        fixed=True,
    )

    def batch_size(self) -> int:
        return self._population(MAX_PARAMETERS)

    def start(self, policy: Policy, rng: np.random.Generator) -> State:
        return State(policy, self._arrays(self._optimizer(policy, seed=0)))

    def fitted_settings(self, policy: Policy, tolerance: Tolerance) -> dict[str, float]:
        # There is no step size: the mean moves to that of the better members, by about a third of the noise.
        return {"noise": tolerance.weight_noise(3 * self.noise) / 3}

    def step(self, state: State, clock: Clock, rng: np.random.Generator) -> Step:
        policy = state.policy
        optimizer = self._optimizer(policy, seed=int(rng.integers(2**32)))
        for name, attribute in _ATTRIBUTES.items():
            array = state.arrays[name]
            setattr(optimizer, attribute, array.copy() if array.ndim else array.item())
        optimizer._sigma = self.noise * float(state.arrays["scale"])

        members = np.array([optimizer.ask() for _ in range(optimizer.population_size)])
        _require_in_range(members)
        count = len(members)
        outcome = yield Batch(policy, np.arange(count), np.ones(count, np.int64), members - policy.params, 1.0)

        params, arrays, warning = policy.params, state.arrays, None
        if not np.ptp(outcome.scores):  # The library would rank the ties by their order, and drift.
            warning = ALL_TIED
        else:
            optimizer.tell(list(zip(members, -outcome.scores, strict=True)))  # It minimizes.
            adapted = self._arrays(optimizer)
            if adapted["scale"] > 0 and all(np.isfinite(array).all() for array in adapted.values()):
                params, arrays = optimizer.mean, adapted
            else:
                warning = COLLAPSED

        sigma, covariance = self.noise * float(arrays["scale"]), arrays["covariance"]
        variances = covariance.diagonal() if covariance.ndim == 2 else covariance
        metrics = {
            "score_mean": float(outcome.scores.mean()),
            "sigma": sigma,
            "noise": sigma * float(np.sqrt(variances.mean())),
        }
        return Update(state.moved_to(params, **arrays), metrics, warning)

    def _population(self, size: int) -> int:
        return self.population or 4 + math.floor(3 * math.log(size))

    def _optimizer(self, policy: Policy, seed: int) -> Any:
        library = import_extra("cmaes", "cma", "--algo cma")
        size = policy.params.size
        population = self._population(size)
        # For one parameter the two forms are the same, and the library's separable one refuses it.
        full = size == 1 or self.covariance == "full" or (self.covariance == "auto" and size <= _LARGEST_FULL)
        # An update holds two outer products for each member, or some six copies of it.
        needed = 8 * population * (2 * size**2 if full else 6 * size)
        if needed > MAX_BATCH_BYTES:
            raise InputError(
                f"CMA-ES with {population:,} members and {size:,} parameters would take {needed / 2**30:,.1f} GiB, "
                f"and the limit is {MAX_BATCH_BYTES // 2**30}. "
                + ("Use --covariance diagonal." if full else "Lower --population, or use --algo es.")
            )
        _require_in_range(policy.params)
        kind = library.CMA if full else library.SepCMA
        optimizer = kind(policy.params.copy(), self.noise, seed=seed, population_size=population)
        if not {"_sigma", "_c1", "_cmu", *_ATTRIBUTES.values()} <= vars(optimizer).keys():
            raise InputError(f"cmaes {library.__version__} cannot be saved and resumed. Run pip install cmaes==0.13.1.")
        # The separable form lacks this cap, and a large population would then drive its variances negative.
        optimizer._cmu = min(optimizer._cmu, 1 - optimizer._c1)
        return optimizer

    def _arrays(self, optimizer: Any) -> dict[str, Array]:
        arrays = {name: np.array(getattr(optimizer, attribute)) for name, attribute in _ATTRIBUTES.items()}
        # Sigma is kept as a multiple of the setting, so that a new --noise widens or narrows a running search.
        return arrays | {"scale": np.array(optimizer._sigma / self.noise)}


def _require_in_range(values: Array) -> None:
    if not np.abs(values).max() < _LARGEST_VALUE:
        raise RunError(
            f"the search has diverged: a parameter passed {_LARGEST_VALUE:g}. "
            "Lower --noise, and check that the score has a maximum."
        )
