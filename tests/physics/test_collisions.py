"""Each pair of shapes against MuJoCo's own contacts, and whole steps of scenes in which they touch."""

import collections
import itertools

import numpy as np
import pytest

mujoco = pytest.importorskip("mujoco")

from contact_lists import Contacts, same_contacts, stock_contacts  # noqa: E402
from random_models import meshes, tag  # noqa: E402
from stepping import Stepper, misses, step_errors  # noqa: E402

from ars.compiler.interpreter import ReferenceMachine  # noqa: E402
from ars.physics.mujoco.collision import functions, stock  # noqa: E402

SHAPES = {
    "hfield": {"hfield": "hills"},
    "sphere": {"size": 0.09},
    "capsule": {"size": (0.04, 0.12)},
    "ellipsoid": {"size": (0.06, 0.13, 0.09)},
    "cylinder": {"size": (0.08, 0.06)},
    "box": {"size": (0.06, 0.13, 0.09)},
    "mesh": {"mesh": "prism"},
}
TRACED = ["sphere", "capsule", "box"]
UPRIGHT = np.array([[1, 0, 0, 0], [1, 1, 0, 0], [1, 0, 1, 0], [1, 0, 0, 1]])


def geom(shape, **more):
    return tag("geom", type=shape, **SHAPES[shape] | more)


def scene(bodies, fixed="", assets=""):
    """Each of `bodies` is the geoms of a free one."""
    rng = np.random.default_rng(0)
    hills = tag("hfield", name="hills", nrow=7, ncol=9, size=(0.4, 0.3, 0.08, 0.1), elevation=rng.random(63))
    world = fixed + "".join(tag("body", "<freejoint/>" + inner) for inner in bodies)
    parts = tag("option", tolerance=0), tag("asset", meshes(rng) + hills + assets), tag("worldbody", world)
    return mujoco.MjModel.from_xml_string(tag("mujoco", "".join(parts)))


def scattered(m, rng, spread=0.1, tilt=10.0, lanes=4):
    """With little tilt, faces and edges are nearly parallel."""
    count = lanes * m.nq // 7
    turns = UPRIGHT[rng.integers(4, size=count)] + rng.normal(0, tilt, (count, 4))
    return np.c_[rng.normal(0, spread, (count, 3)), turns].reshape(lanes, -1)


def by_pair(m, positions, **options):
    """For each two shapes, the contacts that are found and expected wherever either side has any."""
    contacts, d, results = Contacts(m, **options), mujoco.MjData(m), collections.defaultdict(list)
    for qpos in positions:
        for own, found in zip(qpos, contacts(qpos), strict=True):
            both = found, stock_contacts(m, d, own)
            for ids in np.unique(np.vstack(both)[:, :2], axis=0):
                shapes = tuple(mujoco.mjtGeom(kind).name[7:].lower() for kind in m.geom_type[ids.astype(int)])
                results[shapes].append([rows[(rows[:, :2] == ids).all(axis=1)] for rows in both])
    return results


@pytest.mark.parametrize(("real", "tolerance", "share"), [("double", 1e-9, 1.0), ("single", 1e-3, 0.98)])
def test_the_traced_functions_find_mujocos_contacts(real, tolerance, share):
    m = scene([geom(shape, margin=margin) for shape in TRACED for margin in (0, 0.01)], geom("cylinder", contype=0))
    rng = np.random.default_rng(0)
    results = by_pair(m, [scattered(m, rng, tilt=tilt) for tilt in (10, 0.01) * 40], real=real)
    for shapes in [*itertools.combinations_with_replacement(TRACED, 2), ("sphere", "cylinder")]:
        assert len(results[shapes]) > 50
        assert np.mean([same_contacts(*both, tolerance) for both in results[shapes]]) >= share, shapes


def test_parallel_capsules_and_stacked_boxes_have_each_contact_once():
    m = scene([geom(shape) for shape in ("capsule", "capsule", "box", "box")])
    qpos = np.tile([0.0, 0, 0, 1, 0, 0, 0], (4, 4, 1))
    qpos[:, 1, :3] = [(0.07, 0, z) for z in (0, 0.1, -0.25, 0.3)]
    qpos[:, 2, 0], qpos[:, 3, :3] = 1, [(1, 0, 0.17), (1.02, 0, 0.17), (1.02, 0.05, 0.17), (1, 0, 0.17)]
    qpos[3, 3, 6] = 0.3
    results = by_pair(m, [qpos.reshape(4, -1)])
    assert [len(found) for found, _ in results["capsule", "capsule"]] == [2, 2, 2]
    assert [len(found) for found, _ in results["box", "box"]] == [4, 4, 4, 8]
    assert all(same_contacts(*both) for own in results.values() for both in own)


def test_the_pairs_that_mujoco_iterates_on_get_its_contacts():
    """Its iteration can take another path after a change in the last bit, so not every one is the same."""
    m = scene(
        [geom(shape, margin=0.002) for shape in [*list(SHAPES)[1:], "ellipsoid", "cylinder", "mesh"]],
        geom("hfield", euler=(5, 0, 20)),
    )
    rng = np.random.default_rng(0)
    results = by_pair(m, [scattered(m, rng, 0.12) for _ in range(30)])
    assert len(results) == 24
    for shapes, own in results.items():
        assert all(len(found) and len(expected) for found, expected in own), shapes
        assert np.mean([same_contacts(*both, 1e-6) for both in own]) > 0.7, shapes


