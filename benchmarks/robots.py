"""A legged robot's file under the default settings, judged in stock MuJoCo.

    python -m benchmarks.robots go1.xml                  # every section
    python -m benchmarks.robots go1.xml speed commands   # or some; the others are standing, header, terrain and
                                                         # randomization

The policies are trained by `ars train` into --runs, and are taken from there if they exist. Episodes last 10 s, and
their seeds start at 1,000. `header` needs a C compiler. Any other flag goes to `ars train`.
"""

from __future__ import annotations

import argparse
import ctypes
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import mujoco
import numpy as np

import ars
from ars.tasks.robot.scene import keep_floor_contacts_only

FIRST_SEED, SECONDS = 1000, 10.0
AXES = ("forward", "sideways", "turn")
OTHER_COMMANDS = [(-0.5, 0, 0), (0, 0.375, 0), (0, -0.375, 0), (0, 0, 1), (0, 0, -1)]  # As shares of --forward.
DRIVER = """
#include "walk.h"
static walk_state state;
void reset(void) { walk_reset(&state); }
int control(const walk_sensors *sensors, const float *command, float *targets) {
    return walk_control(&state, sensors, command, targets);
}
int joints(void) { return WALK_JOINTS; }
const char *name(int joint) { return walk_joint_names[joint]; }
const float *table(int n) { return n == 0 ? walk_stance : n == 1 ? walk_kp : n == 2 ? walk_kd : walk_torque_max; }
int self_test(void) { return walk_self_test(); }
"""


