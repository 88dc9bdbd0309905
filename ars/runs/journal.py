"""A run's record of its rows and checkpoints."""

from __future__ import annotations

import json
from pathlib import Path

from ars.runs.checkpoint import Checkpoint
from ars.runs.manifest import Manifest
from ars.runs.metrics import Row


class Journal:
    """That of a run without a folder, which keeps only its rows. A `RunFolder` keeps the rest too."""

    path: Path | None = None
    saved: Checkpoint | None = None

    def __init__(self) -> None:
        self._lines = bytearray()  # As text, rows take a fraction of the memory of dicts.

    @property
    def saved_iteration(self) -> int | None:
        return self.saved.clock.iteration if self.saved else None

    def rows(self) -> list[Row]:
        return [json.loads(line) for line in self._lines.splitlines()]

    def append(self, row: Row) -> None:
        self._lines += json.dumps(row).encode() + b"\n"

    def replace_last(self, row: Row) -> None:
        del self._lines[self._lines.rfind(b"\n", 0, -1) + 1 :]
        self.append(row)

    def rewind(self, manifest: Manifest, checkpoint: Checkpoint) -> None:
        """Forget all that came after an earlier checkpoint."""
        self._lines = bytearray().join(self._lines.splitlines(keepends=True)[: checkpoint.clock.iteration])

    def save_is_due(self) -> bool:
        return False

    def save(self, checkpoint: Checkpoint) -> None: ...

    def amend(self, manifest: Manifest, checkpoint: Checkpoint) -> None: ...

    def amend_later(self, manifest: Manifest, checkpoint: Checkpoint) -> None: ...

    def set_aside(self, checkpoint: Checkpoint) -> Path | None: ...

    def keep_policy(self, checkpoint: Checkpoint) -> None: ...

    def keep_former_best(self, checkpoint: Checkpoint) -> None: ...
