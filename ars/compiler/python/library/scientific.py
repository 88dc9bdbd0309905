"""What stands in for SciPy's functions. They are known by name, so SciPy need not be installed."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ars.compiler.python.library import integration, special
from ars.compiler.python.library.registry import interpreted, primitive
from ars.compiler.python.natives import has_traced, natively, plainly
from ars.compiler.python.paths import run
from ars.compiler.python.refusals import Refusal

# How scipy.stats draws each distribution from a NumPy generator, before it is shifted and scaled.
_DRAWS: dict[str, Callable[..., Any]] = {
    "norm": lambda rng, size: rng.standard_normal(size),
    "uniform": lambda rng, size: rng.uniform(0.0, 1.0, size),
    "expon": lambda rng, size: rng.standard_exponential(size),
    "gamma": lambda rng, size, a: rng.standard_gamma(a, size),
    "beta": lambda rng, size, a, b: rng.beta(a, b, size),
    "lognorm": lambda rng, size, s: np.exp(s * rng.standard_normal(size)),
    "t": lambda rng, size, df: rng.standard_t(df, size),
    "triang": lambda rng, size, c: rng.triangular(0, c, 1, size),
    "poisson": lambda rng, size, mu: rng.poisson(mu, size),
    "binom": lambda rng, size, n, p: rng.binomial(n, p, size),
    "bernoulli": lambda rng, size, p: rng.binomial(1, p, size),
    "nbinom": lambda rng, size, n, p: rng.negative_binomial(n, p, size),
    "geom": lambda rng, size, p: rng.geometric(p, size),
}
_OF_THE_NORMAL: dict[str, Callable[..., Any]] = {
    "cdf": lambda z, scale: special.ndtr(z),
    "sf": lambda z, scale: special.ndtr(-z),
    "pdf": lambda z, scale: np.exp(-(z**2) / 2) / math.sqrt(2 * math.pi) / scale,
    "logpdf": lambda z, scale: -(z**2) / 2 - math.log(2 * math.pi) / 2 - np.log(scale),
}


@primitive
def _form(family: Any) -> tuple[Callable[..., Any], tuple[str, ...], bool]:
    """How it is drawn, the names of its shapes, and whether it is discrete."""
    stats = sys.modules["scipy.stats"]
    if family.name not in _DRAWS or type(family) is not type(getattr(stats, family.name)):
        raise Refusal(f"draws from SciPy's {family.name}, which is not compiled. Draw from self.np_random")
    names = tuple((family.shapes or "").replace(",", " ").split())
    return _DRAWS[family.name], names, isinstance(family, stats.rv_discrete)


def _variates(family: Any, /, *args: Any, random_state: Any = None, **named: Any) -> Any:
    draw, names, is_discrete = _form(family)
    order = (*names, "loc", "size") if is_discrete else (*names, "loc", "scale", "size")
    given = {"loc": 0, "scale": 1, "size": None, **dict(zip(order, args, strict=False)), **named}
    if len(given) != len(names) + 3:
        raise TypeError("the parameters do not fit the distribution")
    shapes, loc, scale, size = [given[name] for name in names], given["loc"], given["scale"], given["size"]
    if size is None:
        size = np.broadcast_shapes(*[np.shape(part) for part in (*shapes, loc, scale)]) or None
    if not np.all(np.asarray(scale) >= 0):
        raise ValueError("a scale must not be negative")
    rng = family._random_state if random_state is None else random_state
    rng = np.random.RandomState(rng) if isinstance(rng, int | np.integer) else rng
    values = np.zeros(() if size is None else size) if np.all(np.asarray(scale) == 0) else draw(rng, size, *shapes)
    if is_discrete:
        return int(values + loc) if size is None else (values + loc).astype(np.int64)
    return np.asarray(values, float) * scale + loc


def _of_normal(name: str, x: Any, loc: Any = 0, scale: Any = 1) -> Any:
    scale = np.where(np.asarray(scale) > 0, np.asarray(scale, float), np.nan)
    return _OF_THE_NORMAL[name]((np.asarray(x, float) - loc) / scale, scale)


def _or_natively(function: Any, otherwise: Callable[..., Any], /, *args: Any, **options: Any) -> Any:
    """SciPy itself gives the result for constants."""

    def with_plain(plain: tuple[Any, ...]) -> Any:
        given, named = plain[: len(args)], dict(zip(options, plain[len(args) :], strict=True))
        return otherwise(*args, **options) if has_traced(plain) else natively(function, *given, **named)

    return plainly((*args, *options.values()), with_plain)


def _statistic(name: str, family: Any, /, *args: Any, **options: Any) -> Any:
    def varying(*args: Any, **options: Any) -> Any:
        if name in _OF_THE_NORMAL and type(family) is type(sys.modules["scipy.stats"].norm):
            return interpreted(_of_normal, name, *args, **options)
        return run().give_up(f"calls SciPy's {family.name}.{name}, which is not compiled. Write out its formula")

    return _or_natively(getattr(family, name), varying, *args, **options)


class Frozen:
    """A distribution with its parameters."""

    def __init__(self, family: Any, /, *args: Any, **named: Any) -> None:
        self.dist, self.args, self.kwds = family, args, named

    def rvs(self, size: Any = None, random_state: Any = None) -> Any:
        return self.dist.rvs(*self.args, **self.kwds, size=size, random_state=random_state)


def _forwarded(name: str) -> Any:
    return lambda self, *first: getattr(self.dist, name)(*first, *self.args, **self.kwds)


for _name in (*_OF_THE_NORMAL, "ppf", "pmf", "logpmf", "mean", "std", "var"):
    setattr(Frozen, _name, _forwarded(_name))


def scipy_function(function: Any) -> Callable[..., Any] | None:
    home, name = str(getattr(function, "__module__", "")), getattr(function, "__name__", "")
    if isinstance(function, np.ufunc) or home.startswith("scipy.special"):
        is_known = name in vars(special) and getattr(sys.modules.get("scipy.special"), name, None) is function
        return partial(_or_natively, function, partial(interpreted, vars(special)[name])) if is_known else None
    if home.startswith("scipy.integrate") and name in ("solve_ivp", "odeint"):
        return partial(interpreted, getattr(integration, name))
    if not home.startswith("scipy.stats"):
        return None
    if isinstance(function, sys.modules["scipy.stats"].rv_continuous | sys.modules["scipy.stats"].rv_discrete):
        return partial(interpreted, Frozen, function)
    owner = getattr(function, "__qualname__", "").partition(".")[0]
    if (
        hasattr(function, "__self__")
        or owner not in ("rv_generic", "rv_continuous", "rv_discrete")
        or name.startswith(("_", "random_state"))
    ):
        return None
    return partial(interpreted, _variates) if name == "rvs" else partial(_statistic, name)
