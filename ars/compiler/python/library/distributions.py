"""The methods of random generators, as ordinary Python that takes from the stream just what the real ones take.

Those of Python's own `random` need only `random` and `getrandbits`, since the rest is interpreted from its source.
"""

from __future__ import annotations

import math
import random
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ars.compiler.python.library.generators import draw, is_generator, keep_spare, seed_generator, spare
from ars.compiler.python.library.registry import interpreted, primitive
from ars.compiler.python.operators import truth
from ars.compiler.python.paths import run
from ars.compiler.python.refusals import Refusal

# These are NumPy's C functions as they are: the parameters with their defaults, and the class of the result.
_DIRECT: dict[str, tuple[dict[str, Any], type]] = {
    **{name: ({"loc": 0.0, "scale": 1.0}, float) for name in ("laplace", "logistic", "gumbel")},
    "triangular": ({"left": None, "mode": None, "right": None}, float),
    "poisson": ({"lam": 1.0}, int),
    "geometric": ({"p": None}, int),
}
_DIRECT_IF_MODERN: dict[str, tuple[dict[str, Any], type]] = {
    **{name: ({"a": None}, float) for name in ("weibull", "pareto")},
    **{name: ({"df": None}, float) for name in ("standard_t", "chisquare")},
    "standard_cauchy": ({}, float),
    "standard_gamma": ({"shape": None}, float),
    "rayleigh": ({"scale": 1.0}, float),
    "beta": ({"a": None, "b": None}, float),
    "lognormal": ({"mean": 0.0, "sigma": 1.0}, float),
    "vonmises": ({"mu": None, "kappa": None}, float),
    "negative_binomial": ({"n": None, "p": None}, int),
}
_LEAST = {
    "lam": 0.0,
    "scale": 0.0,
    "sigma": 0.0,
    "shape": 0.0,
    "kappa": 0.0,
    **dict.fromkeys(["a", "b", "df", "p", "n"], 1e-300),
}


@primitive
def _refuse(what: str) -> None:
    raise Refusal(f"draws {what}, which is not compiled. Use uniform, normal, integers or choice of self.np_random")


def _direct(name: str, defaults: dict[str, Any], kind: type, rng: Any, /, *args: Any, **named: Any) -> Any:
    given = {**defaults, "size": None, **dict(zip([*defaults, "size"], args, strict=False)), **named}
    for key in defaults:
        if key in _LEAST and not np.all(np.asarray(given[key]) >= _LEAST[key]):
            raise ValueError("a parameter is out of range")
    return draw(rng, name, kind, given["size"], *[given[key] for key in defaults])


def _size(size: Any, *parameters: Any) -> Any:
    if size is not None or all(np.ndim(parameter) == 0 for parameter in parameters):
        return size
    return np.broadcast_shapes(*[np.shape(parameter) for parameter in parameters])


def _doubles(value: Any) -> Any:
    return float(value) if np.ndim(value) == 0 else np.asarray(value, np.float64)


def _is_legacy(rng: Any) -> bool:
    return isinstance(rng, np.random.RandomState)


def _random(rng: Any, size: Any = None, dtype: Any = np.float64) -> Any:
    is_single = np.dtype(dtype) == np.float32
    return draw(
        rng, "standard_uniform" + "_f" * is_single, np.float32 if is_single and size is not None else float, size
    )


