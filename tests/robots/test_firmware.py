"""A walking policy's exports, from raw sensors to servo targets, against the task itself."""

import json
import re
import runpy
import shutil
import subprocess
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from robot_files import BIPED, PUP, pup_with, trained_pup
from twin_parity import random_policy

import ars
from ars.policy.signals import described_io

mujoco = pytest.importorskip("mujoco")
needs_c = pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")

STRICT = ["-std=c99", "-Wall", "-Wextra", "-Werror", "-pedantic", "-Wshadow", "-Wdouble-promotion", "-Wconversion"]
# It has the robot's file, MuJoCo and the header. Joints are found by name, and the servos are its own.
PROGRAM = """
#include <stdio.h>
#include <mujoco/mujoco.h>
#include "pup.h"

int main(void) {
    mjModel *m = mj_loadModel("pup.mjb", NULL);
    mjData *d = mj_makeData(m);
    const float command[3] = {0.5f, 0, 0}, halt[3] = {0, 0, 0};
    int joints[PUP_JOINTS], faults = 0;
    float targets[PUP_JOINTS];
    pup_sensors sensors;
    pup_state state;
    m->opt.disableflags |= mjDSBL_ACTUATION;
    m->opt.timestep = 0.001;
    d->qpos[2] = 0.19;
    for (int i = 0; i < PUP_JOINTS; ++i) {
        joints[i] = mj_name2id(m, mjOBJ_JOINT, pup_joint_names[i]);
        d->qpos[m->jnt_qposadr[joints[i]]] = pup_stance[i];
    }
    pup_reset(&state);
    for (int tick = 0; tick < 6000; ++tick) {
        mj_kinematics(m, d);
        for (int i = 0; i < 3; ++i) sensors.gravity[i] = -d->xmat[9 + 6 + i], sensors.gyro[i] = d->qvel[3 + i];
        for (int i = 0; i < PUP_JOINTS; ++i) {
            sensors.positions[i] = d->qpos[m->jnt_qposadr[joints[i]]];
            sensors.velocities[i] = d->qvel[m->jnt_dofadr[joints[i]]];
        }
        if (tick % (int)(1000 / PUP_HZ) == 0)
            faults += pup_control(&state, &sensors, tick < 4000 ? command : halt, targets);
        for (int i = 0; i < PUP_JOINTS; ++i) {
            const float torque = pup_kp[i] * (targets[i] - sensors.positions[i]) - pup_kd[i] * sensors.velocities[i];
            d->qfrc_applied[m->jnt_dofadr[joints[i]]] = fminf(fmaxf(torque, pup_torque_min[i]), pup_torque_max[i]);
        }
        mj_step(m, d);
    }
    printf("%d %d %g %g ", pup_self_test(), faults, d->qpos[0], mju_norm(d->qvel, m->nv));
    sensors.gyro[1] = NAN;
    printf("%d ", pup_control(&state, &sensors, command, targets) && !memcmp(targets, pup_stance, sizeof targets));
    sensors.gyro[1] = sensors.gravity[2] = 0, sensors.gravity[1] = 1;
    printf("%d", pup_control(&state, &sensors, command, targets));
    return 0;
}
"""


class Own(ars.Walking):
    """It adds to both sides, with a branch, a table, an IMU's site, the last action and the time."""

    def observe(self, state):
        level = (
            np.array([0.1, 0.4, 0.2])[int(state.time * 7.3) % 3] if state.base.gravity[0] > 0 else np.exp(-state.time)
        )
        imu = state.site("nose").local_angular_velocity + self.random.normal(0, 0, 3)
        return np.concatenate([super().observe(state), np.tanh(imu), state.last_action[:2], [level]])

    def control(self, state, action):
        return 0.9 * super().control(state, action) + 0.1 * state.joint_positions


def policy_for(env):
    policy = random_policy(env, 0.02)
    return replace(policy, io=described_io(env, policy.observations, policy.actions.space))


def c_self_test(header):
    Path("main.c").write_text(f'#include "{header}"\nint main(void) {{ return pup_self_test() != 0; }}\n')
    subprocess.run(["cc", *STRICT, "main.c", "-lm"], check=True)
    return subprocess.run(["./a.out"]).returncode


