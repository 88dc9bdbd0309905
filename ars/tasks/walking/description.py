"""Exactly what a walking policy takes and gives, for those who run its network without `observe` and `control`."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ars.tasks.walking.design import Design
from ars.tasks.walking.gait import MIRRORED_COMMAND, MIRRORED_SPIN, MIRRORED_VECTOR, SLOW, STILL, Gait
from ars.tasks.walking.servos import Servo

COMMANDS = ("forward", "sideways", "turn")
_UNITS = ("m/s", "m/s, to the left", "rad/s, to the left")


def described(design: Design) -> dict[str, Any]:
    """A line for each input and output, and a `legend` for the names in them."""
    gait, servos = design.gait, [design.servos[place] for place in design.places.driven]
    tilt, gyroscope, angle, speed = design.sense_gains
    axes = [axis_name(row) for row in design.axes]

    def sided(sign: float, text: str) -> str:
        return f"side * {text}" if sign < 0 and gait.mirror else text

    def swapped(texts: list[str]) -> list[str]:
        if gait.mirror is None:
            return texts
        pairs = zip(texts, *gait.mirror, strict=True)
        return [f"({own} if side is 1, else {'-' * bool(sign < 0)}{texts[other]})" for own, other, sign in pairs]

    offsets = [
        f"(position of {servo.name} {_signed(-rest)})" for servo, rest in zip(servos, design.angles, strict=True)
    ]
    clock = 5 + 2 * len(servos)
    inputs = [
        *(
            sided(sign, f"{tilt:g} * the unit vector that points down, along the base's {axis}")
            for sign, axis in zip(MIRRORED_VECTOR[:2], axes, strict=False)
        ),
        *(
            sided(sign, f"{gyroscope:g} * gyroscope (rad/s), about the base's {axis}")
            for sign, axis in zip(MIRRORED_SPIN, axes, strict=True)
        ),
        *(f"{angle:g} * {text}" for text in swapped(offsets)),
        *(f"{speed:g} * {text}" for text in swapped([f"velocity of {servo.name}" for servo in servos])),
        *(sided(-1, wave) for wave in ("sine", "cosine")),
        *(
            sided(sign, f"{gain:g} * {name}")
            for sign, gain, name in zip(MIRRORED_COMMAND, design.command_gains, COMMANDS, strict=True)
        ),
        *(f"input {clock + 2 + command} * input {clock + wave}" for wave in (0, 1) for command in range(3)),
        *["0.5"] * (gait.lifting is not None),
    ]
    outputs = [f"target of {_servo_line(servo)}" for servo in servos]
    legend = _legend(design)
    if gait.lifting is not None and gait.sweeping is not None:
        asked = swapped([f"(output {place} {_signed(-rest)})" for place, rest in enumerate(design.angles)])
        names = ("vigor", "max(sine, 0)", "max(-sine, 0)", *(f"sweep * {name}" for name in COMMANDS))
        rows = np.vstack([np.broadcast_to(gait.bearing, len(servos)), gait.lifting, gait.sweeping])
        for servo, rest, own, factors in zip(servos, design.angles, asked, rows.T, strict=True):
            reference = "".join(
                f" {_signed(factor)} * {name}" for factor, name in zip(factors, names, strict=True) if factor
            )
            legend.append(f"Target of {_servo_line(servo)}: {rest:g} + vigor * {own}{reference}")
        outputs = [f"a part of the target of {servo.name}" for servo in servos]
    for servo, rest in zip(design.servos, design.places.held, strict=True):
        if servo not in servos:
            legend.append(f"Target of {_servo_line(servo)}: {rest:g}")
    return {"inputs": inputs, "outputs": outputs, "legend": legend}


def _legend(design: Design) -> list[str]:
    gait, start = design.gait, design.gait.start()
    ranges = zip(COMMANDS, _UNITS, *design.commands, strict=True)
    return [
        "The commands are "
        + ", ".join(f"{name} ({unit}; trained on {low:g} to {high:g})" for name, unit, low, high in ranges)
        + ".",
        f"At a reset the eased commands are 0, vigor {start.vigor:g} and phase {start.phase:.6g}. Before each step:",
        f"    each eased command += {gait.easing:g} * (its command - itself), and is what the name means below",
        *_vigor(gait),
        f"    rate = {gait.frequency:g} * (1 + {gait.quickening:g} * hypot(forward, sideways))",
        f"    phase = (phase + {gait.dt:.9g} * rate) mod 1" + f", or {gait.first_phase:g} if vigor is 0" * gait.rests,
        "    sine = vigor * sin(2 pi * phase), cosine = vigor * cos(2 pi * phase), sweep = -cosine / (4 * rate)",
        *["    side = 1 if phase < 0.5, else -1"] * bool(gait.mirror),
    ]


def _vigor(gait: Gait) -> list[str]:
    step = gait.dt * gait.frequency
    if not gait.rests:
        return [f"    vigor += {2 * step:.6g}, up to 1"]
    still, slow = (", ".join(f"{limit:.6g}" for limit in share * gait.units) for share in (STILL, SLOW))
    return [
        f"    it is moving if the size of a command is above its one of {still}, or of an eased one above {slow}",
        f"    vigor += {2 * step:.6g} if it is moving, else -= {step:.6g}, and stays within 0 to 1",
    ]


def axis_name(direction: Any) -> str:
    if np.count_nonzero(direction.round(6)) > 1:
        return f"direction ({', '.join(f'{item:.4g}' for item in direction)})"
    return f"{'-' * bool(direction.sum() < 0)}{'xyz'[np.abs(direction).argmax()]} axis"


def _signed(number: float) -> str:
    return f"{'+-'[bool(number < 0)]} {abs(number):g}"


def _servo_line(servo: Servo) -> str:
    limits = ", torque {:g} to {:g}".format(*servo.drive.torques) * math.isfinite(servo.torque)
    limits += ", target clipped to {:g} to {:g}".format(*servo.drive.travel) * math.isfinite(servo.drive.travel[0])
    return f"{servo.name} ({servo.unit}), for a servo with kp {servo.kp:g}, kd {servo.kd:g}{limits}"
