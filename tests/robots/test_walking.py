"""The walking task: what it guesses from a file, what it refuses, and that it is learnt."""

import itertools
import re

import numpy as np
import pytest
from robot_files import ARM, BIPED, POGO, PUP, pup_with, trained_pup, urdf, written
from twin_parity import most, random_errors, traced_task

import ars
from ars.cli import main

mujoco = pytest.importorskip("mujoco")

STANCE = "0 0.6 -1.2 " * 4


def held(env, steps, seed=0):
    """The observation and `info` of each step in which the stance is held."""
    env.steer((0, 0, 0))
    env.reset(seed=seed)
    return [env.step((env.action_space.low + env.action_space.high) / 2)[::4] for _ in range(steps)]


@pytest.mark.parametrize(
    ("places", "gait"),
    [((0.15, -0.15), "l0b + l3b, then l1b + l2b"), ((0.15, 0, -0.15), "l0b + l3b + l4b, then l1b + l2b + l5b")],
    ids=["four legs", "six legs"],
)
@pytest.mark.parametrize("knee", ["-2.6 -0.3", "0 2.6"])
def test_a_bare_urdf_gets_all_that_it_lacks_and_stands(places, gait, knee):
    env = ars.Walking(written("r.urdf", urdf(places, "package://r/gone.dae", knee=knee)))
    assert env.notes["gait"].startswith(gait) and "torque up to 9" in env.notes["servos"]
    assert env.notes["stands"].startswith("yes") and "set free" in env.notes["base"]
    held(env, 30)
    assert env.state.touching(env.notes["feet"].split(" [")[0].split(", ")).all()
    assert 0.15 < env.state.base.position[2] < 0.27


def test_servos_suit_the_robots_mass():
    heavy = written("heavy.xml", re.sub(r'mass="([\d.]+)"', r'mass="\1e1"', PUP.read_text()).replace("-5 5", "-50 50"))
    light, heavy = ars.Walking(PUP), ars.Walking(heavy)
    assert heavy.mj_model.actuator_gainprm[:, 0] == pytest.approx(10 * light.mj_model.actuator_gainprm[:, 0])
    assert heavy.notes["stands"].startswith("yes")
    assert ars.Walking(PUP, kp=0.2).notes["stands"].startswith("NO")


def test_the_stance_comes_from_a_keyframe_or_an_argument():
    keyed = pup_with("</mujoco>", f'<keyframe><key name="home" qpos="0 0 1 1 0 0 0 {STANCE}"/></keyframe></mujoco>')
    for env in (
        ars.Walking(keyed),
        ars.Walking(PUP, pose="*hip=0.6,*knee=-1.2"),
        ars.Walking(PUP, pose=STANCE.strip().replace(" ", ",")),
    ):
        assert (env.action_space.low + env.action_space.high) / 2 == pytest.approx([0, 0.6, -1.2] * 4, abs=1e-6)
        env.reset(seed=0)
        assert env.state.base.position[2] == pytest.approx(0.24 * np.cos(0.6) + 0.015)


def test_a_file_tuned_for_mjx_keeps_its_servos_and_is_solved_to_convergence():
    joints = re.findall(r'joint name="(\w+)"', PUP.read_text())
    servos = "".join(f'<position joint="{joint}" kp="7" kv="0.1"/>' for joint in joints)
    options = '<option iterations="1" ls_iterations="5"><flag eulerdamp="disable"/></option>'
    env = ars.Walking(pup_with("</mujoco>", f"{options}<actuator>{servos}</actuator></mujoco>"))
    assert "the file's: kp 7, kd 0.1" in env.notes["servos"]
    assert env.mj_model.opt.iterations == 100 and "stops it at iteration 1" in env._report()["notes"]["solver"]


def test_the_policy_cannot_sense_where_it_is_or_how_fast_it_goes():
    env = ars.Walking(PUP)
    before, _ = env.reset(seed=0)
    qpos, qvel = env.initial_state(np.random.default_rng(0))
    qpos[:7], qvel[:3] = [3, 4, 5, np.cos(1), 0, 0, np.sin(1)], 1
    env.initial_state = lambda rng: (rng.random(12), (qpos, qvel))[1]
    assert env.reset(seed=0)[0] == pytest.approx(before)
    assert len(env.describe_io()["inputs"]) == len(before)