@needs_c
def test_a_c_program_with_only_the_header_walks_and_stops_the_robot_in_stock_mujoco():
    env, home = ars.Walking(PUP), Path(mujoco.__file__).parent
    if not (libraries := [*home.glob("libmujoco*"), *home.parent.glob("mujoco*/**/libmujoco.*")]):
        pytest.skip("this MuJoCo has no C library")
    include = next(home.parent.glob("mujoco*/**/include/mujoco/mujoco.h")).parent.parent
    ars.export(trained_pup().policy, "pup.h")
    mujoco.mj_saveModel(env.mj_model, "pup.mjb")
    Path("main.c").write_text(PROGRAM)
    subprocess.run(
        ["cc", "main.c", f"-I{include}", libraries[0], f"-Wl,-rpath,{libraries[0].parent}", "-lm"], check=True
    )
    wrong, faults, distance, motion, not_finite, fallen = map(float, subprocess.check_output(["./a.out"]).split())
    assert (wrong, faults, not_finite, fallen) == (0, 0, 1, 1) and distance > 0.6 and motion < 0.2


@pytest.mark.parametrize(
    "make",
    [
        lambda: ars.Walking(BIPED),
        lambda: ars.Walking(PUP, task_version=1),
        lambda: Own(pup_with('"front_left_roll"', '"a&quot;??/*\\é"')),
    ],
    ids=["held joints", "version 1", "subclass"],
)
def test_the_python_file_gives_the_tasks_targets_and_the_header_passes_its_self_test(make):
    policy = policy_for(env := make())
    policy.save("walk.npy")
    exported, commands = (
        runpy.run_path(str(ars.export("walk.npy", "walk.py"))),
        [(0.1, 0.05, 0.2)] * 20 + [(0, 0, 0)] * 25,
    )
    assert exported["ROBOT"]["joints"] == [env.mj_model.actuator(servo).name for servo in range(env.mj_model.nu)]
    env.steer(commands[0])
    observation = env.reset(seed=0)[0]
    for command, following in pairwise(commands):
        base, joints = env.state.base, (env.state.joint_positions, env.state.joint_velocities)
        targets, fault = exported["control"](base.gravity, base.local_angular_velocity, *joints, command)
        env.steer(following)
        observation = env.step(policy.act(observation))[0]
        assert not fault and targets == pytest.approx(env.mj_data.ctrl, abs=1e-6)
    if shutil.which("cc"):
        header = ars.export("walk.npy", "pup.h")
        assert c_self_test(header) == 0
        header.write_text(header.read_text().replace("targets[1] = ", "targets[1] = 0.01f + "))
        assert c_self_test(header) == 1


def test_the_legend_says_exactly_how_the_targets_follow_from_the_outputs(capsys):
    env = ars.Walking(PUP)
    ars.export(policy_for(env), "walk.csv")
    formulas = re.findall(r"Target of .*: (.*)", capsys.readouterr().err)
    env.steer((0.3, 0.1, 0.5))
    env.reset(seed=0)
    for _ in range(16):
        (phase, vigor, forward, sideways, turn, _), rng = env.state.drawn["stride"], np.random.default_rng(0)
        output, rate = env._first_action + rng.normal(0, 0.05, 12), 3 * (1 + 0.22 * np.hypot(forward, sideways))
        names = {"sine": vigor * np.sin(2 * np.pi * phase), "sweep": -vigor * np.cos(2 * np.pi * phase) / (4 * rate)}
        names |= {"side": 1 if phase < 0.5 else -1, "vigor": vigor, "output": output}
        names |= {"forward": forward, "sideways": sideways, "turn": turn}
        env.step(output)
        python = (re.sub(r"output (\d+)", r"output[\1]", line).replace("is 1,", "== 1") for line in formulas)
        assert [eval(line, names) for line in python] == pytest.approx(env.mj_data.ctrl)


@pytest.mark.parametrize(
    ("sense", "reason"),
    [
        (lambda state: state.base.velocity, "reads a body's velocity"),
        (lambda state: state.base.rotation[0], "`observe` depends on more than the sensors"),
    ],
    ids=["speed", "heading"],
)
def test_a_subclass_that_senses_what_no_robot_can_gets_only_the_network(sense, reason, capsys):
    class Knowing(ars.Walking):
        def observe(self, state):
            return np.concatenate([super().observe(state), sense(state)])

    assert "pup_control" not in ars.export(policy_for(Knowing(PUP)), "pup.h").read_text()
    assert reason in capsys.readouterr().err


def test_a_policy_file_cannot_put_code_in_an_export():
    policy = policy_for(ars.Walking(PUP))
    whole = json.loads(policy.io["firmware"])
    for damage in {"operations": "system 0"}, {"operations": "add 0 99999"}, {"constants": ["exit(1)"]}, {"fault": "x"}:
        with pytest.raises(ars.InputError, match="record of its robot is damaged"):
            ars.export(replace(policy, io=policy.io | {"firmware": json.dumps(whole | damage)}), "pup.h")
