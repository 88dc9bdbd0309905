"""Seeded MJCF models: trees, joints, geoms, contact settings, actuators and options."""

import mujoco
import numpy as np

SHAPES = {"sphere": 1, "capsule": 2, "ellipsoid": 3, "cylinder": 2, "box": 3, "mesh": 0}


def words(values):
    return " ".join(str(value) for value in np.ravel(values))


def tag(name, inner="", /, **attributes):
    given = " ".join(f'{key}="{words(value)}"' for key, value in attributes.items() if value is not None)
    return f"<{name} {given}>{inner}</{name}>"


def meshes(rng):
    """A cloud of points with triangles for faces, and a prism with two faces of nine corners."""
    angles = np.sort(rng.uniform(0, 0.5, 9) + np.arange(9)) * 2 * np.pi / 9
    prism = [(0.125 * np.cos(a), 0.09 * np.sin(a), z) for a in angles for z in (-0.0625, 0.0625)]
    return tag("mesh", name="cloud", vertex=rng.normal(0, 0.06, (30, 3))) + tag("mesh", name="prism", vertex=prism)


class Writer:
    def __init__(self, seed, most_bodies=5):
        self.rng = np.random.default_rng(seed)
        self.joints, self.geoms, self.bodies = [], [], 0
        self.most_bodies = self.rng.integers(1, most_bodies + 1)
        self.aligned = self.maybe(0.25)  # Zeros and ones, which the tracer folds.
        self.planar = self.aligned and self.maybe(0.5)
        self.solids = self.maybe(0.6)

    def maybe(self, chance, value=True):
        return value if self.rng.random() < chance else None

    def pick(self, *options):
        return options[self.rng.integers(len(options))]

    def turn(self):
        return None if self.aligned else self.rng.normal(size=4)

    def softness(self, suffix=""):
        u = self.rng.uniform
        solref = self.pick(None, (u(0.002, 0.05), u(0.5, 1.5)), (-u(500, 3000), -u(20, 100)))
        solimp = (u(0.3, 0.9), u(0.8, 0.99), u(0.001, 0.05), u(0.1, 0.9), self.pick(1, 2, 2, u(1, 4)))
        return {f"solref{suffix}": solref, f"solimp{suffix}": self.maybe(0.5, solimp)}

    def surface(self):
        u = self.rng.uniform
        return self.softness() | {
            "condim": self.pick(1, 3, 3, 4, 6),
            "friction": (u(0.1, 1.5), u(0.001, 0.05), u(0.001, 0.02)),
            "margin": self.maybe(0.3, u(0, 0.02)),
            "priority": self.maybe(0.3, self.pick(-1, 1)),
        }

    def geom(self):
        shape = self.pick(*SHAPES) if self.solids else self.pick("sphere", "capsule")
        self.geoms.append(name := f"g{len(self.geoms)}")
        is_round = shape in ("sphere", "capsule")
        return tag(
            "geom",
            name=name,
            type=shape,
            size=self.rng.uniform(0.04, 0.13, SHAPES[shape]) if SHAPES[shape] else None,
            mesh=None if SHAPES[shape] else self.pick("cloud", "prism"),
            pos=self.rng.normal(0, 0.05, 3) * [1, not self.planar, 1],
            quat=self.turn() if is_round else self.rng.normal(size=4),
            contype=self.pick(1, 3) if is_round or self.maybe(0.05) else 1,
            conaffinity=2 if is_round or self.maybe(0.05) else 0,
            gap=self.maybe(0.005, 0.001),
            **self.surface(),
        )

    def joint(self, kind, axis=None):
        u, name = self.rng.uniform, f"j{len(self.joints)}"
        self.joints.append((name, kind))
        if axis is None:
            axis = (0, 1, 0) if self.planar else self.pick(*np.eye(3)) if self.aligned else self.rng.normal(size=3)
        single = kind in ("hinge", "slide")
        return tag(
            "joint",
            name=name,
            type=kind,
            axis=axis,
            pos=None if self.aligned or kind == "free" else self.rng.normal(0, 0.05, 3),
            range=None if kind == "free" else self.maybe(0.5, (-u(0.1, 0.5) * single, u(0.1, 0.5))),
            margin=self.maybe(0.2, u(0, 0.05)),
            ref=self.maybe(0.2 * single, u(-0.1, 0.1)),
            springref=self.maybe(0.2 * single, u(-0.3, 0.3)),
            stiffness=self.maybe(0.3, u(0, 10)),
            damping=self.maybe(0.5, u(0, 1)),
            armature=u(0.005, 0.05),
            frictionloss=self.maybe(0.3, u(0, 2)),
            actuatorfrcrange=self.maybe(0.3 * single, (-u(0.5, 3), u(0.5, 3))),
            **self.softness("limit"),
            **self.softness("friction"),
        )

    def body(self, root):
        self.bodies += 1
        name = f"b{self.bodies}"
        if root and self.planar:
            inner = self.joint("slide", (1, 0, 0)) + self.joint("slide", (0, 0, 1)) + self.joint("hinge")
        else:
            chains = [["hinge"]] * 3 + [["slide"], ["ball"], ["slide", "hinge"], ["hinge", "hinge"], ["slide", "ball"]]
            kinds = ["free"] if root and self.maybe(0.7) else self.pick(*chains, *[[]] * (not root))
            inner = "".join(self.joint(kind) for kind in (["hinge"] if self.planar else kinds))
        inner += "".join(self.geom() for _ in range(self.pick(1, 1, 2)))
        while self.bodies < self.most_bodies and self.maybe(0.7):
            inner += self.body(root=False)
        position = self.rng.normal(0, 0.15, 3) * [1, not self.planar, not root] + [0, 0, 0.2 * root]
        return tag("body", inner, name=name, pos=position, quat=self.turn(), gravcomp=self.maybe(0.005, 1))

    def actuator(self, joint):
        u = self.rng.uniform
        kind, own = self.pick(
            ("motor", {}),
            ("position", {"kp": u(1, 20), "kv": u(0, 1)}),
            ("velocity", {"kv": u(0, 1)}),
            (
                "general",
                {
                    "gaintype": "affine",
                    "biastype": "affine",
                    "gainprm": u(-1, 1, 3) * [3, 1, 0.1],
                    "biasprm": u(-1, 0, 3),
                },
            ),
        )
        limits = {"ctrlrange": self.maybe(0.5, (-0.5, 0.7)), "forcerange": self.maybe(0.5, (-u(0.2, 3), u(0.2, 3)))}
        return tag(kind, joint=joint, gear=self.pick(1, u(-3, 3)), **own, **limits)

    def contacts(self):
        u, inner = self.rng.uniform, ""
        if self.maybe(0.3):
            settings = {"condim": self.pick(1, 3, 4, 6), "friction": u(0.2, 1, 5) * [1, 1, 0.02, 0.01, 0.01]}
            inner += tag(
                "pair", geom1=self.pick(*self.geoms), geom2="floor", margin=u(0, 0.01), **settings, **self.softness()
            )
        if len(self.geoms) > 3 and self.maybe(0.2):
            inner += tag("pair", geom1=self.geoms[-1], geom2=self.geoms[0], condim=self.pick(1, 3, 6))
        if self.bodies > 2 and self.maybe(0.3):
            inner += tag("exclude", body1="b1", body2="b3")
        return tag("contact", inner)

    def options(self):
        u = self.rng.uniform
        flags = "eulerdamp refsafe filterparent clampctrl gravity limit frictionloss contact constraint spring"
        return tag(
            "option",
            tag("flag", **{flag: self.maybe(0.02 if flag == "spring" else 0.06, "disable") for flag in flags.split()}),
            timestep=self.pick(0.002, 0.005),
            integrator=self.pick("Euler", "RK4", "implicitfast"),
            cone=self.pick("pyramidal", "elliptic"),
            impratio=self.pick(1, 10, 100, u(0.5, 3)),
            gravity=None if self.aligned else u(-2, 2, 3) - [0, 0, 9],
            density=self.maybe(0.1, u(1, 500)),
            viscosity=self.maybe(0.1, u(0, 1)),
            wind=self.maybe(0.5, u(-1, 1, 3)),
            tolerance=0,
        )

    def xml(self):
        slope = None if self.aligned else self.maybe(0.4, self.rng.normal(0, 0.1, 3))
        world = tag("geom", name="floor", type="plane", size=(1, 1, 1), euler=slope, **self.surface())
        while self.bodies < self.most_bodies:
            world += self.body(root=True)
        driven = [name for name, kind in self.joints * 2 if kind in ("hinge", "slide") and self.maybe(0.4)]
        parts = (
            tag("asset", meshes(self.rng)),
            tag("worldbody", world),
            tag("actuator", "".join(map(self.actuator, driven))),
        )
        return tag("mujoco", tag("compiler", angle="radian") + self.options() + "".join(parts) + self.contacts())


def random_model(seed, most_bodies=5):
    return mujoco.MjModel.from_xml_string(Writer(seed, most_bodies).xml())
