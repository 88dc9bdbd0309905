"""Which public MuJoCo models the twin's physics takes, how closely it follows MuJoCo, and how fast it runs.

    python -m benchmarks.models [NAME ...]

`public_models.py` says what to install. Parity is the 99th percentile of the error in the state after single steps in
float64 from MuJoCo's own states, along episodes of random controls. Steps that trip a guard, and so would be replayed
on MuJoCo, are counted apart. So are erratic ones, in which MuJoCo's own answer jumps when the positions change by 4e-16
of their size or of 1. There the twin must match one of the answers that 200 such changes give, as closely as ever.

Speed is in steps for a second of CPU time, in float32 with all lanes full, against `mj_step` from the same starts with
the same controls. A star marks a file that cuts its solver short: that is lifted on both sides, as for an `ars.Robot`.
"""

from __future__ import annotations

import argparse
import copy
import time
import warnings
from typing import Any, NamedTuple

import mujoco
import numpy as np

from ars.compiler.ir import Type
from ars.compiler.target import chosen_target
from ars.physics.model import Unmodelled
from ars.physics.mujoco.convergence import lift_solver
from benchmarks.public_models import LOADERS
from tests.physics.stepping import Stepper, difference, shaken

BOUND = 1e-6
_SHAKE, _HOLD, _ROUNDS = 0.05, 5, 60  # Controls are held for a few steps, as a task's frame skip holds them.
_STEPS, _NUDGES = 300, 200
_COMPARED, _WHOLE_STATE = ("qpos", "qvel", "act"), mujoco.mjtState.mjSTATE_INTEGRATION


class Parity(NamedTuple):
    error: float
    # Shares of the steps.
    guarded: float
    constrained: float
    erratic: float


def parity(model: Any) -> Parity:
    stepper, rng, nudges = Stepper(model), np.random.default_rng(0), np.random.default_rng(1)
    model = copy.copy(model)
    model.opt.tolerance = 0  # The twin's answer is the one that MuJoCo's solver is heading for.
    lanes, scratch = [shaken(model, rng, _SHAKE) for _ in range(stepper.width)], mujoco.MjData(model)
    start, errors, constrained, erratic = np.empty(mujoco.mj_stateSize(model, _WHOLE_STATE)), [], 0, 0

    def error_of(lane: int, data: Any) -> float:
        outputs = ((stepper.machine[stepper.outputs[name]][:, lane], getattr(data, name)) for name in _COMPARED)
        return max(difference(*pair) for pair in outputs)

    def error_from_nudged(lane: int) -> float:
        mujoco.mj_setState(model, scratch, start, _WHOLE_STATE)
        scratch.qpos += np.spacing(np.maximum(abs(scratch.qpos), 1.0)) * nudges.integers(-2, 3, model.nq)
        mujoco.mj_step(model, scratch)
        return error_of(lane, scratch)

    for step in range(_STEPS):
        for lane, data in enumerate(lanes):
            if step % _HOLD == 0:
                data.ctrl = rng.uniform(-1, 1, model.nu) + (model.key_ctrl[0] if model.nkey else 0)
            stepper.load(lane, model, data)
        stepper.machine.run(stepper.step)
        for lane, data in enumerate(lanes):
            mujoco.mj_getState(model, data, start, _WHOLE_STATE)
            mujoco.mj_step(model, data)
            constrained += data.nefc > 0
            if stepper.machine[stepper.tripped][0, lane]:
                continue
            if (error := error_of(lane, data)) > BOUND:
                for _ in range(_NUDGES):
                    if (error := min(error, error_from_nudged(lane))) < BOUND / 1000:
                        break
                erratic += error <= BOUND
            errors.append(error)
    error, count = np.quantile(errors, 0.99, method="lower") if errors else np.inf, _STEPS * len(lanes)
    return Parity(float(error), 1 - len(errors) / count, constrained / count, erratic / count)


def speeds(model: Any) -> tuple[float, float, float]:
    """The twin's and MuJoCo's, and the seconds that tracing and compiling take."""
    began, rng = time.process_time(), np.random.default_rng(0)
    stepper = Stepper(model, real="single", width=chosen_target().width(Type.SINGLE), count=_HOLD)
    start_up = time.process_time() - began
    starts = [shaken(model, rng, _SHAKE) for _ in range(stepper.width)]
    controls = rng.uniform(-1, 1, (_ROUNDS, model.nu, stepper.width)) + (
        model.key_ctrl[0][:, None] if model.nkey else 0
    )
    machine, spent = stepper.machine, []
    for _ in range(3):
        for lane, data in enumerate(starts):
            stepper.load(lane, model, data)
        ctrl, began = machine[stepper.data.inputs["ctrl"]], time.process_time()
        for own in controls:
            ctrl[...] = own
            machine.run(stepper.step)
        spent.append(time.process_time() - began)
    began = time.process_time()
    for lane, data in enumerate(starts):
        for own in controls:
            data.ctrl = own[:, lane]
            mujoco.mj_step(model, data, _HOLD)
    steps = _ROUNDS * _HOLD * stepper.width
    return steps / min(spent), steps / (time.process_time() - began), start_up


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help="only these models")
    names, matches, fast = parser.parse_args().names or list(LOADERS), 0, 0
    warnings.simplefilter("ignore")
    mujoco.set_mju_user_warning(lambda message: None)
    print(f"MuJoCo {mujoco.__version__}\n")
    print("| Model | nv | Error | Guarded | Constrained | Erratic | Steps/s | Over `mj_step` | Start, s |")
    print("|---" * 9 + "|")
    for name in names:
        model = LOADERS[name]()
        if lift_solver(model.opt):
            name += "*"
        try:
            (error, guarded, active, erratic), (own, stock, start_up) = parity(model), speeds(model)
        except Unmodelled as reason:
            print(f"| {name} | {model.nv} | Refused: {reason} |", flush=True)
            continue
        matches, fast = matches + (error < BOUND), fast + (error < BOUND and own >= 10 * stock)
        figures = f"{error:.0e} | {guarded:.0%} | {active:.0%} | {erratic:.0%}"
        figures += f" | {own:,.0f} | {own / stock:.0f} | {start_up:.1f}"
        print(f"| {name} | {model.nv} | {figures} |", flush=True)
    print(
        f"\nOf {len(names)} models, {matches} match to {BOUND:g}, and {fast} of those run 10 times as fast as MuJoCo."
    )


if __name__ == "__main__":
    main()
