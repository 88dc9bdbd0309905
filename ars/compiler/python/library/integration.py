"""SciPy's integrators of differential equations, as ordinary Python that is interpreted in their place."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np

from ars.compiler.python.library.registry import primitive
from ars.compiler.python.paths import run
from ars.compiler.python.refusals import Refusal
from ars.compiler.python.values import Unknown, unknown_number

Slope = Callable[[Any, Any], Any]
# Another method than SciPy's may stand in where both are this close to the true solution.
_TIGHT, _OUR_TOLERANCE = 1e-7, 1e-10


@primitive
def _refuse(reason: str) -> None:
    raise Refusal(reason)


@primitive
def _tableau(method: str) -> SimpleNamespace:
    solver = getattr(sys.modules["scipy.integrate"], method)
    return SimpleNamespace(**{name: getattr(solver, name) for name in (*"ABCEP", "error_estimator_order")})


@primitive
def _on_the_way() -> Any:
    reason = "solves for points whose number varies, and more than the last is used. Give solve_ivp a t_eval"
    return unknown_number(Unknown(f"{run().place()} {reason}"))


def _size(values: Any) -> Any:
    return np.linalg.norm(values) / values.size**0.5


def _first_step(slope: Slope, t: float, y: Any, f: Any, span: float, scale: Any, order: int) -> Any:
    """As in Hairer, Norsett and Wanner, Solving Ordinary Differential Equations I, section II.4."""
    size, speed = _size(y / scale), _size(f / scale)
    trial = np.minimum(np.where(size < 1e-5 or speed < 1e-5, 1e-6, 0.01 * size / speed)[()], span)
    most = np.maximum(speed, _size((slope(t + trial, y + trial * f) - f) / scale) / trial)
    guess = np.where(most <= 1e-15, np.maximum(1e-6, trial * 1e-3), (0.01 / most) ** (1 / (order + 1)))
    return np.minimum(np.minimum(100 * trial, guess), span)


def _solve(slope: Slope, span: Any, y: Any, times: Any, method: str, rtol: Any, atol: Any, steps: Any) -> Any:
    """The last state, and those at the times. The steps are those that SciPy's explicit Runge-Kutta methods take."""
    rule, (step, longest), t, end = _tableau(method), steps, np.float64(span[0]), np.float64(span[1])
    if not end > t:
        _refuse("integrates backwards, or over no time. Give it a span that goes forwards")
    f, order, atol = slope(t, y), rule.error_estimator_order, np.asarray(atol)
    step = _first_step(slope, t, y, f, end - t, atol + np.abs(y) * rtol, order) if step is None else np.float64(step)
    found, was_rejected = np.zeros((len(y), len(times))), False
    while True:
        later = np.minimum(t + np.minimum(step, longest), end)
        if not (h := later - t) > 2e-15 * abs(t) and later != end:
            _refuse("integrates with steps that are too small. Use a smoother equation")
        stages = [f]
        for weights, part in zip(rule.A[1:], rule.C[1:], strict=True):
            stages.append(slope(t + part * h, y + np.array(stages).T @ weights[: len(stages)] * h))
        new = y + h * (np.array(stages).T @ rule.B)
        slopes = np.array([*stages, slope(t + h, new)])
        error = _size(slopes.T @ rule.E * h / (atol + np.maximum(np.abs(y), np.abs(new)) * rtol))
        factor = 0.9 * error ** (-1 / (order + 1))
        step = h * np.fmin(np.fmax(factor, 0.2), 1.0 if was_rejected else 10.0)
        if not (was_rejected := not error < 1):
            if len(times):
                powers = np.cumprod(np.tile((times - t) / h, (rule.P.shape[1], 1)), axis=0)
                found = np.where(times >= t, h * (slopes.T @ rule.P @ powers) + y[:, None], found)
            t, y, f = later, new, slopes[-1].copy()
            if t == end:
                return y, found


def solve_ivp(
    fun: Any,
    t_span: Any,
    y0: Any,
    method: str = "RK45",
    t_eval: Any = None,
    dense_output: bool = False,
    events: Any = None,
    vectorized: bool = False,
    args: Any = None,
    rtol: float = 1e-3,
    atol: Any = 1e-6,
    first_step: float | None = None,
    max_step: float = math.inf,
) -> SimpleNamespace:
    if events is not None or vectorized:
        _refuse("solves with events, or vectorized. Test for the event after the call")
    if method not in ("RK45", "RK23"):
        if rtol > _TIGHT:
            _refuse("solves by a method that is not compiled. Use RK45 or RK23, or an rtol of 1e-7 or less")
        method, rtol, atol = "RK45", _OUR_TOLERANCE, np.minimum(atol, _OUR_TOLERANCE)

    def slope(t: Any, y: Any) -> Any:
        return np.array(fun(t, y, *(args or ())), float).reshape(len(y))

    times = np.zeros(0) if t_eval is None else np.array(t_eval, float)
    last, found = _solve(slope, t_span, np.array(y0, float), times, method, rtol, atol, (first_step, max_step))
    if t_eval is None:
        times = np.array([_on_the_way(), _on_the_way(), t_span[1]])
        found = np.column_stack([np.full((len(last), 2), _on_the_way()), last])
    return SimpleNamespace(t=times, y=found, success=True, status=0, message="")


def odeint(
    func: Any,
    y0: Any,
    t: Any,
    args: Any = (),
    *,
    rtol: float | None = None,
    atol: float | None = None,
    mxstep: int = 0,
    tfirst: bool = False,
) -> Any:
    def slope(time: Any, y: Any) -> Any:
        return func(float(time), y, *args) if tfirst else func(y, float(time), *args)

    if max(rtol or 0, atol or 0) > _TIGHT:
        _refuse("solves with odeint so loosely that its own steps matter. Leave the tolerances out, or use solve_ivp")
    return solve_ivp(slope, (t[0], t[-1]), np.atleast_1d(y0), "LSODA", t, rtol=0.0).y.T.copy()