def _uniform(rng: Any, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
    low, high = _doubles(low), _doubles(high)
    if not np.all(np.isfinite(high - low) & (_is_legacy(rng) | (high >= low))):
        raise ValueError("the range is not valid")
    return low + (high - low) * _random(rng, _size(size, low, high))


def _standard_normal(rng: Any, size: Any = None, dtype: Any = np.float64) -> Any:
    if _is_legacy(rng):
        return _each(size, np.float64, lambda: _legacy_normal(rng))
    is_single = np.dtype(dtype) == np.float32
    return draw(
        rng, "standard_normal" + "_f" * is_single, np.float32 if is_single and size is not None else float, size
    )


def _each(size: Any, dtype: Any, one: Callable[[], Any]) -> Any:
    if size is None:
        return one()
    values = np.zeros(size, dtype)
    flat = values.reshape(-1)
    for place in range(values.size):
        flat[place] = one()
    return values


def _legacy_normal(rng: Any) -> float:
    """By Marsaglia's polar method."""
    if (kept := spare(rng)) is not None:
        keep_spare(rng, None)
        return kept
    x = y = square = 0.0
    while square >= 1.0 or square == 0.0:
        x, y = (2.0 * _random(rng, 2) - 1.0).tolist()
        square = x * x + y * y
    factor = math.sqrt(-2.0 * math.log(square) / square)
    keep_spare(rng, factor * x)
    return factor * y


def _scale(scale: Any) -> Any:
    if np.any(np.asarray(scale) < 0):
        raise ValueError("a scale must not be negative")
    return _doubles(scale)


def _normal(rng: Any, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
    return _doubles(loc) + _scale(scale) * _standard_normal(rng, _size(size, loc, scale))


def _legacy_lognormal(rng: Any, mean: Any = 0.0, sigma: Any = 1.0, size: Any = None) -> Any:
    return _doubles(np.exp(_normal(rng, mean, sigma, size)))


def _exponential(rng: Any, scale: Any = 1.0, size: Any = None) -> Any:
    if _is_legacy(rng):
        return _scale(scale) * _doubles(-np.log(1.0 - _random(rng, _size(size, scale))))
    return _scale(scale) * draw(rng, "standard_exponential", float, _size(size, scale))


def _gamma(rng: Any, shape: Any, scale: Any = 1.0, size: Any = None) -> Any:
    return _scale(scale) * rng.standard_gamma(shape, _size(size, shape, scale))


def _legacy_gamma(rng: Any, shape: float) -> float:
    """By rejection: for a shape above one, that of Marsaglia and Tsang."""
    if shape < 0:
        raise ValueError("a parameter is out of range")
    if shape in (0.0, 1.0):
        return _exponential(rng) if shape else 0.0
    while shape < 1.0:
        u, bound = _random(rng), _exponential(rng)
        extra = 0.0 if u <= 1.0 - shape else -math.log((1.0 - u) / shape)
        if (x := math.pow(u if u <= 1.0 - shape else 1.0 - shape + shape * extra, 1.0 / shape)) <= bound + extra:
            return x
    centre = shape - 1.0 / 3.0
    while True:
        x = _legacy_normal(rng)
        if (root := 1.0 + 1.0 / math.sqrt(9.0 * centre) * x) > 0.0:
            cube, u = root * root * root, _random(rng)
            if u < 1.0 - 0.0331 * x**4 or math.log(u) < 0.5 * x * x + centre * (1.0 - cube + math.log(cube)):
                return centre * cube


def _legacy_beta(rng: Any, a: float, b: float) -> float:
    if a <= 0 or b <= 0:
        raise ValueError("a parameter is out of range")
    while a <= 1.0 and b <= 1.0:  # By Johnk's method.
        x, y = math.pow(_random(rng), 1.0 / a), math.pow(_random(rng), 1.0 / b)
        if x + y <= 1.0:
            return x / (x + y)
    return (first := _legacy_gamma(rng, a)) / (first + _legacy_gamma(rng, b))


def _one_at_a_time(one: Callable[..., float], rng: Any, size: Any, *parameters: Any) -> Any:
    if (size := _size(size, *parameters)) is None:
        return one(rng, *map(float, parameters))
    values = np.zeros(size)
    flat, given = values.reshape(-1), [np.broadcast_to(part, values.shape).ravel() for part in parameters]
    for place in range(values.size):
        flat[place] = one(rng, *[float(part[place]) for part in given])
    return values


def _multinomial(rng: Any, n: int, pvals: Any) -> Any:
    if not np.all(np.asarray(pvals) >= 0) or np.sum(pvals[:-1]) > 1 + 1e-12 or n < 0:
        raise ValueError("the probabilities do not fit")
    counts, rest = np.zeros(len(pvals), np.int64), 1.0
    for place in range(len(counts) - 1):
        if n > 0:
            counts[place] = draw(rng, "binomial", int, None, float(pvals[place]) / rest, n)
            n, rest = n - counts[place], rest - float(pvals[place])
    counts[-1] = n
    return counts


def _dirichlet(rng: Any, alpha: Any) -> Any:
    if np.max(alpha) < 0.1 and not _is_legacy(rng):
        _refuse("from a Dirichlet distribution with only small weights")
    gammas = rng.standard_gamma(np.asarray(alpha, float))
    return gammas * (1.0 / sum(gammas))


def _binomial(rng: Any, n: Any, p: Any, size: Any = None) -> Any:
    if not np.all((np.asarray(p) >= 0) & (np.asarray(p) <= 1) & (np.asarray(n) >= 0)):
        raise ValueError("a parameter is out of range")
    if _is_legacy(rng) and np.any((np.asarray(p) == 0) | (np.asarray(n) == 0)):
        _refuse("from a binomial distribution that has one outcome")
    return draw(rng, "binomial", int, size, p, n)


def _multivariate_normal(rng: Any, mean: Any, cov: Any, size: Any = None) -> Any:
    shape = () if size is None else tuple(np.atleast_1d(size))
    left, values, right = np.linalg.svd(np.asarray(cov, float))
    factor = np.sqrt(values)[:, None] * right if _is_legacy(rng) else (left * np.sqrt(values)).T
    return np.asarray(mean, float) + _standard_normal(rng, (*shape, len(mean))) @ factor


def _integers(rng: Any, low: Any, high: Any = None, size: Any = None, dtype: Any = int, endpoint: bool = False) -> Any:
    if np.dtype(dtype).itemsize < 4:
        _refuse("integers of under 32 bits")
    first, end = (np.asarray(bound).astype(np.int64) for bound in ((0, low) if high is None else (low, high)))
    if np.any((span := end - first - int(not endpoint)) < 0):
        raise ValueError("the range is empty")
    values = first + draw(rng, "bounded_uint64", np.int64, size, span, _is_legacy(rng))
    return int(values) if np.ndim(values) == 0 and dtype is int and _is_legacy(rng) else values.astype(dtype)


def _swap(values: Any, a: Any, b: Any) -> None:
    if isinstance(values, np.ndarray):
        values[a], values[b] = values[b].copy(), values[a].copy()
    else:
        values[a], values[b] = values[b], values[a]


def _shuffle(rng: Any, x: Any) -> None:
    for place in range(len(x) - 1, 0, -1):
        _swap(x, place, draw(rng, "interval", int, None, place))


def _permutation(rng: Any, x: Any) -> Any:
    values = np.arange(x) if np.ndim(x) == 0 else np.array(x)
    _shuffle(rng, values)
    return values


def _without_replacement(rng: Any, total: int, count: int) -> Any:
    if count > total:
        raise ValueError("the sample is larger than the population")
    if _is_legacy(rng):
        return _permutation(rng, total)[:count]
    if total > 10_000 and count > total // 50:
        _refuse("a large sample without replacement")
    picks = np.full(count, -1)
    for place in range(count):  # By Floyd's method, and then shuffled.
        last = total - count + place
        pick = _integers(rng, last + 1)
        picks[place] = last if np.any(picks == pick) else pick
    for place in range(count - 1, 0, -1):
        _swap(picks, place, _integers(rng, place + 1))
    return picks


def _choice(rng: Any, a: Any, size: Any = None, replace: bool = True, p: Any = None) -> Any:
    is_count = not isinstance(a, list | tuple | range) and np.ndim(a) == 0
    total = a if is_count else len(a)
    if not replace and size is not None:
        if p is not None:
            _refuse("by weights without replacement")
        index = _without_replacement(rng, total, int(np.prod(size))).reshape(size)
    elif p is not None:
        edges = np.cumsum(np.asarray(p, float))
        if len(edges) != total or np.any(np.asarray(p) < 0) or not abs(edges[-1] - 1) < 1e-3:
            raise ValueError("the probabilities do not fit")
        index = np.searchsorted(edges / edges[-1], _random(rng, size), side="right")
    elif not replace and _is_legacy(rng):
        index = _permutation(rng, total)[0]
    else:
        index = _integers(rng, total, None, size)
    if is_count:
        return int(index) if size is None else index
    if (
        size is None
        and isinstance(a, list | tuple)
        and not isinstance(a[0], int | float | np.generic | list | tuple | np.ndarray)
    ):
        return a[index]
    return np.array(a)[index]


@primitive
def _guard_bits(too_many: Any) -> None:
    run().refuse_if(truth(too_many), "draws over 32 bits at once, which is not compiled. Draw smaller numbers")


def _random_bits(rng: Any, count: int) -> int:
    _guard_bits(count > 32)
    return draw(rng, "word", int) >> (32 - count) if count else 0


_SHARED: dict[str, Any] = {
    **{name: partial(_direct, name, *form) for name, form in _DIRECT.items()},
    **{function.__name__[1:]: function for function in (_random, _uniform, _standard_normal, _normal, _exponential)},
    **{
        function.__name__[1:]: function
        for function in (_binomial, _multivariate_normal, _shuffle, _permutation, _choice)
    },
    **{function.__name__[1:]: function for function in (_gamma, _dirichlet, _multinomial)},
    "standard_exponential": lambda rng, size=None: _exponential(rng, 1.0, size),
}
_METHODS: dict[type, dict[str, Any]] = {
    np.random.Generator: _SHARED
    | {name: partial(_direct, name, *form) for name, form in _DIRECT_IF_MODERN.items()}
    | {"integers": _integers},
    np.random.RandomState: _SHARED
    | {"randint": _integers, "random_sample": _random, "lognormal": _legacy_lognormal}
    | {
        "standard_gamma": lambda rng, shape, size=None: _one_at_a_time(_legacy_gamma, rng, size, shape),
        "beta": lambda rng, a, b, size=None: _one_at_a_time(_legacy_beta, rng, size, a, b),
        "rand": lambda rng, *size: _random(rng, size or None),
        "randn": lambda rng, *size: _standard_normal(rng, size or None),
    },
    random.Random: {"random": _random, "getrandbits": _random_bits},
}
_MEMBERS = [(getattr(kind, name), kind, name) for kind in _METHODS for name in dir(kind) if not name.startswith("_")]
_UNBOUND = {id(member): (kind, name) for member, kind, name in _MEMBERS}


def generator_method(function: Any) -> Callable[..., Any] | None:
    if function is np.random.seed:
        return partial(_seed, np.random.rand.__self__)  # type: ignore[attr-defined]
    owner = getattr(function, "__self__", None)
    if is_generator(owner):
        kind, name, first = next(kind for kind in _METHODS if isinstance(owner, kind)), function.__name__, (owner,)
    elif id(function) in _UNBOUND:
        (kind, name), first = _UNBOUND[id(function)], ()  # type: ignore[assignment]
    else:
        return None
    if name == "seed":
        return partial(_seed, *first)
    if name in _METHODS[kind]:
        return partial(interpreted, _METHODS[kind][name], *first)
    return None if kind is random.Random else lambda *args, **options: _refuse(f"with {name}")


def _seed(generator: Any, seed: Any = None, a: Any = None) -> None:
    seed_generator(generator, a if seed is None else seed)
