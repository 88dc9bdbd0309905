"""Tendons, actuators, equalities, mocap bodies and fields that differ by lane, on small models against MuJoCo."""

import operator

import numpy as np
import pytest

mujoco = pytest.importorskip("mujoco")

from stepping import Stepper, misses, shaken, step_errors  # noqa: E402

from ars.compiler.control import procedure, when  # noqa: E402
from ars.compiler.ir import Program, Type  # noqa: E402
from ars.compiler.memory import Slots  # noqa: E402
from ars.compiler.native import Native  # noqa: E402
from ars.compiler.tracer import tracing  # noqa: E402
from ars.physics.mujoco import api as mj  # noqa: E402

# A branching arm, a free body and a mocap body. Nothing collides.
BODIES = """
<site name="post" pos="0.1 0.05 0.9" euler="0.3 0.2 0"/>
<body name="upper" pos="0 0 0.6">
  <joint name="shoulder" actuatorfrcrange="-2 2" axis="0 1 0.2" damping="0.1" armature="0.01"/>
  <geom type="capsule" fromto="0 0 0 0.3 0 0" size="0.04"/>
  <site name="origin" pos="0.05 0.01 0.07"/> <site name="above" pos="0.3 0 0.2"/> <site name="within" pos="0.2 0 0.12"/>
  <geom name="drum" type="cylinder" pos="0.3 0 0" euler="1.5 0 0.1" size="0.07 0.1" mass="0"/>
  <geom name="knob" pos="0.3 0.01 0" size="0.06" mass="0"/>
  <geom name="ring" pos="0.2 0 0.12" size="0.02" mass="0"/>
  <body name="lower" pos="0.3 0 0">
    <joint name="elbow" axis="0 1 0" ref="0.1" armature="0.01"/>
    <geom type="capsule" fromto="0 0 0 0.3 0 0" size="0.03"/>
    <site name="insertion" pos="0.15 0.03 0.04" euler="0 0.4 0.1"/> <site name="tip" pos="0.3 0 0"/>
    <site name="passing" pos="0.05 0 0.04"/>
  </body>
  <body name="thumb" pos="0.1 0.1 0" gravcomp="0.7">
    <joint name="slider" type="slide" axis="0 1 0" stiffness="20 9 70" damping="0.2 0.1 0.3"/>
    <joint name="ball" type="ball" stiffness="0.2 0.1 0.3"/>
    <geom type="box" pos="0 0.1 0" size="0.03 0.1 0.04"/> <site name="nail" pos="0 0.2 0.02" euler="0.2 0 0"/>
  </body>
</body>
<body name="loose" pos="0.5 0.3 0.5">
  <joint name="free" type="free" stiffness="1 2 3"/>
  <geom type="box" pos="0.02 0 0.01" euler="0.1 0.2 0.3" size="0.05 0.08 0.11"/> <site name="hook" pos="0 0 0.1"/>
  <body pos="0.1 0 0" euler="0.3 0 0"><geom type="capsule" size="0.03 0.1"/></body>
</body>
<body name="handle" mocap="true" pos="0.5 0.3 0.7" euler="0 0.1 0"><site name="grip" pos="0 0 -0.1"/></body>"""
FIXED = '<fixed name="{}" {}><joint joint="elbow" coef="0.7"/><joint joint="{}" coef="-1.3"/></fixed>'


def model(inner, option=""):
    option = f'<option tolerance="0" actuatorgroupdisable="2" {option}/>'
    head = f'<compiler angle="radian"/>{option}<default><geom contype="0"/></default>'
    return mujoco.MjModel.from_xml_string(f"<mujoco>{head}<worldbody>{BODIES}</worldbody>{inner}</mujoco>")


def spatial(name, path, attributes=""):
    """A path is names of sites, "geom:side" and "/divisor"."""
    parts = ""
    for word in path.split():
        geom, is_geom, side = word.partition(":")
        if is_geom:
            parts += f'<geom geom="{geom}" sidesite="{side}"/>' if side else f'<geom geom="{geom}"/>'
        else:
            parts += f'<pulley divisor="{word[1:]}"/>' if word[0] == "/" else f'<site site="{word}"/>'
    return f'<spatial name="{name}" {attributes}>{parts}</spatial>'


