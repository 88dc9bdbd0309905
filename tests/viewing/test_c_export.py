import ctypes
import re
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces as gym
from support import ROOT

import ars
from ars.policy import spaces
from ars.policy.actions import ActionMap
from policies import ACTIONS, MEMORIES, NETWORKS, episode, make_policy, samples

pytestmark = pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")

STRICT = ["-std=c99", "-Wall", "-Wextra", "-Werror", "-pedantic", "-Wshadow", "-Wdouble-promotion", "-Wconversion"]
DRIVER = """
int test_NAME(void) { return NAME_self_test(); }
long play_NAME(int steps, const float *observations, float *actions) {
    NAME_state state;
    memset(&state, 0x55, sizeof state);
    NAME_reset(&state);
    for (int i = 0; i < steps; ++i) NAME_act(&state, observations + i * UPPER_INPUTS, actions + i * UPPER_OUTPUTS);
    return (long)state.bad_inputs;
}
"""


def compiled(names, *flags):
    """All the headers in one file, each twice. `names` maps a file to its C name."""
    includes = "".join(f'#include "{file}"\n' * 2 for file in names)
    drivers = (DRIVER.replace("NAME", name).replace("UPPER", name.upper()) for name in names.values())
    Path("all.c").write_text(includes + "".join(drivers))
    subprocess.run(["cc", *STRICT, *flags, "-shared", "-fPIC", "all.c", "-o", "all.so", "-lm"], check=True)
    return ctypes.CDLL(str(Path("all.so").resolve()))


def played(library, name, observations, shape):
    given, actions = np.array(observations, np.float32), np.zeros(shape, np.float32)
    bad_inputs = getattr(library, f"play_{name}")(len(given), given.ctypes, actions.ctypes)
    return actions, bad_inputs


@pytest.mark.parametrize(("kinds", "level"), [(NETWORKS, "-O0"), (MEMORIES, "-O2")], ids=["plain", "memory"])
def test_every_kind_of_policy_acts_the_same_in_c(kinds, level):
    policies = {
        f"{actions}_{kind}".replace(" ", "_"): make_policy(actions, **details)
        for actions in ACTIONS
        for kind, details in kinds.items()
    }
    library = compiled({ars.export(policy, f"{name}.h"): name for name, policy in policies.items()}, level)
    for name, policy in policies.items():
        expected = episode(policy, observations := samples(policy, 200))
        assert len(np.unique(expected, axis=0)) > 1
        found, bad_inputs = played(library, name, observations, expected.shape)
        np.testing.assert_allclose(found, expected, rtol=0, atol=1e-5, err_msg=name)
        assert bad_inputs == getattr(library, f"test_{name}")() == 0


def test_a_shipped_policy_acts_the_same_along_its_episode():
    policy, env = ars.load(ROOT / "policies/Pendulum-v1.npy"), gymnasium.make("Pendulum-v1")
    observations = [env.reset(seed=0)[0]]
    for _ in range(199):
        observations.append(env.step(policy.act(observations[-1]))[0])
    found, _ = played(compiled({ars.export(policy, "walk.h"): "walk"}), "walk", observations, (200, 1))
    np.testing.assert_allclose(found, episode(policy, observations), rtol=0, atol=1e-5)


def test_the_self_test_fails_on_a_damaged_weight():
    path = ars.export(make_policy(history=2), "walk.h")
    text = path.read_text()
    path.write_text(text.replace("walk_weights1[40] = {\n", "walk_weights1[40] = {\n    0.1f +"))
    assert compiled({path: "walk"}).test_walk() > 0


def test_a_bad_reading_is_counted_and_leaves_the_memory_sound():
    policy = make_policy(**MEMORIES["all"])
    observations = np.array(samples(policy, 6), float)
    mended = observations.copy()
    observations[1, 0], observations[2, 1], mended[1, 0] = np.nan, np.inf, policy.obs_mean[0]
    found, bad_inputs = played(compiled({ars.export(policy, "walk.h"): "walk"}), "walk", observations, (6, 4))
    assert bad_inputs == 2
    np.testing.assert_allclose(found, episode(policy, mended), atol=1e-5)


def test_any_stem_gives_valid_names_and_text_stays_in_its_comment():
    odd = "*/ #error /* ??/\n\\\r*\\\n/\u202e 90° \ud800\0 **// ???/ {name} *\\"
    io = {
        "inputs": [odd, "hip angle (rad)", "c", "d", "??/"],
        "outputs": ["knee (rad), gain 40", odd, "", odd],
        "rate": 50,
    }
    replace(make_policy(), env="*/ #error /* ??/\n", io=io).save("odd.npy")
    names = {"go1-v2.final": "go1_v2_final", "3 legs": "policy_3_legs", "int": "int", "ходьба": "policy", "__a*": "a"}
    library = compiled({ars.export("odd.npy", f"{stem}.h"): name for stem, name in names.items()})
    assert [getattr(library, f"test_{name}")() for name in names.values()] == [0] * 5
    comment = Path("int.h").read_text("utf-8").partition("*/")[0]
    for line in ("50 Hz", "observation[1]    hip angle (rad)", "action[0]    knee (rad), gain 40", "90°", "action[3]"):
        assert line in comment


def test_two_policies_under_one_name_do_not_pass_for_each_other():
    first, second = ars.export(make_policy(), "a-b.h"), ars.export(make_policy(bias=True), "a_b.h")
    Path("both.c").write_text(f'#include "{first}"\n#include "{second}"\n')
    assert subprocess.run(["cc", "-fsyntax-only", "both.c"], capture_output=True).returncode


def test_what_c_cannot_hold_is_refused():
    far = replace(make_policy("discrete"), actions=ActionMap(spaces.describe(gym.Discrete(4, start=2**30))))
    for policy, message in ((far, "exact only up to"), (make_policy(hidden=(1000, 1000)), "at most 1,000,000")):
        with pytest.raises(ars.InputError, match=message):
            ars.export(policy, format="c")


def test_a_robots_header_names_its_joints_and_drives_it_to_the_same_score():
    pytest.importorskip("mujoco")
    robot, short = ROOT / "examples/pup.xml", {"engine": "gym", "workers": 0, "episode_length": 25}
    ars.train(robot, iterations=1, directions=2, top=2, starts=1, action_filter=0.3, seed=0, logdir="pup", **short)
    library = compiled({ars.export("pup", "pup.h"): "pup"})
    comment = Path("pup.h").read_text().partition("*/")[0]
    assert "Control rate: 50 Hz" in comment
    assert re.search(r"observation\[\d+\] .*velocity of front_left_knee", comment)
    assert re.search(r"action\[11\] .*hind_right_knee", comment)
    assert re.search(r"Target of hind_right_knee \(rad\).*kp \d", comment)

    class InC:
        def reset(self):
            self.seen = []

        def act(self, observation):
            self.seen.append(observation)
            return played(library, "pup", self.seen, (len(self.seen), 12))[0][-1]

    expected = ars.evaluate("pup", episodes=2, **short).returns
    assert ars.evaluate(InC(), robot, episodes=2, **short).returns == pytest.approx(expected, rel=1e-4)
