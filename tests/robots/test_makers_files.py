"""Files as their makers ship them: what is mended, and what is kept of their drives."""

import re
import struct

import numpy as np
import pytest
from robot_files import BIPED, PUP, pup_with, urdf, written

import ars

mujoco = pytest.importorskip("mujoco")

JOINTS = re.findall(r'joint name="(\w+)"', PUP.read_text())
FACES = np.array([[0, 2, 1], [0, 1, 3], [0, 3, 2], [1, 2, 3]])
TRIANGLES = 0.05 * np.vstack([np.zeros(3), np.eye(3)])[FACES]
TAIL = (
    '<link name="tail"><collision><geometry><sphere radius="0.02"/></geometry></collision></link>'
    '<joint name="wag" type="revolute"><parent link="l"/><child link="tail"/><origin xyz="-0.2 0 0"/>'
    '<axis xyz="0 1 0"/><limit {} effort="1" velocity="9"/></joint></robot>'
)


def walking(text, name="r.urdf"):
    return ars.Walking(written(name, text))


def with_servos(attributes, more=""):
    servos = "".join(f'<position joint="{joint}" {attributes}/>' for joint in JOINTS)
    return ars.Walking(pup_with("</mujoco>", f"{more}<actuator>{servos}</actuator></mujoco>"))


