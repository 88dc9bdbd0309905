"""A policy as one C99 header: float32, with no allocation, and with a test of itself."""

from __future__ import annotations

import math
import re
import zlib
from dataclasses import replace

import numpy as np

from ars import __version__
from ars.common.arrays import Floats
from ars.common.errors import InputError
from ars.exporters.c_control import add_tables, control_function, control_test
from ars.exporters.c_operations import COperations, Vector, array, literal
from ars.exporters.singles import in_two_parts, singles
from ars.policy import spaces
from ars.policy.core import Policy, forward_pass
from ars.policy.firmware import Firmware, firmware_of

_MOST_PARAMETERS = 1_000_000
_LARGEST_WHOLE = 2**24  # Up to here, a float holds every whole number.
_TEST_STEPS, _TEST_DRAWS, _TEST_TOLERANCE = 8, 20, 1e-3

_HEADER = """\
/*
{comment}
 */
#ifndef {guard}
#define {guard}

#include <math.h>
#include <string.h>

{macros}

typedef struct {{
    int started;
    unsigned long bad_inputs; /* NaNs and infinities since the reset. Each was read as that input's mean. */
{fields}}} {name}_state;

{constants}

/* Start an episode. */
static inline void {name}_reset({name}_state *state)
{{
    memset(state, 0, sizeof *state);
}}

/* One control step, from {upper}_INPUTS raw readings to {upper}_OUTPUTS commands. */
static inline void {name}_act({name}_state *state, const float *observation, float *action)
{{
{statements}
    state->started = 1;
}}
{control}
/* Replay steps that the toolkit computed. The result counts the wrong outputs, so 0 is a pass. */
static inline int {name}_self_test(void)
{{
    {name}_state state;
    float action[{upper}_OUTPUTS];
    int wrong = 0;
    {name}_reset(&state);
    for (long step = 0; step < {steps}; ++step) {{
        {name}_act(&state, {name}_probes + step * {upper}_INPUTS, action);
        for (long i = 0; i < {upper}_OUTPUTS; ++i) {{
            const float expected = {name}_answers[step * {upper}_OUTPUTS + i];
            wrong += !(fabsf(action[i] - expected) <= {tolerance} * (1.0f + fabsf(expected)));
        }}
    }}
{control_test}    return wrong;
}}

#endif
"""


def c_header(policy: Policy, stem: str) -> bytes:
    _refuse_unsuitable(policy)
    name, inputs = _identifier(stem), policy.network.inputs
    ops = COperations(name, policy.params)
    action = policy.actions.mapper(ops)(policy.network.forward(ops, _normalized(ops, policy)))
    ops.copy(action, array("action", action.size), action.size)
    if (firmware := firmware_of(policy)) is not None:
        add_tables(ops, firmware)
    memory = (
        f"Memory: {4 * ops.constant_floats:,} bytes of constants, {4 * sum(ops.memory.values()) + 8:,} of state "
        f"and {4 * ops.stack_floats:,} of arrays on the stack, on a 32-bit machine."
    )
    probes, answers = _test_episode(policy)
    ops.constant("probes", probes)
    ops.constant("answers", answers)
    control = "" if firmware is None else control_function(firmware, name)
    test = "" if firmware is None else control_test(ops, policy, firmware, name, _TEST_TOLERANCE)

    macros = {"INPUTS": str(inputs), "OUTPUTS": str(action.size)}
    if policy.io is not None:
        macros["HZ"] = literal(policy.io["rate"])
    if firmware is not None:
        macros["JOINTS"] = str(len(firmware.joints))
    constants, statements = "\n\n".join(ops.constants), "\n".join(f"    {line}" for line in ops.statements)
    return _HEADER.format(
        comment="\n".join(f" * {_as_comment(line)}".rstrip() for line in _description(policy, firmware, name, memory)),
        # With the checksum, two policies under one name are an error, and not one of them silently left out.
        guard=f"{name.upper()}_H_{zlib.crc32((constants + statements + control).encode()):08X}",
        macros="\n".join(f"#define {name.upper()}_{macro} {value}" for macro, value in macros.items()),
        fields="".join(f"    float {field}[{size}];\n" for field, size in ops.memory.items()),
        constants=constants,
        statements=statements,
        control=control,
        control_test=test,
        name=name,
        upper=name.upper(),
        steps=len(probes),
        tolerance=literal(_TEST_TOLERANCE),
    ).encode()


def _refuse_unsuitable(policy: Policy) -> None:
    if policy.params.size > _MOST_PARAMETERS:
        raise InputError(
            f"the policy has {policy.params.size:,} parameters, and a C header holds at most {_MOST_PARAMETERS:,}. "
            "Use --format onnx."
        )
    space = policy.actions.space
    if "start" in space and np.abs(np.array(space["start"], float)).max() + policy.actions.outputs > _LARGEST_WHOLE:
        raise InputError(f"C's action is a float, which is exact only up to {_LARGEST_WHOLE:,}. Use --format onnx.")


