"""How many of dm_control's suite models the twin compiles, and how closely their steps follow MuJoCo's.

    pip install --no-deps dm_control
    python -m benchmarks.dm_control_models

Only the model files are read. Each takes single steps in float64 from MuJoCo's own states, under random controls.
"""

from __future__ import annotations

import importlib.metadata
from pathlib import Path

import mujoco
import numpy as np

from ars.physics.model import Unmodelled
from tests.physics.stepping import Stepper, step_errors

_BOUND = 1e-6  # For 99% of steps.


def verdict(file: Path) -> tuple[str, str]:
    try:
        model = mujoco.MjModel.from_xml_path(str(file))
    except ValueError as error:
        return "not loaded", str(error).splitlines()[0]
    try:
        stepper = Stepper(model)
    except Unmodelled as reason:
        return "refused", str(reason)
    model.opt.tolerance = 0  # The twin's answer is the one that MuJoCo's solver is heading for.
    gap = np.quantile(step_errors(model, stepper, steps=250)[:, 0], 0.99)
    return "match" if gap < _BOUND else "differ", f"{gap:.0e}"


def main() -> None:
    package, outcomes = importlib.metadata.distribution("dm_control"), []
    print(f"dm_control {package.version}, MuJoCo {mujoco.__version__}")
    for file in sorted(Path(str(package.locate_file("dm_control/suite"))).glob("*.xml")):
        outcome, detail = verdict(file)
        outcomes.append(outcome)
        print(f"{file.stem:14}{outcome:12}{detail}", flush=True)
    print(", ".join(f"{outcomes.count(kind)} {kind}" for kind in ("match", "differ", "refused", "not loaded")))


if __name__ == "__main__":
    main()