TENDONS = f"""<tendon>
  {FIXED.format("along", 'range="-0.2 0.1" stiffness="3 1 2" springlength="-0.1 0.1" damping="0.2 0.1 0"', "shoulder")}
  {FIXED.format("across", 'range="-0.01 0.01" margin="0.02" frictionloss="0.3" damping="0.3"', "slider")}
  {spatial("rope", "post hook /2 origin above insertion /2 tip nail", 'range="0 1.1" stiffness="9" frictionloss="1"')}
</tendon><actuator><motor tendon="rope" gear="2"/><position tendon="along" kp="3" kv="0.2" damping="0.1"/></actuator>"""
PATHS = ["drum:above", "drum:", "knob:above", "knob:", "ring:within", "drum:passing", "drum:nail"]
WRAPPING = f"""<tendon>
  {"".join(spatial(f"t{n}", f"origin {path} insertion", 'stiffness="20"') for n, path in enumerate(PATHS))}
  {spatial("far", "post drum:above hook", 'damping="1"')}
</tendon>"""
ACTUATORS = f"""<tendon>{spatial("t", "origin drum:above insertion", 'actuatorfrcrange="-25 1"')}</tendon><actuator>
  <muscle tendon="t" lengthrange="0.35 0.45" force="40"/>
  <muscle tendon="t" lengthrange="0.39 0.42" tausmooth="0.4" vmax="4" scale="5"/>
  <general joint="elbow" dyntype="filter" dynprm="0.02" gainprm="2" actearly="true"/>
  <position joint="shoulder" kp="9" kv="0.5" timeconst="0.01" forcerange="-3 3"/>
  <motor joint="elbow" gear="3" damping="0.01 0.002 0" armature="0.01"/> <motor joint="elbow" armature="0.02"/>
  <intvelocity joint="elbow" kp="30" actrange="-1 1" group="2"/>
  <intvelocity joint="slider" kp="30" actrange="-0.004 0.004"/>
  <motor joint="ball" gear="0.1 0.2 -0.1"/> <motor jointinparent="ball" gear="0.1 0.2 -0.1"/>
  <motor joint="free" gear="1 2 3 0.1 0.2 0.3"/> <motor jointinparent="free" gear="1 2 3 0.1 0.2 0.3"/>
  <velocity site="nail" gear="1 2 3 0.1 0.2 0.3" kv="0.02"/>
  <position site="tip" refsite="nail" gear="1 0 1" kp="4"/> <motor site="insertion" refsite="post" gear="0 0 0 1 0 1"/>
  <position cranksite="tip" slidersite="post" cranklength="0.6" kp="3"/>
</actuator>"""
EQUALITIES = f"""<tendon>{FIXED.format("a", "", "slider")}{spatial("b", "post tip")}</tendon><equality>
  <joint joint1="elbow" joint2="slider" polycoef="0.1 2 1 -3 2"/> <joint joint1="shoulder" solimp="0.1 0.3 0.5"/>
  <tendon tendon1="b" tendon2="a" polycoef="0 0.1 0.2 0 0"/> <joint joint1="slider" active="false"/>
  <connect body1="thumb" body2="loose" anchor="0 0.2 0"/> <connect site1="tip" site2="hook" solref="0.1 1"/>
</equality>"""
WELDS = """<equality>
  <weld body1="handle" body2="loose" anchor="0 0.1 0" torquescale="0.6"/> <weld site1="nail" site2="insertion"/>
</equality>"""
READ = [
    "ten_length",
    "ten_velocity",
    "actuator_length",
    "actuator_force",
    "qfrc_constraint",
    "cfrc_ext",
    "xquat",
    "xpos",
]


def move_the_handle(m, d, rng):
    d.mocap_pos += rng.normal(0, 0.05, 3)
    d.mocap_quat += rng.normal(0, 0.2, 4)
    d.qpos[m.joint("elbow").qposadr] = rng.uniform(-1, 3)


@pytest.mark.parametrize(
    ("inner", "option"),
    [
        pytest.param(TENDONS, 'integrator="implicitfast" density="300" viscosity="0.2"', id="tendons"),
        pytest.param(WRAPPING, "", id="wrapping"),
        pytest.param(ACTUATORS, 'integrator="implicitfast"', id="actuators"),
        pytest.param(ACTUATORS, 'integrator="RK4"', id="activations under RK4"),
        pytest.param(EQUALITIES, "", id="equalities"),
        pytest.param(WELDS, "", id="welds and mocap"),
    ],
)
def test_a_feature_is_as_in_mujoco(inner, option):
    m = model(inner, option)
    assert not misses(step_errors(m, Stepper(m, READ), 50, 0.6, move_the_handle))


VARIED = """body_mass body_inertia body_ipos body_pos body_quat body_gravcomp dof_damping dof_armature dof_frictionloss
    jnt_stiffness jnt_range jnt_solref qpos0 qpos_spring site_pos geom_friction pair_friction actuator_gear
    actuator_gainprm actuator_biasprm tendon_stiffness opt.gravity opt.impratio""".split()  # noqa: SIM905