class Benchmark:
    def __init__(self, file: Path, runs: Path, seed: int, episodes: int, forward: float, flags: list[str]) -> None:
        self.flags = flags
        self.file, self.runs, self.seed, self.episodes, self.forward = file, runs, seed, episodes, forward

    def speed(self) -> None:
        """Each side has one core, and is timed in CPU time. mj_step replays an episode of the trained policy."""
        policy, env = self.policy(), self.env()
        controls = [env.mj_data.ctrl.copy() for _ in steps(env, policy, FIRST_SEED)]
        samples = []
        with (
            tempfile.TemporaryDirectory() as logdir,
            ars.Trainer(self.file, workers=0, seed=self.seed, quiet=True, logdir=logdir) as trainer,
        ):
            rows, light = iter(trainer.run()), ars.Walking(self.file)
            keep_floor_contacts_only(light.mj_model)
            next(rows)  # Compiling.
            for _ in range(5):
                training, bare = training_speed(rows), bare_speed(env, controls)
                samples.append((training, bare, bare_speed(light, controls)))
        trained, *baselines = np.array(samples).T
        print(f"Whole training: {np.median(trained):,.0f} control steps/s, each of {env.frame_skip} physics steps")
        for name, baseline in zip(("every contact", "floor contacts only"), baselines, strict=True):
            ratios = trained / baseline
            spread = f"{ratios.min():.1f} to {ratios.max():.1f}"
            print(f"Bare mj_step, {name}: {np.median(baseline):,.0f}; ratio {np.median(ratios):.1f} ({spread})")

    def commands(self) -> None:
        """The forward command gets every episode, and each other a tenth."""
        policy = self.policy()
        print("| Told: forward, sideways, turn | Did | Forward, by episode | Falls |\n|---|---|---|---|")
        env = self.env()
        for shares in [(1, 0, 0), *OTHER_COMMANDS]:
            command = dict(zip(AXES, self.forward * np.array(shares), strict=True))
            count = self.episodes if shares[0] == 1 else max(1, self.episodes // 10)
            env.steer(list(command.values()))
            speeds, falls = walked(env, policy, count)
            told, did = (", ".join(f"{x:.2f}" for x in row) for row in (command.values(), speeds.mean(axis=0)))
            print(f"| {told} | {did} | {speeds[:, 0].min():.2f} to {speeds[:, 0].max():.2f} | {falls} of {count} |")

    def randomization(self) -> None:
        policies, mass = [self.policy(), self.policy(randomize=True)], self.env().mj_model.body_mass.sum()
        payload = round(float(mass) / 5, 2)
        print("| Condition | Trained without | Trained with |\n|---|---|---|")
        for condition in (
            {"friction": 0.4},
            {"friction": 1.2},
            {"friction": 0.4, "payload": payload},
            {"friction": 1.2, "payload": payload},
            {"randomize": True},
        ):
            results = (walked(self.env(**condition), policy, self.episodes) for policy in policies)
            cells = (f"{speeds[:, 0].mean():.2f} m/s, {falls} of {self.episodes} fall" for speeds, falls in results)
            print(f"| {condition} | {' | '.join(cells)} |", flush=True)

    def standing(self) -> None:
        """It walks for 4 s, and is then told zero."""
        policy, env, speeds, falls, count = self.policy(), self.env(), [], 0, max(1, self.episodes // 4)
        for seed in range(FIRST_SEED, FIRST_SEED + count):
            env.steer(None)
            for step, (fell, _) in enumerate(steps(env, policy, seed)):
                falls += fell
                if step == round(4 / env.dt):
                    env.steer((0, 0, 0))
                if step * env.dt >= 6:
                    speeds.append(np.abs(env.state.joint_velocities).mean())
        print(f"Mean joint speed from 2 s after it is told zero: {np.mean(speeds):.3f} rad/s; {falls} of {count} fall")

    def terrain(self) -> None:
        """At its full roughness everywhere."""
        policies = [self.policy(), self.policy(terrain="mixed")]
        print("| Terrain | Trained on the flat | Trained on mixed terrain |\n|---|---|---|")
        for kind in "flat", "slopes", "rough", "steps":
            results = (walked(self.env(terrain=kind, curriculum=False), policy, self.episodes) for policy in policies)
            cells = (f"{speeds[:, 0].mean():.2f} m/s, {falls} of {self.episodes} fall" for speeds, falls in results)
            print(f"| {kind} | {' | '.join(cells)} |", flush=True)

    def header(self) -> None:
        """Only the exported C is between the simulator's sensors and its servos."""
        env = self.env()
        with tempfile.TemporaryDirectory() as folder:
            header = Header(self.policy(), Path(folder))
        print(f"Self-test: {header.library.self_test()} wrong")
        simulators = {"MuJoCo": in_mujoco} | ({"PyBullet": in_bullet} if self.file.suffix == ".urdf" else {})
        for name, simulate in simulators.items():
            distance, fell = simulate(header, env, self.forward)
            print(f"{name}: {distance / SECONDS:.2f} m/s, {'and it fell' if fell else 'with no fall'}")

    def env(self, **arguments: Any) -> ars.Walking:
        straight: dict[str, Any] = {"forward": self.forward, "sideways": 0, "turn": 0}
        return ars.Walking(self.file, **straight | arguments)

    def policy(self, **arguments: Any) -> ars.Policy:
        pairs = [f"{name}={value}" for name, value in arguments.items()]
        run = self.runs / "-".join([self.file.stem, *pairs, str(self.seed)])
        if not run.exists():
            words = ["train", self.file, "--seed", self.seed, "--logdir", run, "--quiet", *self.flags]
            words += [word for pair in pairs for word in ("--env-arg", pair)]
            started, before = time.perf_counter(), sum(os.times()[2:4])
            subprocess.run([sys.executable, "-m", "ars", *map(str, words)], check=True)
            seconds, cpu = time.perf_counter() - started, sum(os.times()[2:4]) - before
            print(f"Trained {run} in {seconds:.0f} s, with {cpu:.0f} s of CPU", flush=True)
        return ars.load(run)


class Header:
    """The exported C."""

    def __init__(self, policy: ars.Policy, folder: Path) -> None:
        ars.export(policy, folder / "walk.h")
        (folder / "walk.c").write_text(DRIVER)
        flags = ["-std=c99", "-Wall", "-Wextra", "-Werror", "-O2", "-shared", "-fPIC"]
        subprocess.run(["cc", *flags, "walk.c", "-o", "walk.so", "-lm"], cwd=folder, check=True)
        self.library = library = ctypes.CDLL(str(folder / "walk.so"))
        library.name.restype, library.table.restype = ctypes.c_char_p, ctypes.POINTER(ctypes.c_float)
        self.names = [library.name(joint).decode() for joint in range(library.joints())]
        self.stance, self.kp, self.kd, self.most = (np.array(library.table(n)[: len(self.names)]) for n in range(4))

    def control(self, rotation: Any, spin: Any, positions: Any, velocities: Any, forward: float) -> tuple[Any, int]:
        """`rotation` has the columns forward, left and up, and `spin` is in the world's axes."""
        sensors = np.concatenate([-rotation[2], spin @ rotation, positions, velocities]).astype(np.float32)
        targets, command = np.zeros(len(self.names), np.float32), np.array([forward, 0, 0], np.float32)
        return targets, self.library.control(sensors.ctypes, command.ctypes, targets.ctypes)


def in_mujoco(header: Header, env: ars.Walking, forward: float) -> tuple[float, bool]:
    env.reset(seed=FIRST_SEED)
    header.library.reset()
    model, data, base = env.mj_model, env.mj_data, env.mj_model.body_rootid[env.mj_model.jnt_bodyid[0]]
    level, joints = data.xmat[base].reshape(3, 3).copy(), [data.joint(name) for name in header.names]
    for _ in range(round(SECONDS / env.dt)):
        mujoco.mj_forward(model, data)
        positions, velocities = np.array([(joint.qpos[0], joint.qvel[0]) for joint in joints]).T
        rotation = data.xmat[base].reshape(3, 3) @ level.T
        data.ctrl, fell = header.control(rotation, data.cvel[base, :3], positions, velocities, forward)
        if fell:
            break
        mujoco.mj_step(model, data, env.frame_skip)
    return float(np.hypot(*data.xpos[base, :2])), bool(fell)


def in_bullet(header: Header, env: ars.Walking, forward: float) -> tuple[float, bool]:
    """With the URDF as it is, and the header's servos as torques at 1 kHz. The file must have x forward and z up."""
    import pybullet
    from pybullet_utils.bullet_client import BulletClient

    header.library.reset()
    world = BulletClient(pybullet.DIRECT)
    world.setGravity(0, 0, -9.81)
    world.setTimeStep(1e-3)
    world.createMultiBody(0, world.createCollisionShape(pybullet.GEOM_PLANE))
    env.reset(seed=FIRST_SEED)
    robot = world.loadURDF(str(env.model), env.state.base.position, flags=pybullet.URDF_USE_INERTIA_FROM_FILE)
    numbers = {world.getJointInfo(robot, joint)[1].decode(): joint for joint in range(world.getNumJoints(robot))}
    joints = [numbers[name] for name in header.names]
    world.setJointMotorControlArray(robot, joints, pybullet.VELOCITY_CONTROL, forces=[0] * len(joints))
    for joint, angle in zip(joints, header.stance, strict=True):
        world.resetJointState(robot, joint, angle)
    for tick in range(round(SECONDS * 1000)):
        positions, velocities = np.array([state[:2] for state in world.getJointStates(robot, joints)]).T
        if tick % round(env.dt * 1000) == 0:
            place, quaternion = world.getBasePositionAndOrientation(robot)
            rotation = np.reshape(world.getMatrixFromQuaternion(quaternion), (3, 3))
            targets, fell = header.control(rotation, world.getBaseVelocity(robot)[1], positions, velocities, forward)
            if fell:
                break
        torques = np.clip(header.kp * (targets - positions) - header.kd * velocities, -header.most, header.most)
        world.setJointMotorControlArray(robot, joints, pybullet.TORQUE_CONTROL, forces=torques)
        world.stepSimulation()
    world.disconnect()
    return float(np.hypot(*place[:2])), bool(fell)


def steps(env: ars.Walking, policy: ars.Policy, seed: int) -> Iterator[tuple[bool, dict[str, Any]]]:
    observation, fell, over = env.reset(seed=seed)[0], False, False
    policy.reset()
    while not (fell or over):
        observation, _, fell, over, info = env.step(policy.act(observation))
        yield fell, info


def walked(env: ars.Walking, policy: ars.Policy, count: int) -> tuple[Any, int]:
    """Each episode's mean speeds, the start from rest included, and how many ended in a fall."""
    speeds, falls = [], 0
    for seed in range(FIRST_SEED, FIRST_SEED + count):
        episode = list(steps(env, policy, seed))
        speeds.append([statistics.fmean(info[f"{axis}_speed"] for _, info in episode) for axis in AXES])
        falls += episode[-1][0]
    return np.array(speeds), falls


def training_speed(rows: Iterator[Any]) -> float:
    first, started = next(rows), time.process_time()
    last = [next(rows) for _ in range(20)][-1]
    return (last["timesteps"] - first["timesteps"]) / (time.process_time() - started)


def bare_speed(env: ars.Walking, controls: list[Any]) -> float:
    model, data, seconds = env.mj_model, env.mj_data, 0.0
    for _ in range(5):
        env.reset(seed=FIRST_SEED)
        started = time.process_time()
        for control in controls:
            data.ctrl = control
            mujoco.mj_step(model, data, env.frame_skip)
        seconds += time.process_time() - started
    return 5 * len(controls) / seconds


def main() -> None:
    sections = ["speed", "commands", "standing", "header", "terrain", "randomization"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("file", type=Path, help="An MJCF or URDF file.")
    parser.add_argument("sections", nargs="*", default=sections)
    parser.add_argument("--runs", type=Path, default=Path("runs/robots"))
    parser.add_argument("--seed", type=int, default=0, help="For training.")
    parser.add_argument("--episodes", type=int, default=20)
    parser.add_argument("--forward", type=float, default=0.8, help="The command, in m/s.")
    options, flags = parser.parse_known_args()
    if not options.file.is_file():
        parser.error(f"there is no file {options.file}.")
    if unknown := set(options.sections) - set(sections):
        parser.error(f"there is no section {unknown.pop()}. Choose from {', '.join(sections)}.")
    benchmark = Benchmark(options.file, options.runs, options.seed, options.episodes, options.forward, flags)
    for section in options.sections:
        print(f"\n## {section}\n", flush=True)
        getattr(benchmark, section)()


if __name__ == "__main__":
    main()