def _identifier(stem: str) -> str:
    name = "_".join(re.findall("[A-Za-z0-9]+", stem))  # C and C++ reserve leading and doubled underscores.
    return name if name[:1].isalpha() else f"policy_{name}".rstrip("_")


def _as_comment(text: str) -> str:
    """On one line, with nothing that could end the comment, open another or form a trigraph."""
    printable = "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)
    return re.sub(r"\*(?=/)|/(?=\*)|\?(?=\?)", r"\g<0> ", printable)


def _normalized(ops: COperations, policy: Policy) -> Vector:
    mean, remainder = map(ops.constant, ("mean", "remainder"), in_two_parts(policy.obs_mean))
    gain, x = ops.constant("gain", 1 / policy.obs_std), ops.local(policy.network.inputs)
    value = f"((observation[i] - {mean.item('i')}) - {remainder.item('i')}) * {gain.item('i')}"
    if (clip := policy.normalizer.clip) is not None:
        value = f"fminf(fmaxf({value}, {literal(-clip)}), {literal(clip)})"
    ops.statements += [
        f"for (long i = 0; i < {x.size}; ++i) {{",
        "    if (isfinite(observation[i])) {",
        f"        {x.item('i')} = {value};",
        "    } else {",
        f"        {x.item('i')} = 0.0f;",
        "        ++state->bad_inputs;",
        "    }",
        "}",
    ]
    return x


def _description(policy: Policy, firmware: Firmware | None, name: str, memory: str) -> list[str]:
    space, smoothing = policy.actions.space, policy.actions.filter
    lines = [
        f"A control policy{f' for {policy.env}' * bool(policy.env)}, exported by ars-toolkit {__version__}.",
        f"Network: {policy.network}{f', action filter {smoothing:g}' * bool(smoothing)}.",
        memory,
        "",
        f"    {name}_state state;",
        f"    {name}_reset(&state);                     at the start of each episode",
        f"    {name}_act(&state, observation, action);  at each control step",
        "",
        "It needs the math library (-lm). The two arrays hold floats, in row-major order.",
        f"Observation: {spaces.label(policy.observations)}, not normalized, as gymnasium.spaces.flatten gives it.",
        f"Action: {spaces.label(space)}{', as whole numbers' * (np.dtype(space['dtype']).kind != 'f')}.",
    ]
    if firmware is not None:
        lines[5:7] = [
            f"    {name}_reset(&state);                                before it starts from the stance",
            f"    {name}_control(&state, &sensors, command, targets);  at each control step",
            "",
            f"Each servo's torque is {name}_kp * (target - position) - {name}_kd * velocity, within its limits.",
            "Forward, left and up are the base's {}, {} and {}.".format(*firmware.axes),
            f"The rest of this comment is about {name}_act, the network alone, which {name}_control calls.",
        ]
    if (io := policy.io) is not None:
        lines += ["", f"Control rate: {io['rate']:g} Hz, which is one call every {1000 / io['rate']:.4g} ms."]
        for label, texts in (("observation", io["inputs"]), ("action", io["outputs"])):
            lines += ["", *(f"{f'{label}[{index}]':<{len(label) + 6}} {text}" for index, text in enumerate(texts))]
        lines += ["", *io["legend"]] if "legend" in io else []
    return lines


def _test_episode(policy: Policy) -> tuple[Floats, Floats]:
    """Observations near the mean and their actions. Those near a tie are passed over, since rounding could tip it."""
    rng, shape = np.random.default_rng(0), (_TEST_STEPS, policy.network.inputs)
    spread = np.where(np.isfinite(policy.obs_std), policy.obs_std, 1.0)
    for draw in range(_TEST_DRAWS):
        probes = singles(policy.obs_mean + 0.5 * 0.8**draw * spread * rng.standard_normal(shape)).astype(float)
        answers = _actions(policy, probes)
        jolted = (replace(policy, params=policy.params * rng.normal(1, 1e-5, policy.params.size)) for _ in range(4))
        tolerance = _TEST_TOLERANCE / 2
        if all(np.allclose(_actions(other, probes), answers, tolerance, tolerance) for other in jolted):
            break
    return probes, answers


def _actions(policy: Policy, observations: Floats) -> Floats:
    forward, decode = forward_pass(policy, policy.params), policy.actions.decoder()
    actions = np.array([decode(forward(np.append(one, 1.0))) for one in observations], float)
    return actions.reshape(len(observations), math.prod(policy.actions.space["shape"]))