ON_A_FLOOR = """<mujoco><option tolerance="0"/><worldbody><geom name="floor" type="plane" size="1 1 1"/><site name="a"/>
<body pos="0 0 0.1"><joint type="slide" axis="1 0 0"/><joint type="slide" axis="0 0 1"/>
  <inertial pos="0.01 0 0" mass="2" diaginertia="0.02 0.03 0.04"/><geom name="hub" size="0.1"/>
  <body pos="0.1 0 0" gravcomp="0.2">
    <joint name="j" axis="0 1 0" range="-9 9" stiffness="1" damping="1" armature="1"/>
    <inertial pos="0.1 0 0" mass="1" diaginertia="0.02 0.03 0.04"/>
    <geom type="capsule" fromto="0 0 0 0.3 0 0" size="0.08" priority="1"/><site name="b" pos="0.3 0 0"/></body></body>
<body pos="1 0 0.1"><freejoint/><geom size="0.1"/></body>
</worldbody><contact><pair geom1="floor" geom2="hub"/></contact>
<tendon><spatial stiffness="5"><site site="a"/><site site="b"/></spatial></tendon>
<actuator><position joint="j" kp="5" gear="2"/></actuator></mujoco>"""


def test_fields_and_applied_forces_differ_by_lane_as_if_they_were_written():
    m = mujoco.MjModel.from_xml_string(ON_A_FLOOR)

    def vary(m, d, rng):
        m.opt.impratio, m.dof_frictionloss[1:3] = rng.uniform(1, 3), 0.2
        for values in map(operator.attrgetter, VARIED[:-1]):
            values(m)[...] *= rng.uniform(0.7, 1.3, values(m).shape)
        m.body_quat[:], m.body_pos[0], m.body_ipos[0] = [1, 0, 0, 0], 0, 0
        m.body_quat[2] = [0.96, 0, 0.28, 0]
        d.xfrc_applied[2], d.qfrc_applied[0] = rng.normal(0, 2, 6), rng.normal()

    fields = ["subtree_com", "cinert", "cvel", "site_xpos", "xipos", "cfrc_ext"]
    stepper = Stepper(m, fields, VARIED, {"xfrc_applied": range(12, 18), "qfrc_applied": [0]}, count=2)
    assert not misses(step_errors(m, stepper, 40, prepare=vary))


@pytest.mark.parametrize("field", ["geom_margin", "opt.timestep", "hfield_data", "geom_contype"])
def test_a_field_that_cannot_vary_is_refused_by_name(field):
    m = mujoco.MjModel.from_xml_string(ON_A_FLOOR)
    same = np.array(operator.attrgetter(field)(m))
    traced = mj.Model(m).replace(**{field: same}, geom_rgba=m.geom_rgba * 0)
    with pytest.raises(mj.Unmodelled, match=field):
        traced.replace(**{field: np.append(same, 1.0)})


def test_steps_at_two_call_sites_share_their_state_and_a_reset_forgets_it():
    m = mujoco.MjModel.from_xml_string(ON_A_FLOOR)
    with tracing(Program(Type.DOUBLE, 4)) as program:
        traced = mj.Model(m)
        data, lanes, seen = mj.Data(traced), Slots(1, Type.MASK), Slots(m.nv)

        def step():
            mj.step(traced, data, 2)
            after = mj.forward(traced, data)
            with when(lanes[0]):
                seen.write(after.qfrc_bias)
            seen.write(after.qacc)  # What the branch traced is not in scope here.
            mj.step(traced, data, 1)

        reset, advance = procedure(lambda: mj.reset_data(traced, data, lanes[0])), procedure(step)
    machine, d = Native(program), mujoco.MjData(m)
    machine[lanes][...] = -1
    machine.run(reset)
    machine[data.inputs["qpos"]][:, 1] = shaken(m, np.random.default_rng(0)).qpos
    machine.run(advance)
    first, machine[lanes][0, 0] = machine[data.inputs["qpos"]][:, 0].copy(), 0
    machine.run(reset)
    machine[lanes][...] = 0
    machine.run(advance)
    assert (machine[data.inputs["qpos"]][:, 1] == first).all()
    mujoco.mj_step(m, d, 6)
    np.testing.assert_allclose(machine[data.inputs["qpos"]][:, 0], d.qpos, atol=1e-9)
    np.testing.assert_allclose(machine[seen][:, 0], d.qacc, atol=1e-6)


