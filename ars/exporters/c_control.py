"""The part of a walking policy's C header that goes from raw sensors to servo targets."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from ars.common.arrays import Floats
from ars.exporters.c_operations import COperations, literal
from ars.exporters.control_code import C, control_code
from ars.exporters.singles import singles
from ars.policy.core import Policy
from ars.policy.firmware import Firmware

_TEST_STEPS, _TEST_STOP, _TEST_DRAWS = 32, 22, 20

_CONTROL = """
typedef struct {{
    float gravity[3]; /* A unit vector along forward, left and up: (0, 0, -1) when level. */
    float gyro[3];    /* rad/s, about those axes. */
    float positions[{upper}_JOINTS], velocities[{upper}_JOINTS];
}} {name}_sensors;

static const char *const {name}_joint_names[{upper}_JOINTS] = {{
{names}
}};

/* One tick, from raw sensors to a target for each servo. `command` is forward, sideways and turn, in m/s and rad/s.
 * The result is nonzero if the robot has fallen or a number is not finite. The targets are then the stance. */
static inline int {name}_control(
    {name}_state *state, const {name}_sensors *sensors, const float command[3], float targets[{upper}_JOINTS])
{{
    const float *memory = state->has_gait[0] > 0.0f ? state->gait : {name}_first_gait;
    float observation[{upper}_INPUTS], action[{upper}_OUTPUTS], gait[{memory}];
    int sound = 1;
    for (int i = 0; i < 3; ++i) {{
        sound &= isfinite(sensors->gravity[i]) && isfinite(sensors->gyro[i]) && isfinite(command[i]);
    }}
    for (int i = 0; i < {upper}_JOINTS; ++i) {{
        sound &= isfinite(sensors->positions[i]) && isfinite(sensors->velocities[i]);
    }}
{observing}
    for (int i = 0; i < {upper}_INPUTS; ++i) sound &= isfinite(observation[i]) != 0;
    if (sound && {fault} == 0.0f) {{
        {name}_act(state, observation, action);
{controlling}
        memcpy(state->gait, gait, sizeof gait);
        state->has_gait[0] = 1.0f;
        for (int i = 0; i < {upper}_JOINTS; ++i) sound &= isfinite(targets[i]) != 0;
        if (sound) return 0;
    }}
    memcpy(targets, {name}_stance, sizeof {name}_stance);
    return 1;
}}
"""

_TEST = """\
    {name}_reset(&state);
    for (long step = 0; step < {steps}; ++step) {{
        const float *probe = {name}_sensor_probes + step * (9 + 2 * {upper}_JOINTS);
        {name}_sensors sensors;
        float targets[{upper}_JOINTS];
        memcpy(sensors.gravity, probe, sizeof sensors.gravity);
        memcpy(sensors.gyro, probe + 3, sizeof sensors.gyro);
        memcpy(sensors.positions, probe + 6, sizeof sensors.positions);
        memcpy(sensors.velocities, probe + 6 + {upper}_JOINTS, sizeof sensors.velocities);
        wrong += {name}_control(&state, &sensors, probe + 6 + 2 * {upper}_JOINTS, targets);
        for (long i = 0; i < {upper}_JOINTS; ++i) {{
            const float expected = {name}_target_answers[step * {upper}_JOINTS + i];
            wrong += !(fabsf(targets[i] - expected) <= {tolerance} * (1.0f + fabsf(expected)));
        }}
    }}
"""


def add_tables(ops: COperations, firmware: Firmware) -> None:
    least, most = np.transpose(firmware.torques)
    tables = {"stance": firmware.stance, "kp": firmware.kp, "kd": firmware.kd, "torque_min": least, "torque_max": most}
    for table, values in (tables | {"first_gait": firmware.first_memory}).items():
        ops.constant(table, values)
    ops.memory |= {"has_gait": 1, "gait": len(firmware.first_memory)}


def control_function(firmware: Firmware, name: str) -> str:
    sensors = {part: f"sensors->{part}" for part in ("gravity", "gyro", "positions", "velocities")}
    code = control_code(firmware, C, sensors, _constant)

    def statements(assignments: list[str], indent: int, **results: list[int]) -> str:
        lines = [f"const float {assignment};" for assignment in assignments]
        for array, values in results.items():
            lines += [f"{array}[{item}] = {code.names[value]};" for item, value in enumerate(values)]
        return "\n".join(" " * indent + line for line in lines)

    return _CONTROL.format(
        name=name,
        upper=name.upper(),
        names=",\n".join(f"    {_string(joint)}" for joint in firmware.joints),
        memory=len(firmware.first_memory),
        observing=statements(code.observing, 4, observation=firmware.observation),
        fault=code.names[firmware.fault],
        controlling=statements(code.controlling, 8, targets=firmware.targets, gait=firmware.next_memory),
    )


def control_test(ops: COperations, policy: Policy, firmware: Firmware, name: str, tolerance: float) -> str:
    """The robot starts, walks and stops. Readings near a tie are passed over, since rounding could tip it."""
    rng, joints = np.random.default_rng(0), len(firmware.joints)
    level = np.concatenate([[0, 0, -1, 0, 0, 0], firmware.stance, np.zeros(joints), [0.2, 0.05, 0.2]])
    for _ in range(_TEST_DRAWS):
        probes = level + 0.05 * rng.standard_normal((_TEST_STEPS, len(level)))
        probes[_TEST_STOP:, -3:] = 0
        answers = _targets(policy, firmware, probes := singles(probes).astype(float))
        jolted = (_targets(policy, firmware, probes * rng.normal(1, 1e-5, probes.shape)) for _ in range(2))
        if all(np.allclose(other, answers, tolerance / 2, tolerance / 2) for other in jolted):
            break
    ops.constant("sensor_probes", probes)
    ops.constant("target_answers", answers)
    return _TEST.format(name=name, upper=name.upper(), steps=_TEST_STEPS, tolerance=literal(tolerance))


def _targets(policy: Policy, firmware: Firmware, probes: Floats) -> Floats:
    policy, memory, targets = replace(policy), np.array(firmware.first_memory), []
    for probe in probes:
        observation = firmware.values(probe, memory, np.zeros(firmware.actions))[firmware.observation]
        values = firmware.values(probe, memory, np.ravel(policy.act(observation.reshape(policy.observations["shape"]))))
        memory = values[firmware.next_memory]
        targets.append(values[firmware.targets])
    return np.array(targets)


def _constant(value: float) -> str:
    return "NAN" if math.isnan(value) else "INFINITY" if math.isinf(value) else literal(value)


def _string(text: str) -> str:
    """Any byte that could end the string or form a trigraph is written in octal."""
    plain = (
        chr(byte) if 32 <= byte < 127 and chr(byte) not in '"\\?' else f"\\{byte:03o}"
        for byte in text.encode(errors="replace")
    )
    return f'"{"".join(plain)}"'
