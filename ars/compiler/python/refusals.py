"""Saying which line cannot be compiled, why, and what would."""

from __future__ import annotations

import linecache

from ars.compiler.tracer import TraceError

UNFORESEEN = "does something that the compiler does not foresee"


class Refusal(TraceError):
    """The message finishes a sentence that begins with a line of the user's code, which `place` quotes."""

    place = ""

    def __str__(self) -> str:
        return f"{self.place} {self.args[0]}".lstrip()


class TooLong(Refusal):
    """No guard helps with this one, since it is no fault of the branch in which it is met."""


def quoted(file: str, line: int) -> str:
    text = linecache.getline(file, line).strip()
    return f"{file}, line {line} (`{text}`)" if text else f"{file}, line {line}"
