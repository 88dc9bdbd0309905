"""The contracts on imports, which are in pyproject.toml."""

import subprocess
import sys
from pathlib import Path

from support import ROOT


def test_imports_keep_to_the_layers():
    command = [Path(sys.executable).with_name("lint-imports"), "--no-cache"]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
