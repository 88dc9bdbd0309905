"""`ars.Robot`: its state against MuJoCo's own sensors, its twin against stock MuJoCo, and its files."""

import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from robot_files import ARM, POGO, TETRAHEDRON, urdf, written
from twin_parity import most, random_errors, random_policy, stock_return, traced_task, twin_episodes

import ars
from ars.engines import twin
from ars.rollout.jobs import Rollout

mujoco = pytest.importorskip("mujoco")

VARIED = {"friction": (0.4, 1.2), "mass": (0.8, 1.2), "strength": (0.7, 1.3), "payload": (0, 1), "delay": (0, 0.03)}


class Pogo(ars.Robot):
    """It reads all that a state offers."""

    frame_skip, episode_length = 3, 40

    def __init__(self, text=POGO, **attributes):
        self.model = written("pogo.xml", text)
        vars(self).update(attributes)
        super().__init__()

    def draw(self, rng):
        return {"goal": rng.uniform(-1, 1, 2), "wind": rng.normal()}

    def push(self, state):
        return np.array([1.0, 0.5, 0.0]) * state.drawn["wind"]

    def observe(self, state):
        imu, foot = state.site("imu"), state.body("foot")
        return np.concatenate(
            [
                *(imu.position, imu.gravity, imu.local_velocity, imu.local_angular_velocity),
                *(foot.velocity, foot.contact_force / 100, state.touching(["foot", "torso"])),
                *(state.joint_positions, state.joint_velocities, state.torques, state.last_action),
                [state.time, state.joint("hip").torque, self.random.normal()],
                state.drawn["goal"],
            ]
        )

    def reward(self, state, action, next_state):
        return {"progress": next_state.base.velocity[:2] @ state.drawn["goal"], "cost": -np.sum(action**2)}

    def terminated(self, state):
        return state.base.position[2] < 0.1

    def info(self, state):
        return {"height": state.base.position[2]}


def plain(path, **attributes):
    return type("Plain", (ars.Robot,), {"model": path, "reward": lambda *_: 0.0} | attributes)()


@pytest.mark.filterwarnings("ignore:.*(infinity|symmetric)")
def test_it_is_a_gymnasium_environment():
    check_env(Pogo(randomize=VARIED), skip_render_check=True)


def test_a_solver_that_the_file_cuts_short_is_lifted_with_a_note():
    env = Pogo(POGO.replace("</mujoco>", '<option iterations="2" ls_iterations="5"/></mujoco>'))
    assert (env.mj_model.opt.iterations, env.mj_model.opt.ls_iterations) == (100, 50)
    assert "stops it at iteration 2" in env.notes["solver"]


def test_a_sites_frame_reads_as_mujocos_sensors_do():
    sensors = '<sensor><gyro site="imu"/><velocimeter site="imu"/><framepos objtype="site" objname="imu"/></sensor>'
    env = Pogo(POGO.replace("</mujoco>", f"{sensors}</mujoco>"))
    env.reset(seed=0)
    for _ in range(10):
        env.step([0.5, -0.5])
    mujoco.mj_forward(env.mj_model, data := env.mj_data)
    imu = env.state.site("imu")
    found = np.concatenate([imu.local_angular_velocity, imu.local_velocity, imu.position])
    assert np.abs(found).min() > 1e-4 and found == pytest.approx(data.sensordata)
    assert imu.gravity == pytest.approx(data.site("imu").xmat.reshape(3, 3).T @ [0, 0, -1])
    assert env.state.time == pytest.approx(data.time)
    assert env.state.touching(["foot", "torso"]).tolist() == [True, False]


def test_the_twin_steps_as_stock_mujoco_with_everything_varied():
    env = Pogo(randomize=VARIED)
    task, policy = traced_task(env, "double"), random_policy(env)
    errors = random_errors(task, env, 100)
    assert errors.first_observation.max() < 1e-9 and not errors.ending.any()
    assert most(errors.observation) < 1e-4 and most(errors.reward) < 1e-5
    stock = [stock_return(env, policy, seed, 15) for seed in range(6)]
    assert len(set(stock)) == 6
    assert twin_episodes(task, policy, range(6), 15).returns == pytest.approx(stock, abs=1e-3)


