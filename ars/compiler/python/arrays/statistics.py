"""More of NumPy's functions for traced arrays: statistics, calculus and counting. They are entered in `ROUTINES`."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from ars.compiler.python.arrays.array import ROUTINES, TracedArray, apply, lift, mapped, routine, sample, varies
from ars.compiler.python.heap import heap
from ars.compiler.python.refusals import Refusal

_where: Any = partial(apply, np.where)


def _along_last(array: Any, axis: int | None) -> Any:
    return np.ravel(lift(array)) if axis is None else apply(np.moveaxis, lift(array), axis, -1)


@routine(*(vars(np)[name] for name in ("trapezoid", "trapz") if name in vars(np)))
def _trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Any:
    y = _along_last(y, axis)
    return np.sum((dx if x is None else np.diff(lift(x))) * (y[..., 1:] + y[..., :-1]) / 2.0, -1)


@routine(np.gradient)
def _gradient(f: Any, spacing: Any = 1.0) -> Any:
    if (f := lift(f)).ndim != 1 or lift(spacing).ndim:
        raise Refusal("takes a gradient along several axes, or at uneven points. Write it with slices")
    return np.concatenate([f[1:2] - f[:1], (f[2:] - f[:-2]) / 2.0, f[-1:] - f[-2:-1]]) / spacing


@routine(np.quantile)
def _quantile(array: Any, q: Any, axis: int | None = None) -> Any:
    q = mapped(TracedArray.plain, q)
    dtype, items = np.quantile(sample(array), q, axis).dtype, np.sort(_along_last(array, axis))
    place = np.asarray(q, float) * (items.shape[-1] - 1)
    low, high = (lift(items)[..., rounded(place).astype(int)] for rounded in (np.floor, np.ceil))
    last = items[..., np.full(place.shape, -1)]
    result = lift(_where(np.isnan(last), np.nan, low + (high - low) * (place - np.floor(place))))
    return apply(np.moveaxis, result, -1, 0).astype(dtype) if place.ndim else result.astype(dtype)


def _without_nan(function: Any, neutral: float, array: Any, axis: int | None = None) -> Any:
    absent = np.isnan(array := lift(array))
    return _where(np.all(absent, axis), np.nan, function(_where(absent, neutral, array), axis))


@routine(np.nanmean)
def _nan_mean(array: Any, axis: int | None = None) -> Any:
    total = np.nansum(array := lift(array), axis)
    return (total / np.sum(~np.isnan(array), axis)).astype(np.mean(sample(array)).dtype)


@routine(np.polyfit)
def _polyfit(x: Any, y: Any, deg: int) -> Any:
    if not varies(x):  # The fit is linear in y.
        points = lift(x).plain()
        return np.polyfit(points, np.eye(len(points)), deg) @ lift(y)
    if deg != 1:
        raise Refusal("fits a curve at points that vary. Fit a line, or use fixed points")
    x, y = lift(x), lift(y)
    slope = np.sum((x - np.mean(x)) * (y - np.mean(y))) / np.sum((x - np.mean(x)) ** 2)
    return lift([slope, np.mean(y) - slope * np.mean(x)])


@routine(np.cov)
def _covariance(m: Any, y: Any = None, rowvar: bool = True, *, ddof: int = 1) -> Any:
    parts = [lift(part).astype(float) for part in (m, y) if part is not None]
    rows: Any = np.vstack([part if rowvar else part.T for part in parts])
    rows = rows - np.mean(rows, 1, keepdims=True)
    return np.squeeze(rows @ rows.T / (rows.shape[1] - ddof))


@routine(np.corrcoef)
def _correlation(x: Any, y: Any = None, rowvar: bool = True) -> Any:
    spread = np.sqrt(np.diag(covariance := _covariance(x, y, rowvar)))
    return np.clip(covariance / spread[:, None] / spread, -1, 1)


@routine(np.bincount)
def _bincount(x: Any, weights: Any = None, minlength: int = 0) -> Any:
    heap().raise_if(lift(np.any((x := lift(x)) < 0)).items[()], ValueError("an item is negative"))
    reason = "counts into a number of bins that varies. Give the most as minlength"
    heap().refuse_if(lift(np.any(x >= minlength)).items[()] if minlength and varies(x) else varies(x), reason)
    if not varies(x):
        bins = np.bincount(x.plain(), minlength=minlength)
        return lift([np.sum(lift(weights).astype(float)[x.plain() == at]) for at in range(len(bins))])
    hits = x == np.arange(minlength)[:, None]
    return np.sum(hits if weights is None else _where(hits, lift(weights).astype(float), 0.0), 1)


@routine(np.take_along_axis)
def _take_along_axis(arr: Any, indices: Any, axis: int = -1) -> Any:
    index: list[Any] = list(np.indices(lift(arr).shape, sparse=True))
    index[axis] = indices
    return lift(arr)[tuple(index)]


@routine(np.meshgrid)
def _meshgrid(*axes: Any, indexing: Any = "xy") -> Any:
    places = np.meshgrid(*(np.arange(lift(axis).size) for axis in axes), indexing=indexing)
    return tuple(np.ravel(lift(axis))[place] for axis, place in zip(axes, places, strict=True))


ROUTINES |= {
    np.percentile: lambda array, q, axis=None: _quantile(array, np.divide(q, 100).tolist(), axis),
    np.nanmax: partial(_without_nan, np.max, -np.inf),
    np.nanmin: partial(_without_nan, np.min, np.inf),
    np.isposinf: lambda x: lift(x) == np.inf,
    np.isneginf: lambda x: lift(x) == -np.inf,
    np.ediff1d: lambda array: np.diff(np.ravel(lift(array))),
    np.broadcast_arrays: lambda *arrays: tuple(
        apply(np.broadcast_to, lift(array), np.broadcast_shapes(*(lift(other).shape for other in arrays)))
        for array in arrays
    ),
}