def test_spheres_on_rough_ground_have_mujocos_contacts_without_its_function(monkeypatch):
    """The rules at the triangles' edges have tolerances, at which the two can fall on different sides."""
    rng = np.random.default_rng(0)
    rough = tag("hfield", name="rough", nrow=30, ncol=40, size=(1, 0.6, 0.02, 0.1), elevation=rng.random(1200))
    balls = [geom("sphere", size=0.03), geom("sphere", size=0.018, margin=0.002)]
    m = scene(balls, geom("hfield", hfield="rough", pos=(0, 0, -0.03), euler=(0, 0, 30)), rough)
    monkeypatch.setattr(stock, "_stride", lambda: 0)
    positions = [scattered(m, rng) * np.tile([1, 1, 0.02, 1, 1, 1, 1], 2) for _ in range(150)]
    own = by_pair(m, positions)["hfield", "sphere"]
    assert sum(len(expected) > 2 for _, expected in own) > 300
    assert np.mean([same_contacts(*both, 1e-6) for both in own]) > 0.99


@pytest.mark.parametrize("disabled", ["", "MULTICCD"])
def test_capsules_on_a_wide_cylinder_have_mujocos_contacts(disabled):
    m = scene([geom("capsule"), geom("capsule", margin=0.004)], geom("cylinder", size=(1, 0.05), pos=(0, 0, -0.09)))
    m.opt.disableflags = int(getattr(mujoco.mjtDisableBit, f"mjDSBL_{disabled}", 0))
    rng = np.random.default_rng(0)
    positions = [scattered(m, rng, 0.2, 0.05) * np.tile([1, 1, 0.05, 1, 1, 1, 1], 2) for _ in range(50)]
    own = [both for both in by_pair(m, positions)["capsule", "cylinder"] if both[1][:, 2].min() > -0.04]
    assert {len(expected) for _, expected in own} == ({1} if disabled else {1, 2})
    assert len(own) > 50 and all(same_contacts(*both, 1e-6) for both in own)


def test_a_large_hull_rests_on_a_plane():
    points = np.random.default_rng(0).normal(size=(300, 3))
    ball = tag("mesh", name="ball", vertex=points / np.linalg.norm(points, axis=1)[:, None] * (0.1, 0.15, 0.2))
    m = scene([geom("mesh", mesh="ball")], '<geom type="plane" size="1 1 1" euler="9 0 0" margin="0.01"/>', ball)
    own = by_pair(m, [scattered(m, np.random.default_rng(1))] * 2, machine=ReferenceMachine)["plane", "mesh"]
    assert len(own) > 3 and all(same_contacts(*both) for both in own)


def test_among_many_pairs_none_is_missed_and_no_lane_minds_its_neighbours():
    """The bodies drift and turn, and some jump. One lane diverges and comes back."""
    stick = geom("capsule", size=(0.02, 0.1)) + geom("sphere", size=0.03, pos=(0, 0, 0.12))
    steps = "".join(geom("box", size=(0.1, 1, 0.02), pos=(0.3 * n - 0.5, 0, 0.1 * n)) for n in range(5))
    m, rng = scene([stick] * 5 + [geom("box") + geom("sphere", pos=(0.3, 0.3, 0))] * 5, steps), np.random.default_rng(0)
    together, alone, d, count = Contacts(m), Contacts(m), mujoco.MjData(m), 0
    for step in range(150):
        if step % 50 == 0:
            qpos, speeds = scattered(m, rng, 0.3), rng.normal(size=(4, m.nv)) * np.tile([1, 1, 1, 9, 9, 9], 10)
        for own, speed in zip(qpos, speeds, strict=True):
            mujoco.mj_integratePos(m, own, speed, 0.005)
        given = np.where((np.arange(4) == 3)[:, None] & (20 < step < 30), np.nan, qpos)
        found = together(given)
        assert np.array_equal(found[0], alone(qpos[0])[0])
        for own, rows in zip(given, found, strict=True):
            assert np.isnan(own[0]) or same_contacts(rows, stock_contacts(m, d, own))
            count += len(rows)
    assert count > 1000


def test_a_pair_whose_function_cannot_be_called_trips_a_guard_when_it_is_near(monkeypatch):
    monkeypatch.setattr(stock, "_stride", lambda: 0)
    contacts = Contacts(scene([geom("cylinder")], geom("ellipsoid")), machine=ReferenceMachine)
    contacts([[x, 0, 0, 1, 0, 0, 0] for x in (0.1, 0.139, 0.145, 2)])
    assert contacts.machine[contacts.program.tripped][0].tolist() == [1, 1, 0, 0]


def test_boxes_that_touch_trip_a_guard_under_a_release_with_other_rules_for_them(monkeypatch):
    monkeypatch.setattr(functions, "RELEASE", (3, 5))
    stepper = Stepper(scene([geom("box")], geom("box")))
    stepper.machine[stepper.data.inputs["qpos"]][0] = 0.1, 0.119, 0.121, 2
    stepper.machine.run(stepper.step)
    assert stepper.machine[stepper.machine.program.tripped][0].tolist() == [1, 1, 0, 0]


def test_whole_steps_match_while_bodies_tumble_on_a_step_and_on_each_other():
    floor = geom("box", size=(1, 1, 0.1), pos=(0, 0, -0.25)) + geom("box", size=(0.3, 1, 0.1), pos=(0.3, 0, -0.15))
    m, seen = scene([geom(shape) for shape in (*TRACED, "box")], floor), set()
    errors = step_errors(m, Stepper(m), 150, watch=lambda m, d: seen.update(map(tuple, m.geom_type[d.contact.geom])))
    assert len(seen) == 4 and not misses(errors)