def test_commands_are_fixed_or_drawn_and_terms_are_weighted():
    env = ars.Walking(PUP, forward="0.2:0.4", sideways=0.1, turn=[-1, 1])
    commands = np.array([(env.reset(seed=seed), env.state.drawn["command"])[1] for seed in range(60)])
    assert [*commands.min(axis=0), *commands.max(axis=0)] == pytest.approx([0.2, 0.1, -1, 0.4, 0.1, 1], rel=0.1)
    usual, weighted = (held(ars.Walking(PUP, weights=weights), 3)[-1][1] for weights in ({}, "gait=2,effort=0"))
    assert usual["gait"] and usual["effort"] and "forward_speed" in usual
    assert weighted == usual | {"gait": 2 * usual["gait"], "effort": 0}


def test_the_command_changes_within_an_episode_and_is_at_times_to_stand():
    env, seen = ars.Walking(PUP, hold=0.1), []
    env.reset(seed=0)
    for _ in range(18):
        env.step(env._first_action)
        seen.append(tuple(env.state.drawn["command"]))
    lengths = [len(list(steps)) for _, steps in itertools.groupby(seen)]
    assert len(lengths) > 3 and set(lengths[1:-1]) == {5}
    rng = np.random.default_rng(0)
    assert np.mean([not env.draw(rng)["command"].any() for _ in range(2000)]) == pytest.approx(0.114, abs=0.02)


def test_it_starts_when_told_strides_faster_at_speed_and_stops_whatever_the_policy_does():
    env, rng = ars.Walking(PUP), np.random.default_rng(0)
    rates = [np.diff([walked(env, speed, steps)[0] for steps in (60, 61)])[0] % 1 / env.dt for speed in (0.1, 0.5)]
    assert rates == pytest.approx([3 * (1 + 0.22 * 0.1), 3 * (1 + 0.22 * 0.5)], rel=1e-3)
    env.steer((0, 0, 0))
    for _ in range(100):
        env.step(env._first_action + rng.normal(0, 0.05, 12))
    assert np.abs(env.state.joint_velocities).mean() < 0.05
    with pytest.raises(ars.InputError, match="three numbers"):
        env.steer(0.5)


def walked(env, speed, steps):
    env.steer((speed, 0, 0))
    env.reset(seed=0)
    for _ in range(steps):
        env.step(env._first_action)
    return env.state.drawn["stride"]


def test_half_a_stride_later_a_mirrored_robot_gets_mirrored_targets():
    env, rng = ars.Walking(PUP), np.random.default_rng(0)
    swapped, signs = [3, 4, 5, 0, 1, 2, 9, 10, 11, 6, 7, 8], np.array([-1, 1, 1] * 4)
    qpos, qvel = env.initial_state(rng)[0], rng.normal(size=18)
    qpos[3:7], action = np.array([1, 0.1, 0.2, 0.3]) / np.sqrt(1.14), env._first_action + rng.normal(0, 0.1, 12)
    image = (
        np.concatenate([qpos[:7] * [1, -1, 1, 1, -1, 1, -1], signs * qpos[7:][swapped]]),
        np.concatenate([qvel[:6] * [1, -1, 1, -1, 1, -1], signs * qvel[6:][swapped]]),
    )
    results = []
    for start, stride in ((qpos, qvel), [0.2, 1, 0.3, 0.1, 0.4, 0]), (image, [0.7, 1, 0.3, -0.1, -0.4, 0]):
        env.initial_state = lambda rng, start=start: start
        env.reset(seed=0)
        env.state._values.drawn["stride"] = np.array(stride)
        results.append((env.observe(env.state), env.control(env.state, action)))
    (seen, targets), (mirrored_seen, mirrored_targets) = results
    assert mirrored_seen == pytest.approx(seen) and mirrored_targets == pytest.approx(signs * targets[swapped])


