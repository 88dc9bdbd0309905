"""Showing a run's progress: a bar in a terminal, a bar and a curve in a notebook, plain lines anywhere else."""

from __future__ import annotations

import contextlib
import importlib.util
import os
import sys
import time
from collections.abc import Callable
from typing import Any

from ars.common.messages import in_notebook, note, short
from ars.config.settings import Settings
from ars.runs.checkpoint import Checkpoint
from ars.runs.metrics import Row
from ars.training.budget import fraction_done
from ars.viewing.sketch import LiveSketch

_LAYOUT = "{percentage:3.0f}%|{bar}| {desc}"
_SECONDS_BETWEEN_LINES = 5.0
_SECONDS_BETWEEN_DRAWS = 0.2
_SECONDS_BETWEEN_CURVES = 0.5


class ProgressDisplay:
    def __init__(self, start: Checkpoint, history: Callable[[], list[Row]], full_length: int) -> None:
        self._start, self._full_length = start, full_length
        self._bar = _open_bar()
        self._curve = LiveSketch(history()) if in_notebook() else None
        self._shown_at = self._drawn_at = float("-inf")
        self._eval_return = start.eval_return
        self._unshown: tuple[Settings, Checkpoint, Row] | None = None

    def update(self, settings: Settings, checkpoint: Checkpoint, row: Row) -> None:
        if checkpoint.eval_return is not None:
            self._eval_return = checkpoint.eval_return
        self._unshown = settings, checkpoint, row
        interval = _SECONDS_BETWEEN_LINES if self._bar is None else _SECONDS_BETWEEN_DRAWS
        if time.monotonic() - self._shown_at >= interval:
            self._show()
        if self._curve is not None:
            self._curve.add(row)
            if time.monotonic() - self._drawn_at >= _SECONDS_BETWEEN_CURVES:
                self._curve.draw()
                self._drawn_at = time.monotonic()

    def close(self, finished: bool) -> None:
        if self._curve is not None:
            self._curve.draw()
        if finished or self._bar is not None:
            self._show()
        if self._bar is not None:
            with contextlib.suppress(OSError):
                self._bar.close()

    def _show(self) -> None:
        if self._unshown is None:
            return
        (settings, checkpoint, row), self._unshown = self._unshown, None
        self._shown_at = time.monotonic()
        seconds = max(checkpoint.seconds - self._start.seconds, 1e-9)
        speed = (checkpoint.clock.timesteps - self._start.clock.timesteps) / seconds
        parts = [f"iteration {row['iteration']:,}", f"return {short(row['train_return'])}"]
        if row.get("horizon", self._full_length) < self._full_length:
            parts[1] += f" in the first {row['horizon']:,} steps"
        if self._eval_return is not None:
            parts.append(f"eval {short(self._eval_return)}")
        if checkpoint.rivals:
            parts.append(f"{len(checkpoint.searches)} of {settings.starts} starts")
        parts.append(f"{speed:,.0f} steps/s")
        done, done_at_start = fraction_done(settings, checkpoint), fraction_done(settings, self._start) or 0.0
        if done is not None and done > done_at_start:
            minutes, rest = divmod(round(seconds * (1 - done) / (done - done_at_start)), 60)
            parts.append(f"{minutes}:{rest:02} left")
        if self._bar is None:
            note("  ".join([parts[0], f"steps {row['timesteps']:,}", *parts[1:]]))
            return
        self._bar.n, self._bar.bar_format = done or 0.0, "{desc}" if done is None else _LAYOUT
        with contextlib.suppress(OSError):  # A closed terminal must not end a run.
            self._bar.set_description_str("  ".join(parts))


def _open_bar() -> Any:
    if in_notebook() and importlib.util.find_spec("ipywidgets"):
        from tqdm.notebook import tqdm as widget

        return widget(total=1.0, bar_format=_LAYOUT)
    if in_notebook() or _terminal_has_a_size():
        from tqdm import tqdm

        return tqdm(total=1.0, bar_format=_LAYOUT, file=sys.stderr, dynamic_ncols=not in_notebook())
    return None


def _terminal_has_a_size() -> bool:
    """Some terminals report 0 by 0, as in containers and job runners, and tqdm draws nothing on those."""
    try:
        return min(os.get_terminal_size(sys.stderr.fileno())) > 0
    except (AttributeError, OSError, ValueError):  # Not a terminal, or not even a file.
        return False
