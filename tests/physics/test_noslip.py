"""`noslip` stops far short of converging, so it shows any difference from MuJoCo in order or in stopping."""

import copy

import numpy as np
import pytest

mujoco = pytest.importorskip("mujoco", "4.2")

from stepping import Stepper, misses, shaken, step_errors  # noqa: E402

# A finger presses a block on to a slope. The roller is an island of its own, until it meets them.
SCENE = """
<mujoco>
  <option tolerance="0" gravity="2 1 -9" timestep="0.004" {}/>
  <worldbody>
    <geom name="floor" type="plane" size="2 2 1" friction="0.6"/>
    <body pos="0 0 0.05"><freejoint/><geom name="block" type="box" size="0.1 0.08 0.05" friction="0.5"/></body>
    <body pos="-0.25 0.02 0.04">
      <freejoint/><geom type="capsule" size="0.04 0.06" euler="90 0 0" condim="{}" friction="0.7 0.02 0.01"/>
    </body>
    <body pos="0.3 0 0.13">
      <joint name="lift" axis="0 1 0" range="-20 20" frictionloss="0.2"/>
      <geom type="capsule" fromto="0 0 0 -0.1 0 0" size="0.02"/>
      <body pos="-0.1 0 0">
        <joint name="swing" axis="0 0.3 1" frictionloss="0.05"/>
        <geom type="capsule" fromto="0 0 0 -0.2 0 -0.01" size="0.02"/>
      </body>
    </body>
  </worldbody>
  <equality><joint joint1="swing" joint2="lift" polycoef="0 0.5 0 0 0" solimp="0.3 0.3 0.1"/></equality>
  <actuator><motor joint="lift" gear="0.5"/><motor joint="swing" gear="0.2"/></actuator>
</mujoco>"""


@pytest.mark.parametrize(
    ("option", "condim"),
    [('noslip_iterations="9" noslip_tolerance="1e-3"', 4), ('noslip_iterations="3" cone="elliptic"', 6)],
)
def test_noslip_gives_mujocos_steps_and_forces(option, condim):
    m = mujoco.MjModel.from_xml_string(SCENE.format(option, condim))
    stepper, islands = Stepper(m, ["cfrc_ext", "qfrc_constraint"]), set()
    errors = step_errors(m, stepper, size=0.03, watch=lambda m, d: islands.add(d.nisland))
    assert len(errors["qvel"]) == 240
    assert misses(errors) == {}
    assert {2, 3} <= islands

    slipping = copy.copy(m)
    slipping.opt.noslip_iterations = 0
    assert np.median(step_errors(slipping, stepper, 20, size=0.03)["qvel"]) > 1e-4


@pytest.mark.parametrize("cone", ["pyramidal", "elliptic"])
def test_a_lane_gives_the_same_bits_whatever_its_neighbours_touch(cone):
    m = mujoco.MjModel.from_xml_string(SCENE.format(f'noslip_iterations="5" cone="{cone}"', 3))
    stepper, rng = Stepper(m, real="single", count=40), np.random.default_rng(0)
    own, ends = shaken(m, rng, 0.03), []
    for lane, size in (0, 0.01), (3, 0.5):
        stepper.machine.run(stepper.reset)
        for other in range(stepper.width):
            stepper.load(other, m, own if other == lane else shaken(m, rng, size))
        stepper.machine.run(stepper.step)
        ends.append(stepper.machine[stepper.outputs["qvel"]][:, lane].tolist())
    assert ends[0] == ends[1]
    mujoco.mj_step(m, own, 40)
    assert ends[0] == pytest.approx(own.qvel, abs=5e-3)