@pytest.mark.parametrize("kind", ["slopes", "rough", "steps"])
def test_a_terrain_has_its_stated_size_and_the_robot_is_measured_from_it(kind):
    env = ars.Walking(PUP, terrain=kind, curriculum=False)
    model, data, hips = env.mj_model, env.mj_data, env._design.height
    assert not any(env.terminated(env.state) for seed in range(3) if held(env, 15, seed))
    points = np.column_stack([np.linspace(0, 8 * hips, 57), np.full(57, 4 * hips + 1e-6), np.ones(57)])
    rays = [
        1 - mujoco.mj_rayHfield(model, data, model.geom("ars_terrain").id, p, np.array([0, 0, -1.0])) for p in points
    ]
    assert env._design.ground.height(points, 1.0) == pytest.approx(rays, abs=1e-6)
    rises = np.abs(np.diff(rays))
    if kind == "slopes":
        assert np.degrees(np.arctan(rises / (hips / 7))) == pytest.approx(15, abs=0.01)
    elif kind == "steps":
        assert rises.max() == pytest.approx(hips / 6, rel=1e-3)
    else:
        assert np.ptp(model.hfield_data) * model.hfield_size[0, 2] == pytest.approx(hips / 6, rel=1e-3)


def test_a_biped_trains_on_a_light_model_that_stands_as_the_whole_does():
    whole, light = ars.Walking(BIPED), ars.Walking(BIPED)
    assert "bending the legs" in whole.notes["stance"] and "mirror image" in whole.notes["gait"]
    assert "2 joints are welded" in light._lighten() and light.describe_io() == whole.describe_io()
    assert light.mj_model.nv == whole.mj_model.nv - 2 and np.count_nonzero(light.mj_model.geom_contype) == 1 + 8
    for env in whole, light:
        held(env, 40)
    assert light.state.base.position == pytest.approx(whole.state.base.position, abs=3e-3)
    assert light.mj_data.subtree_com[1] == pytest.approx(whole.mj_data.subtree_com[1], abs=3e-3)
    assert light.mj_model.opt.timestep == whole.mj_model.opt.timestep and "stops" in whole.notes["told zero"]
    assert not type("Own", (ars.Walking,), {})(BIPED)._lighten()


def test_a_bipeds_joint_that_sways_under_its_load_is_not_welded():
    laden = BIPED.read_text().replace('0 0.015 -0.2" mass="0.25"', '0 0.015 -0.2" mass="3"')
    env = ars.Walking(written("laden.xml", laden))
    env._lighten()
    names = {env.mj_model.joint(joint).name for joint in range(env.mj_model.njnt)}
    assert "left_shoulder" in names and "right_shoulder" not in names


@pytest.mark.parametrize("damping", [{}, {"kd": 1.8}], ids=["guessed", "given"])
def test_a_light_joint_does_not_chatter_after_it_meets_its_torque_limit(damping):
    env = ars.Walking(BIPED, armature=2e-3, torque=4, **damping)
    env.reset(seed=0)
    model, data = env.mj_model, env.mj_data
    model.opt.gravity[:], data.qpos[2], data.ctrl = 0, 2, env._design.places.held
    data.joint("left_ankle_roll").qvel = 5
    for _ in range(20):  # Damping slows the joint. It does not throw it back.
        mujoco.mj_step(model, data)
        assert data.joint("left_ankle_roll").qvel > -2


def test_a_soft_bipeds_reference_bears_its_weight():
    env = ars.Walking(BIPED, kp=15)
    model, design = env.mj_model, env._design
    env.reset(seed=0)
    data, dofs = mujoco.MjData(model), design.places.dofs
    data.qpos = design.places.qpos
    mujoco.mj_forward(model, data)
    from_floor = np.zeros(model.nv)
    for leg in design.legs:
        mujoco.mj_applyFT(model, data, [0, 0, design.mass * 9.81 / 2], [0, 0, 0], leg.foot(data), leg.body, from_floor)
    assert 15 * design.gait.bearing == pytest.approx(-from_floor[dofs], abs=0.01) and abs(from_floor[dofs]).max() > 1
    assert not np.any(ars.Walking(BIPED)._design.gait.bearing)