@pytest.mark.parametrize("name", VARIED)
def test_each_variation_changes_the_motion_and_does_not_build_up(name):
    def ending(env, resets):
        for _ in range(resets):
            env.reset(seed=0)
        return [env.step([0.6 * (-1) ** (step // 4), -1])[0] for step in range(12)][-1][:3]

    value = {"friction": 0.05, "delay": 0.008}.get(name, 1.5)
    varied = ending(Pogo(randomize={name: value}), 1)
    neutral = {name: 0 if name in ("payload", "delay") else 1}
    assert np.abs(varied - ending(Pogo(randomize=neutral), 1)).max() > 1e-4
    assert np.array_equal(varied, ending(Pogo(randomize={name: value}), 3))


@pytest.mark.parametrize("late", [2, 3, 7])
def test_a_control_acts_after_its_delay_however_many_steps_that_spans(late):
    """The delay is in steps of the physics, of which three make a control step."""
    env, actions = Pogo(randomize={"delay": 0.004 * late}), np.random.default_rng(0).uniform(-0.5, 0.5, (6, 2))
    env.reset(seed=0)
    data = mujoco.MjData(env.mj_model)
    data.qpos, data.qvel = env.state.qpos, env.state.qvel
    for action in actions:
        env.step(action)
    data.xfrc_applied = env.mj_data.xfrc_applied
    for turn in range(18):
        data.ctrl = actions[max(0, turn - late) // 3]
        mujoco.mj_step(env.mj_model, data)
    assert env.state.qpos == pytest.approx(data.qpos, abs=1e-9)


def test_a_lanes_draw_follows_its_seed_whatever_its_neighbours():
    env = Pogo(randomize=VARIED)
    engine, policy = twin.build(env, "double"), random_policy(env)
    seeds = np.array([5, 5, *range(6, 30), 5])
    rollout = Rollout(policy, 15)
    returns = engine.run(rollout, np.tile(policy.params, (len(seeds), 1)), seeds, None).returns
    assert len(set(returns[seeds == 5])) == 1 and len(set(returns)) == 25
    assert engine.run(rollout, policy.params[None], seeds[:1], None).returns[0] == returns[0]


def test_self_contact_is_left_out_only_when_asked_and_that_is_said():
    boxed = POGO.replace('<geom size="0.08"', '<geom name="hull" type="box" size="0.08 0.08 0.08"')
    assert not twin.build(Pogo(boxed)).remark
    env = Pogo(boxed, self_contact=False)
    assert "leaves out the robot's contacts with itself" in twin.build(env).remark


def test_a_script_finds_its_model_beside_itself_and_trains_on_the_twin():
    written("project/arm.xml", ARM)
    script = """
import numpy as np
import ars

class Lift(ars.Robot):
    model, frame_skip, episode_length = "arm.xml", 10, 30

    def reward(self, state, action, next_state):
        return {"raised": -np.abs(next_state.joint("shoulder").position - 0.5)}
"""
    written("project/lift.py", script)
    run = ars.train("project/lift.py:Lift", iterations=30, bias=True, step_size=0.2, noise=0.3, workers=0, seed=0)
    assert run.config["engine_used"] == "twin"
    assert ars.evaluate(run, episodes=2, workers=0).mean > -10  # Hanging still scores -15.


def test_a_urdf_is_set_free_on_a_floor_with_a_motor_on_each_joint():
    env = plain(written("r.urdf", urdf()), free_base=True)
    assert env.action_space.high.tolist() == [9] * 8 and env.reset(seed=0)[0].size == 15 + 14
    for _ in range(300):
        env.step(np.zeros(8))
    assert 0 < env.state.base.position[2] < 0.3


def test_meshes_are_found_in_a_renamed_package_and_those_for_looks_may_be_missing():
    written("robot-main/meshes/hull.obj", TETRAHEDRON)
    written("robot-main/meshes/shell.dae", "<COLLADA/>")
    looks = "package://robot/meshes/shell.dae package://robot/meshes/gone.stl"
    text = urdf(looks=looks, trunk='<mesh filename="package://robot/meshes/hull.obj"/>')
    env = plain(written("robot-main/urdf/r.urdf", text))
    assert (env.mj_model.nmesh, env.mj_model.nmeshvert) == (1, 4)
    assert env.notes["meshes"].startswith("2 left out")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (urdf(trunk='<mesh filename="package://robot/gone.stl"/>'), "gone.stl is missing, and body `l` takes its cont"),
        (urdf(knee="${low} 0"), "Expand them first: xacro"),
        ("<sdf/>", "starts with <sdf>"),
        (urdf()[:200], "MuJoCo cannot load"),
        ("", "MuJoCo cannot load"),
    ],
    ids=["contact mesh", "xacro", "sdf", "cut short", "empty"],
)
def test_a_file_that_cannot_be_used_is_refused_with_the_cause(text, message):
    with pytest.raises(ars.InputError, match=message):
        plain(written("r.urdf", text))


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({"model": None}, "Set it to an MJCF or URDF file"),
        ({"model": "absent.xml"}, "absent.xml cannot be read"),
        ({"frame_skip": 0.5}, "frame_skip is 0.5"),
        ({"randomize": {"frction": 1}}, "Did you mean .*friction"),
        ({"randomize": {"mass": (2, 1)}}, "with the lower first"),
        ({"randomize": {"delay": 1}}, "at most 20 control steps"),
        ({"observe": lambda _, state: state.body("fot").position}, "no body named 'fot'. Did you mean .*foot"),
        ({"control": lambda *_: [1, 2, 3]}, "Return 2: one for each actuator"),
        ({"initial_state": lambda *_: np.zeros(9)}, "of 9 and 8 numbers"),
    ],
)
def test_a_mistake_in_the_class_is_named(attributes, message):
    with pytest.raises(ars.InputError, match=message):
        env = plain(written("pogo.xml", POGO), **attributes)
        env.reset()
        env.step(np.zeros(2))
