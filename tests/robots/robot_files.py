"""Small robots of our own, written as their authors would leave them."""

import itertools
from functools import cache
from pathlib import Path

from support import ROOT

import ars

PUP = ROOT / "examples/pup.xml"
BIPED = ROOT / "examples/stroller.xml"

POGO = """
<mujoco>
  <option timestep="0.004" cone="elliptic" integrator="implicitfast"/>
  <worldbody>
    <geom type="plane" size="0 0 1" friction="0.8"/>
    <body name="torso" pos="0 0 0.42">
      <freejoint/>
      <geom size="0.08" mass="2" friction="0.8"/>
      <site name="imu" pos="0.05 0.02 0.03" euler="10 20 90"/>
      <body name="thigh">
        <joint name="hip" axis="0 1 0" range="-40 40" frictionloss="0.1" armature="0.01"/>
        <geom type="capsule" fromto="0 0 0 0 0 -0.2" size="0.02" mass="0.3" friction="0.8"/>
        <body name="foot" pos="0 0 -0.38">
          <joint name="spring" type="slide" axis="0 0 1" range="-0.1 0.1" stiffness="200" damping="2"/>
          <geom size="0.04" mass="0.2" condim="6" friction="0.8"/>
        </body>
      </body>
    </body>
  </worldbody>
  <actuator>
    <position name="swing" joint="hip" kp="10" kv="0.3" ctrlrange="-0.6 0.6" forcerange="-3 3"/>
    <motor name="thrust" joint="spring" gear="20" ctrlrange="-1 1"/>
  </actuator>
</mujoco>"""

ARM = """
<mujoco>
  <worldbody>
    <body name="upper" pos="0 0 1">
      <joint name="shoulder" axis="0 1 0"/>
      <geom type="capsule" fromto="0 0 0 0 0 -0.3" size="0.03"/>
      <body pos="0 0 -0.3">
        <joint name="elbow" axis="0 1 0"/>
        <geom type="capsule" fromto="0 0 0 0 0 -0.3" size="0.03"/>
      </body>
    </body>
  </worldbody>
</mujoco>"""

TETRAHEDRON = "v 0 0 0\nv 0.1 0 0\nv 0 0.1 0\nv 0 0 0.1\nf 1 3 2\nf 1 2 4\nf 1 4 3\nf 2 3 4\n"


@cache
def trained_pup():
    """One short run, which several tests share."""
    settings = {"timesteps": 5e5, "eval_episodes": 1, "closing_episodes": 2, "workers": 0, "seed": 0}
    return ars.train(PUP, env_kwargs={"forward": 0.5, "sideways": 0, "turn": 0}, **settings)


def written(name, text):
    path = Path(name).absolute()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def pup_with(*replacements):
    text = PUP.read_text()
    for old, new in zip(replacements[::2], replacements[1::2], strict=True):
        assert old in text
        text = text.replace(old, new)
    return written("changed.xml", text)


def urdf(places=(0.15, -0.15), looks="", trunk='<box size="0.3 0.12 0.06"/>', knee="-2.6 -0.3"):
    """A pair of legs at each of these places along the trunk, with names that tell nothing."""
    looks = "".join(f'<visual><geometry><mesh filename="{file}"/></geometry></visual>' for file in looks.split())
    parts = [_link("l", 3, trunk, 0, looks)]
    low, high = knee.split()
    for leg, (x, y) in enumerate(itertools.product(places, (0.09, -0.09))):
        parts += [
            _link(f"l{leg}a", 0.2, '<cylinder radius="0.015" length="0.13"/>', -0.075),
            _link(f"l{leg}b", 0.1, '<box size="0.015 0.015 0.12"/>', -0.06),
            _link(f"l{leg}c", 0.02, '<sphere radius="0.018"/>', 0),
            _joint(f"j{leg}a", "l", f"l{leg}a", f"{x} {y} 0", 'lower="-1" upper="2"'),
            _joint(f"j{leg}b", f"l{leg}a", f"l{leg}b", "0 0 -0.15", f'lower="{low}" upper="{high}"'),
            _joint(f"j{leg}c", f"l{leg}b", f"l{leg}c", "0 0 -0.15"),
        ]
    return f'<robot name="r">{"".join(parts)}</robot>'


def _link(name, mass, shape, z, more=""):
    origin, inertia = f'<origin xyz="0 0 {z}"/>', mass * 0.005
    moments = f'<inertia ixx="{inertia}" iyy="{inertia}" izz="{inertia}" ixy="0" ixz="0" iyz="0"/>'
    inertial = f'<inertial>{origin}<mass value="{mass}"/>{moments}</inertial>'
    return f'<link name="{name}">{inertial}<collision>{origin}<geometry>{shape}</geometry></collision>{more}</link>'


def _joint(name, parent, child, place, limits=None):
    kind = "revolute" if limits else "fixed"
    motion = f'<axis xyz="0 1 0"/><limit {limits} effort="9" velocity="20"/>' if limits else ""
    links = f'<parent link="{parent}"/><child link="{child}"/>'
    return f'<joint name="{name}" type="{kind}">{links}<origin xyz="{place}"/>{motion}</joint>'