def test_friction_payload_pushes_and_noise_are_in_the_units_that_they_claim():
    env = ars.Walking(pup_with('<geom type="capsule"', '<geom friction="1.6" type="capsule"'), friction=0.4, payload=1)
    held(env, 5)
    assert set(env.mj_data.contact.friction[:, 0].round(6)) == {0.4} and env.mj_model.body_mass.sum() == pytest.approx(
        4
    )
    steps = held(ars.Walking(PUP, friction=0.001, push=0.5), 140)
    assert np.hypot(steps[-1][1]["forward_speed"], steps[-1][1]["sideways_speed"]) == pytest.approx(0.5, abs=0.04)
    quiet, noisy = (np.array([seen for seen, _ in held(ars.Walking(PUP, noise=noise), 50)]) for noise in (0, 1))
    assert np.abs(noisy - quiet)[:, :2].max() == pytest.approx(0.05, rel=0.1)
    assert np.array_equal(noisy[:, -12:], quiet[:, -12:]), "the clock has no noise"


def test_the_twin_steps_as_stock_mujoco_on_terrain_with_changing_commands():
    env = ars.Walking(written("r.urdf", urdf()), terrain="mixed", hold=0.2, friction="0.4:1", push=0.3, noise=1)
    task = traced_task(env, "double")
    errors = random_errors(task, env)
    assert errors.first_observation.max() < 1e-9 and not errors.ending.any()
    assert most(errors.observation) < 1e-5 and most(errors.reward) < 1e-5


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (ARM, "its base is tied to the world by shoulder"),
        (ARM.replace('<joint name="shoulder" axis="0 1 0"/>', ""), "no pair of limbs"),
        (POGO, "no pair of limbs"),
    ],
    ids=["arm", "bolted arm", "one leg"],
)
def test_a_file_that_is_no_legged_robot_is_pointed_to_ars_robot(text, reason, capsys):
    assert main(["train", str(written("thing.xml", text)), "--workers", "0"]) == 2
    error = capsys.readouterr().err
    assert reason in error and "derive a class from ars.Robot" in error


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"foward": 1}, "Did you mean .*forward"),
        ({"forward": "fast"}, "LOW:HIGH"),
        ({"weights": "gate=2"}, "no term of the reward"),
        ({"feet": "front_left_paw,tail"}, "no body, geom or site"),
        ({"pose": "sit"}, "which the model lacks"),
        ({"pose": "*knee=-90"}, "Angles are in radians"),
        ({"pose": "1,2"}, "one for each of these 12"),
        ({"friction": 0}, "must be above 0"),
        ({"delay": 0.5}, "at most 20 control steps"),
        ({"terrain": "stairs"}, "terrain must be one of"),
        ({"hold": 0}, "must be above 0"),
        ({"terrain": "rough", "task_version": 1}, "Train a new policy"),
    ],
    ids=str,
)
def test_a_bad_argument_is_named(arguments, message):
    with pytest.raises(ars.InputError, match=message):
        ars.Walking(PUP, **arguments)


def test_both_signs_of_a_direction_meet_the_same_draw():
    """So with next to no noise, the two returns are equal while those of other directions are not."""
    scores = []

    def note(returns):
        scores.append(returns[0])
        return returns[0]

    settings = {"iterations": 1, "noise": 1e-12, "episode_length": 10, "eval_episodes": 1, "workers": 0, "seed": 0}
    ars.train(written("r.urdf", urdf()), env_kwargs={"randomize": True}, aggregate=note, **settings)
    plus, minus = np.reshape(scores, (-1, 2)).T
    assert plus == pytest.approx(minus, abs=1e-3) and plus.std() > 1


def test_pup_is_checked_and_learns_to_walk_in_stock_mujoco(capsys):
    assert main(["check", str(PUP), "--env-arg", "forward=0.5", "--episode-length", "20"]) == 0
    report = capsys.readouterr().out
    assert re.search(r"Fit to train on: ars train .*  # About [\d,]+ (s|minutes), on \d+ worker", report)
    assert "engine        twin" in report and "forward 0.5 m/s" in report
    assert re.search(r"stands +yes", report) and re.search(r"feet +front_left_shin.*\[feet=", report)

    command = {"forward": 0.5, "sideways": 0, "turn": 0}
    run = trained_pup()
    closing = run.history[-1]
    assert closing["eval_return"] == pytest.approx(closing["twin_return"], rel=0.05)
    env = ars.Walking(PUP, **command)
    observation, speeds = env.reset(seed=100)[0], []
    for _ in range(200):
        observation, _, fell, _, info = env.step(run.policy.act(observation))
        speeds.append(info["forward_speed"])
        assert not fell
    assert np.mean(speeds) == pytest.approx(0.5, abs=0.15)