def test_the_algorithm_for_long_chains_gives_the_same_steps(monkeypatch):
    monkeypatch.setattr("ars.physics.mujoco.articulated._MOST_WITH_TIES", 0)
    tie = '<equality><joint joint1="j" joint2="k"/></equality></mujoco>'
    ball = '<body pos="0.2 0 0.25"><joint name="k" type="slide"/><geom size="0.1"/></body></worldbody>'
    m = mujoco.MjModel.from_xml_string(ON_A_FLOOR.replace("</mujoco>", tie).replace("</worldbody>", ball))
    assert not misses(step_errors(m, Stepper(m, ["qfrc_constraint"]), 40))


@pytest.mark.parametrize(
    ("inner", "reason"),
    [
        ('<contact><pair geom1="wheel" geom2="brake"/></contact>', "geom `brake` and geom `wheel` touched"),
        ('<tendon><spatial name="t" range="0 0.1"><site site="a"/><site site="b"/></spatial></tendon>', "tendon `t`"),
    ],
)
def test_a_constraint_that_mujoco_takes_as_rigid_trips_a_guard_only_while_it_acts(inner, reason):
    fixed = '<geom name="brake" pos="0 1.5 0" size="0.6" contype="0" conaffinity="0"/><site name="a" pos="1 0 0"/>'
    wheel = '<geom name="wheel" type="capsule" fromto="-1 0 0 1 0 0" size="0.1"/><site name="b" pos="1 0 0"/>'
    m = mujoco.MjModel.from_xml_string(
        f"<mujoco><worldbody>{fixed}<body><joint/>{wheel}</body></worldbody>{inner}</mujoco>"
    )
    m.body_invweight0[:, 0] = 0
    stepper = Stepper(m)
    stepper.machine[stepper.data.inputs["qpos"]][0] = 0, 1.57, 0.01, 0
    stepper.machine.run(stepper.step)
    assert (stepper.machine[stepper.tripped][0] > 0).tolist() == [False, True, False, False]
    assert reason in stepper.machine.program.reasons[0]


@pytest.mark.parametrize(("cone", "most_products"), [("pyramidal", 0), ("elliptic", 999)])
def test_a_lane_gives_the_same_bits_whatever_its_neighbours_touch_and_whatever_came_before(
    monkeypatch, cone, most_products
):
    monkeypatch.setattr("ars.physics.mujoco.articulated._MOST_PRODUCTS", most_products)
    slides = "".join(f'<joint type="slide" axis="{axis}" stiffness="200"/>' for axis in ("1 0 0", "0 1 0", "0 0 1"))
    balls = "".join(f'<body pos="{0.05 * n} 0 {0.1 + 0.04 * n}">{slides}<geom size="0.1"/></body>' for n in range(4))
    world = f'<worldbody><geom type="plane" size="1 1 1"/>{balls}</worldbody>'
    m = mujoco.MjModel.from_xml_string(f'<mujoco><option cone="{cone}"/>{world}</mujoco>')
    stepper, ends = Stepper(m, real="single", count=150), []
    for seeds in (0, 1, 2, 3), (4, 5, 0, 6), (0, 0, 0, 0):
        stepper.machine.run(stepper.reset)
        for lane, seed in enumerate(seeds):
            stepper.load(lane, m, shaken(m, np.random.default_rng(seed), 1.0))
        stepper.machine.run(stepper.step)
        ends.append(stepper.machine[stepper.outputs["qpos"]][:, seeds.index(0)].copy())
    assert np.isfinite(ends).all() and (ends[0] == ends[1]).all() and (ends[0] == ends[2]).all()


def test_an_obstacle_collides_where_its_lane_has_put_it():
    far = '<body pos="5 0 0"><geom size="0.2"/></body><body mocap="true" pos="0 5 0"><geom size="0.2"/></body>'
    ball = '<body pos="0 0 0.25"><joint type="slide"/><joint type="slide" axis="1 0 0"/><geom size="0.1"/></body>'
    m, touched = mujoco.MjModel.from_xml_string(f"<mujoco><worldbody>{far}{ball}</worldbody></mujoco>"), set()

    def bring_near(m, d, rng):
        m.body_pos[1], d.mocap_pos[0] = rng.normal([[0.15, 0, 0], [-0.15, 0, 0]], 0.02)

    def note(m, d):
        touched.update(d.contact.geom.flat)

    assert not misses(step_errors(m, Stepper(m, varied=["body_pos"]), 40, prepare=bring_near, watch=note))
    assert touched == {0, 1, 2}
