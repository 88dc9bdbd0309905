"""Every kind of sensor that is modelled, against MuJoCo's own."""

import numpy as np
import pytest

mujoco = pytest.importorskip("mujoco")

from stepping import Stepper, misses, step_errors  # noqa: E402

from ars.physics.mujoco import api as mj  # noqa: E402
from ars.physics.vectors import constant  # noqa: E402

SHAPES = ["sphere", "capsule", "ellipsoid", "cylinder", "box"]
PADS = "".join(f'<site name="{s}" type="{s}" pos="0.2 0 -0.03" euler="20 70 0" size="0.04 0.07 0.05"/>' for s in SHAPES)
SIGHTS = "".join(
    f'<geom type="{s}" pos="{np.cos(1.3 * n)} {np.sin(1.3 * n)} 0.3" euler="9 20 30" size="0.4 0.3 0.5" contype="0"'
    ' conaffinity="0"/>'
    for n, s in enumerate(SHAPES)
)
EYES = "".join(f'<site name="eye{n}" zaxis="{np.cos(n)} {np.sin(n)} -0.1"/>' for n in range(6))
WORLD = f"""<worldbody><geom name="floor" type="plane" size="2 2 1"/>{SIGHTS}<site name="post" pos="0 0 1"/>
<body name="trunk" pos="0 0 0.08"><freejoint/><geom name="belly" size="0.1"/>{EYES}
  <site name="imu" pos="0.02 0.01 0.03" euler="10 20 30"/>
  <body name="leg" pos="0.1 0 0"><joint name="hip" axis="0 1 0" range="-5 5"/>
    <geom name="shin" type="capsule" fromto="0 0 0 0.2 0 -0.03" size="0.05"/>{PADS}</body>
  <body name="tail" pos="-0.1 0 0"><joint name="ball" type="ball"/><geom pos="-0.1 0 0" size="0.08"/></body>
</body></worldbody>
<tendon><spatial name="leash" range="0 0.95" actuatorfrcrange="-0.5 0.5"><site site="post"/><site site="box"/></spatial>
</tendon><actuator><motor name="motor" joint="hip" gear="2"/><motor tendon="leash"/></actuator>"""
FRAMES = ["framepos", "framequat", "framexaxis", "framezaxis", "framelinvel", "frameangvel"]
SENSORS = {
    'site="imu"': ["accelerometer", "velocimeter", "gyro", "magnetometer"],
    'site="imu" cutoff="0.5"': ["gyro"],
    'site="box"': ["force", "torque"],
    'joint="hip"': ["jointpos", "jointvel", "jointactuatorfrc", "jointlimitpos", "jointlimitvel", "jointlimitfrc"],
    'joint="ball"': ["ballquat", "ballangvel"],
    'tendon="leash"': ["tendonpos", "tendonvel", "tendonactuatorfrc", "tendonlimitpos", "tendonlimitfrc"],
    'actuator="motor"': ["actuatorpos", "actuatorvel", "actuatorfrc"],
    'objtype="body" objname="leg"': [*FRAMES, "framelinacc", "frameangacc"],
    'objtype="geom" objname="shin" reftype="xbody" refname="tail"': FRAMES,
    'body="trunk"': ["subtreecom", "subtreelinvel", "subtreeangmom"],
    'geom1="shin" geom2="floor" data="found" num="3"': ["contact"],
    'subtree1="trunk" data="found force" reduce="netforce"': ["contact"],
    'body2="leg" data="force" reduce="netforce"': ["contact"],
    "": ["clock"],
    **{f'site="{shape}" ': ["touch"] for shape in SHAPES},
    **{f'site="eye{n}"': ["rangefinder"] for n in range(6)},
}


def model(sensors, integrator="Euler"):
    written = "".join(f"<{kind} {attributes}/>" for attributes, kinds in sensors.items() for kind in kinds)
    option = f'<option tolerance="0" integrator="{integrator}"/>'
    return mujoco.MjModel.from_xml_string(f"<mujoco>{option}{WORLD}<sensor>{written}</sensor></mujoco>")


@pytest.mark.parametrize(
    ("sensors", "integrator"), [(SENSORS, "Euler"), ({'site="imu"': ["gyro", "accelerometer"], "": ["clock"]}, "RK4")]
)
def test_sensors_read_as_in_mujoco_after_a_step(sensors, integrator):
    m = model(sensors, integrator)
    if integrator == "RK4":  # Its sensors are from its first stage, whatever they sense.
        m.geom_contype = m.geom_conaffinity = 0
    largest = np.zeros(m.nsensordata)

    def note(m, d):
        np.maximum(largest, abs(d.sensordata), out=largest)

    assert not misses(step_errors(m, Stepper(m, ["sensordata"], count=2), watch=note), 1e-7)
    assert np.maximum.reduceat(largest, m.sensor_adr).all(), "each sensor must have felt something"


def test_a_sensor_that_is_not_modelled_is_refused_only_when_it_is_read():
    m = model({'joint="hip"': ["jointvel"], 'name="gap" geom1="shin" geom2="floor"': ["distance"]})
    d = mujoco.MjData(m)
    d.qvel = 2.0
    found = mj.DerivedData(traced := mj.Model(m), lambda name: constant(getattr(d, name)))
    assert mj.sensor(traced, found, 0) == [2.0]
    with pytest.raises(mj.Unmodelled, match="sensor `gap` is of the type geomdist"):
        _ = found.sensordata