def binary_stl(triangles):
    faces = b"".join(struct.pack("<12fH", 0, 0, 0, *triangle.ravel(), 0) for triangle in triangles[:4])
    return bytes(80) + struct.pack("<I", len(triangles)) + faces * max(1, len(triangles) // 4)


@pytest.mark.parametrize("text", [urdf(), PUP.read_text()], ids=["urdf", "mjcf"])
def test_comments_encodings_and_the_endings_case_change_nothing(text):
    ending = "urdf" if "<robot" in text else "xml"
    clean = walking(text, f"clean.{ending}")
    for name, content in {
        f"dashes.{ending.upper()}": b"<!-- ---- 45\xb0 ---- -->" + text.encode(),
        f"blank.{ending}": b'\xef\xbb\xbf\n<?xml version="1.0"?>' + text.encode(),
        f"wide.{ending}": text.encode("utf-16"),
    }.items():
        (path := written(name, "")).write_bytes(content)
        env = ars.Walking(path)
        assert env.notes == clean.notes and np.array_equal(env.mj_model.body_inertia, clean.mj_model.body_inertia)


def test_a_mesh_for_looks_never_stops_it_and_text_stl_is_read():
    corners = ("".join("vertex {} {} {}\n".format(*corner) for corner in triangle) for triangle in TRIANGLES)
    facets = "".join(f"facet normal 0 0 0\nouter loop\n{three}endloop\nendfacet\n" for three in corners)
    written("text.stl", f"solid s\n{facets}endsolid s\n")
    written("flat.stl", "").write_bytes(binary_stl(TRIANGLES[:1]))
    written("huge.stl", "").write_bytes(binary_stl(np.tile(TRIANGLES, (50_001, 1, 1))))
    env = walking(urdf(looks="flat.stl huge.stl", trunk='<mesh filename="text.stl"/>'))
    assert env.notes["meshes"].startswith("2 left out") and env.mj_model.nmeshvert == 4


def test_links_that_overlap_in_the_stance_do_not_collide():
    env = walking(urdf(trunk='<box size="0.4 0.3 0.25"/>'))
    mujoco.mj_forward(env.mj_model, env.mj_data)
    assert "l and l0b" in env.notes["overlaps"] and not env.mj_model.geom_bodyid[env.mj_data.contact.geom].all(1).any()
    assert "overlaps" not in walking(urdf()).notes


def test_masses_and_inertias_are_mended_by_the_least_and_noted():
    text = urdf().replace('izz="0.015"', 'izz="0.033"')
    camera = TAIL.format("").replace("revolute", "fixed")
    env = walking(text.replace("</robot>", camera))
    assert sorted(env.mj_model.body("l").inertia) == pytest.approx([0.016, 0.016, 0.032], rel=1e-3)
    assert "those of l " in env.notes["inertias"] and env.mj_model.body_mass.sum() == pytest.approx(4.28, abs=1e-4)
    env = walking(urdf().replace("</robot>", TAIL.format('lower="-1" upper="1"')))
    assert "for tail" in env.notes["masses"] and env.mj_model.body("tail").mass == pytest.approx(0.0335, abs=1e-4)


def test_a_locked_joint_is_welded_at_its_angle():
    env = walking(urdf().replace("</robot>", TAIL.format('lower="0.6" upper="0.6"')))
    assert env.mj_model.nu == 8 and env.mj_model.body("tail").quat == pytest.approx([np.cos(0.3), 0, np.sin(0.3), 0])


def test_a_mimic_joint_follows_its_leader_in_the_stance_and_has_no_servo():
    text = re.sub(r'(<joint name="j(\d)b".*?)</joint>', r'\1<mimic joint="j\2a" multiplier="-2"/></joint>', urdf())
    env = walking(text)
    hips, knees = env._design.places.qpos[7:].reshape(4, 2).T
    assert env.mj_model.nu == 4 and knees == pytest.approx(-2 * hips, abs=2e-3) and hips.min() > 0.3
    assert env.notes["stands"].startswith("yes")


def test_a_closed_chain_is_one_leg_and_its_crank_is_driven():
    """Each knee is worked by a crank at the hip, through a rod, as a parallelogram."""
    text, connects, motors = PUP.read_text(), "", ""
    for leg in {name.rpartition("_")[0] for name in JOINTS}:
        shape = '<geom fromto="0 0 0 -.005 0 0" size=".004" mass=".01"/>'
        rod = f'<body name="{leg}_rod" pos="-.03 0 0"><joint limited="false"/>{shape}</body>'
        crank = f'<body pos="0 0.03 0"><joint name="{leg}_crank" limited="false"/>{shape}{rod}</body>'
        text = text.replace(f'<joint name="{leg}_hip"/>', f'<joint name="{leg}_hip"/>{crank}')
        connects += f'<connect body1="{leg}_rod" body2="{leg}_shin" anchor="0 0 -0.12" solref="0.005 1"/>'
        motors += "".join(f'<motor joint="{leg}_{part}"/>' for part in ("roll", "hip", "crank"))
    text = text.replace('range="-2.6 -0.3"', 'range="-1.3 0"')
    env = walking(
        text.replace("</mujoco>", f"<equality>{connects}</equality><actuator>{motors}</actuator></mujoco>"), "r.xml"
    )
    assert env.notes["feet"].count("_shin") == 4 and env.action_space.shape == (12,)
    knee, crank = (env.state.joint(f"hind_left_{part}").position for part in ("knee", "crank"))
    assert knee < -0.5 and crank == pytest.approx(knee, abs=0.04)


def test_a_base_on_slides_and_a_ball_and_a_spare_motor_leave_the_keyframe_whole():
    slides = "".join(f'<joint type="slide" axis="{axis}"/>' for axis in ("1 0 0", "0 1 0", "0 0 1"))
    dummy = '<body pos="0 0 9"><joint name="spare"/><inertial pos="0 0 0" mass="1" diaginertia="1 1 1"/></body>'
    motors = "".join(f'<motor joint="{joint}"/>' for joint in ["spare", *JOINTS])
    key = f'<keyframe><key name="home" qpos="0 0 0 1 0 0 0 {"0 0.6 -1.2 " * 4} 0"/></keyframe>'
    replacements = "<freejoint/>", f'{slides}<joint type="ball"/>', "</worldbody>"
    env = ars.Walking(pup_with(*replacements, f"{dummy}</worldbody><actuator>{motors}</actuator>{key}"))
    assert "`spare` left out" in env.notes["actuators"] and env.mj_model.nv == 18
    assert env._design.angles == pytest.approx([0, 0.6, -1.2] * 4) and env.notes["stands"].startswith("yes")


@pytest.mark.parametrize(
    ("axes", "own"),
    [
        ("0 0 1 1 0 0", "y up and z"),
        ("1 0 0 0 0 -1", "y up and x"),
        ("0 1 0 -1 0 0", "z up and y"),
        ("0 1 0 0 0 1", "x up and y"),
        ("0 0 1 0 -1 0", "x up and z"),
    ],
)
@pytest.mark.parametrize("file", [PUP, BIPED], ids=["four legs", "two legs"])
def test_a_file_with_other_axes_is_turned_upright(file, axes, own):
    env = walking(file.read_text().replace('<body name="trunk"', f'<body name="trunk" xyaxes="{axes}"'), "r.xml")
    assert own in env.notes["base"] and env._design.axes == pytest.approx(np.eye(3), abs=1e-9)


@pytest.mark.parametrize(
    "ground",
    [
        '<geom type="box" size="2 2 0.2" pos="0 0 0.3"/><geom type="box" size="2 2 0.1" pos="0 0 3"/>',
        '<geom type="hfield" hfield="field"/>',
        '<geom type="plane" size="0 0 1" pos="0 0 0.5" euler="0 0.1 0"/>',
    ],
    ids=["platform under a roof", "height field", "slope"],
)
def test_it_starts_on_the_files_own_ground_and_falls_are_measured_from_that(ground):
    field = '<asset><hfield name="field" nrow="2" ncol="2" size="5 5 .5 .1" elevation="1 1 1 0"/></asset>'
    env = ars.Walking(pup_with("<worldbody>", f"{field}<worldbody>{ground}"))
    assert env.notes["stands"].startswith("yes") and env.state.base.position[2] == pytest.approx(0.69, abs=0.03)
    assert not env.terminated(env.state)
    qpos, qvel = env.initial_state(np.random.default_rng(0))
    env.initial_state = lambda rng: (qpos - 0.13 * np.eye(19)[2], qvel)
    env.reset()
    assert env.terminated(env.state)


def test_a_servos_lag_uneven_torque_and_inherited_gear_are_kept():
    defaults = '<default><position gear="2" ctrlrange="-4 3"/></default>'
    env = with_servos('kp="2" kv=".03" timeconst=".04" forcerange="-1 2"', defaults)
    servo = env.mj_model.actuator(0)
    assert [servo.gainprm[0], -servo.biasprm[2], servo.gear[0], servo.dynprm[0]] == pytest.approx([8, 0.12, 1, 0.04])
    assert [*servo.forcerange, *servo.ctrlrange] == pytest.approx([-2, 4, -2, 1.5])
    assert env.mj_data.act == pytest.approx(env._design.angles) and "0.04 s" in env.notes["drives"]


@pytest.mark.parametrize("limit", [2, 8])
def test_a_joint_keeps_to_its_urdf_speed_limit(limit):
    model = walking(urdf().replace('velocity="20"', f'velocity="{limit}"')).mj_model
    data, speeds = mujoco.MjData(model), []
    data.qpos[2], data.qpos[8::2], data.ctrl[1::2] = 100, -0.3, -2.6
    for _ in range(30):
        mujoco.mj_step(model, data)
        speeds.append(-data.qvel[7])
    assert max(speeds) == pytest.approx(limit, rel=0.15)
