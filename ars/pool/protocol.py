"""What the scheduler, a back end and a worker say to each other."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol


class Handler(Protocol):
    """What a worker builds once and keeps."""

    @property
    def report(self) -> Any:
        """What the handler tells of itself once it is built."""

    def __call__(self, context: Any, jobs: Any, /) -> Any:
        """The result for a slice of a batch's jobs. It must not depend on what ran before."""

    def close(self) -> None: ...


Builder = Callable[[], Handler]


@dataclass(frozen=True)
class Fault:
    """Why a worker gave no result. Text only, since not every exception can be pickled."""

    cause: str  # Completes "a worker ...".
    traceback: str = ""
    bad_input: bool = False  # Then `cause` is a whole message, and trying again is pointless.
    from_outside: bool = False  # Killed by a signal that says nothing about the work.


class Reply(NamedTuple):
    value: Any  # A report after a start, a result after a request, or a Fault.
    seconds: float = 0.0
    resident_bytes: int = 0
    warnings: tuple[str, ...] = ()  # Raised since the last reply. The pool shows each once, whoever raises it.


class Backend(Protocol):
    """Numbered workers. Each start and each send is answered by exactly one reply, unless it is stopped."""

    least_chunk_seconds: float  # Work that outlasts a round trip by far.

    def start(self, slot: int, builder: Builder) -> None: ...

    def send(self, slot: int, context: Any, jobs: Any) -> None:
        """A worker keeps its last context, so a back end need not send the same object again."""

    def receive(self, timeout: float | None) -> list[tuple[int, Reply]]:
        """Block until a worker replies or dies, or the time is up.

        An idle worker's death is a reply too. It comes no later than the next fault of any worker.
        """

    def stop(self, slots: list[int], gently: bool) -> None:
        """End these workers, if they run. `gently` first gives them a moment to close their handlers."""

    def close(self) -> None: ...
