"""Ordinary Gymnasium environments on the twin: what compiles is right, and what does not is refused by line."""

import collections
import dataclasses
import enum
import linecache
import math
import random
import runpy
import time
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces, wrappers
from support import ROOT

from ars.engines import twin
from ars.engines.base import Unsupported
from ars.engines.loop import LoopEngine
from ars.engines.verify import zero_policy
from ars.envs.contract import GymSimulator, read_spaces
from ars.rollout.jobs import Rollout

COMPILED, REFUSED = [], []
SHARED, GAIN, CALLS, GENERATOR = np.zeros(2), 1.0, 0, np.random.default_rng(0)
SEEDS, STEPS = np.arange(20), 30


class Slider(gymnasium.Env):
    """A subclass says what a step pays, and may add to the reset."""

    action_space, observation_space = spaces.Box(-1, 1, (1,)), spaces.Box(-np.inf, np.inf, (1,), float)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x, self.t, self.pair = self.np_random.uniform(-1, 1), 0, np.zeros(2)
        self.begin()
        return np.array([self.x]), {}

    def begin(self):
        pass

    def pay(self, x):
        return -abs(x)

    def step(self, action):
        self.x, self.t = 0.8 * self.x + 0.5 * float(action[0]), self.t + 1
        return np.array([self.x]), self.pay(self.x), self.x > 1.6, self.t >= 25, {}


def compiles(kind):
    COMPILED.append(kind)
    return kind


def refused(kind):
    """The line that is to blame ends in a comment, with words that the reason must have."""
    REFUSED.append(kind)
    return kind


@compiles
class TwoNamesForOneArray(Slider):
    def begin(self):
        self.head, self.other = self.pair[:1], SHARED
        SHARED[:] = 1

    def pay(self, x):
        (self.pair if x > 0 else self.other)[0] += x
        self.head *= 0.5
        return self.pair[0] - 2 * SHARED[0]


@compiles
class DtypeThatDiffersByLane(Slider):
    def pay(self, x):
        tenth = np.float32(0.1) if x > 0 else 0.1
        return float(tenth * 3) * 1e9 % 1 + float(np.arange(3, dtype=np.int8)[2] * np.int8(self.t) * np.int8(5))


@compiles
class ManySubsteps(Slider):
    def pay(self, x):
        state = self.pair
        for _ in range(300):
            state = state + 0.001 * np.array([state[1], x - math.sin(state[0])])
        self.pair[:] = state
        return state[0]


@compiles
class LoopsThatEndByValue(Slider):
    def begin(self):
        while abs(goal := self.np_random.normal()) > 0.5:
            pass
        self.goal = goal

    def pay(self, x):
        turns = 0
        while x > self.goal:
            x, turns = x - 0.25, turns + 1
            if turns > 4:
                return -1
        return turns + sum(n * n for n in range(self.t % 4))


class Gear(enum.Enum):
    LOW, HIGH = 1, 3


@dataclasses.dataclass
class Wheel:
    spin: float = 0.0
    gear: Gear = Gear.LOW


Point = collections.namedtuple("Point", "x y")


@compiles
class ObjectsAsState(Slider):
    def begin(self):
        self.wheels = [Wheel(self.np_random.random()) for _ in range(3)]
        self.lead, self.place, self.seen = self.wheels[0], Point(0, 0), {0}

    def pay(self, x):
        self.lead = max(self.wheels, key=lambda wheel: wheel.spin * x)
        self.lead.spin -= 0.1 * self.lead.gear.value
        self.lead.gear = Gear.HIGH if x > 0.5 else Gear.LOW
        self.place = self.place._replace(y=self.place.x + x)
        self.seen.add(round(2 * x))
        match round(x):
            case 0:
                return sum(wheel.spin for wheel in self.wheels)
            case 1 | 2:
                return len(self.seen)
        return self.place.y


@compiles
class Histories(Slider):
    prices = np.random.default_rng(0).normal(size=200)

    def __init__(self):
        self.episodes, self.log = 0, []

    def begin(self):
        self.episodes += 1
        self.path, self.window, self.began = [0.0], collections.deque(maxlen=4), time.time()

    def pay(self, x):
        self.log.append({"x": x, "when": time.time() - self.began, "text": f"{self.episodes}: {x:.2f}"})
        self.path.append(x)
        self.window.append(np.array([x, self.t]))
        recent = self.prices[max(0, self.t - 5) : self.t].mean() + self.prices[self.t : self.t + 3].max()
        return self.path[-2] + np.mean(self.path[-3:]) + np.mean(self.window, axis=0)[0] + recent


@compiles
class Exceptions(Slider):
    def pay(self, x):
        try:
            return math.log(x) + [1, 2][int(4 * x)]
        except IndexError:
            return 7
        except ValueError:
            return 1 / (x + 3)
        finally:
            self.x *= 0.9


@compiles
class EveryKindOfDraw(Slider):
    def begin(self):
        self.own, self.order = np.random.default_rng(self.np_random.integers(99)), self.np_random.permutation(4)

    def pay(self, x):
        rng = self.own if x > 0 else self.np_random
        modern = rng.normal(x, 2) + rng.poisson(3) + rng.gamma(2, 3) + rng.binomial(9, 0.3) + rng.exponential()
        modern += rng.choice(3, p=[0.2, 0.5, 0.3]) + rng.choice(self.order, 2, replace=False)[0] + rng.beta(1, 2)
        legacy = np.random.randn(3)[2] + np.random.randint(5) + np.random.choice([1, 5]) + np.random.uniform(0, 3)
        plain = random.gauss(0, 1) + random.choice([1, 2, 4]) + random.randint(0, 9) + random.random()
        return modern + legacy + plain


@compiles
class ResetThatNeedsPython(Slider):
    def begin(self):
        self.spectrum = np.abs(np.fft.rfft(self.np_random.normal(size=8)))
        self.weight = 5.0 if self.np_random.random() < 0.3 else 1.0

    def pay(self, x):
        return self.weight * self.spectrum[self.t % 5] * x + self.np_random.normal()


@compiles
class Structured(gymnasium.Env):
    action_space = spaces.Dict(a=spaces.Discrete(3, start=1), b=spaces.Tuple([spaces.Box(0, 1), spaces.MultiBinary(2)]))
    observation_space = spaces.Dict(cell=spaces.Discrete(4), rest=spaces.Tuple([spaces.Box(-9, 9, (2,))]))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cell = int(self.np_random.integers(4))
        return {"cell": self.cell, "rest": ([0, 0],)}, {}

    def step(self, action):
        self.cell = (self.cell + action["a"]) % 4
        size, bits = action["b"]
        return {"cell": self.cell, "rest": (size * bits,)}, np.array([size[0]]), None, bool(bits.all()), {}


@refused
class CountsInAGlobal(Slider):
    def pay(self, x):
        global CALLS
        CALLS += 1  # later episode
        return CALLS


@refused
class KeepsADefault(Slider):
    def pay(self, x, last=[0.0]):  # noqa: B006
        change, last[0] = x - last[0], x  # later episode
        return change


@refused
class HardensAfterARareWin(Slider):
    won = False

    def begin(self):
        self.goal = 2.0 if self.won else 1.0

    def pay(self, x):
        self.won = x > 99  # changes `won`
        return x - self.goal


@refused
class HardensInAResetThatNeedsPython(Slider):
    wins = 0

    def begin(self):
        open("/dev/null").close()  # earlier ones left in `wins`
        self.weight = 1 + self.wins // 100

    def pay(self, x):
        self.wins += x > 99
        return x * self.weight


@refused
class KeysInEitherOrder(Slider):
    def pay(self, x):
        prices = {}
        for name in ("a", "b") if x > 0 else ("b", "a"):
            prices[name] = ord(name)
        return x * next(iter(prices.values()))  # order varies


@refused
class KeyThatMovesToTheEnd(Slider):
    def begin(self):
        self.prices = {"a": 1.0, "b": 2.0}

    def pay(self, x):
        first, _ = self.prices.values()  # order varies
        self.prices["a"] = self.prices.pop("a")
        return x * first


@compiles
class KeysInEitherOrderThatAreOnlyLookedUp(Slider):
    def pay(self, x):
        prices, some = {}, {}
        for name in ("a", "b") if x > 0 else ("b", "a"):
            prices[name] = len(prices)
        for name in "abc":
            if name != "b" or x > 0.2:
                some[name] = x + ord(name)
        return prices["a"] + list(some.values())[1]


@refused
class ReadsTheClock(Slider):
    def pay(self, x):
        return x + (time.time() < 0)  # the clock


@refused
class DrawsFromAnUnseededGenerator(Slider):
    def pay(self, x):
        return GENERATOR.normal()  # self.np_random


@refused
class CatchesEverything(Slider):
    def pay(self, x):
        try:
            return np.fft.fft([x, 1])[1].real  # calls fft
        except Exception:
            return 0.0


@refused
class OpensAFileAtTheEnd(Slider):
    def pay(self, x):
        if self.t == 5:
            open("/dev/null").close()  # calls open
        return x


def played(engine, env):
    policy, rng = zero_policy(*read_spaces(env)), np.random.default_rng(0)
    params = rng.normal(0, 0.3, (len(SEEDS), policy.params.size))
    noise = rng.normal(0, 0.7, (len(SEEDS), STEPS, policy.network.outputs))
    return engine.run(Rollout(policy, STEPS, record=True), params, SEEDS, noise)


def assert_as_python(engine, env, replays=0, tolerance=1e-6):
    found, expected = played(engine, env), played(LoopEngine(GymSimulator(env), read_spaces(env)[0]), env)
    assert (found.endings.tolist(), found.lengths.tolist()) == (expected.endings.tolist(), expected.lengths.tolist())
    for ours, plain in zip(found.trajectories, expected.trajectories, strict=True):
        np.testing.assert_allclose(ours.observations, plain.observations, tolerance, tolerance)
        np.testing.assert_allclose(ours.rewards, plain.rewards, tolerance, tolerance)
    assert bool(found.replayed) == bool(replays)
    return found


def crane():
    return runpy.run_path(str(ROOT / "examples" / "crane.py"))["Crane"]()


@pytest.mark.parametrize("kind", [*COMPILED, crane])
def test_whole_episodes_are_those_of_python(kind):
    engine = twin.build(kind())
    assert_as_python(engine, kind())
    assert ("resets run in Python" in engine.remark) == (kind is ResetThatNeedsPython)


def pendulum():
    return gymnasium.make("Pendulum-v1")


def cart():
    return gymnasium.make("CartPole-v1", max_episode_steps=17)


@pytest.mark.parametrize(
    "make",
    [
        lambda: wrappers.TransformReward(wrappers.ClipAction(pendulum()), lambda r: 0.1 * r if r > -5 else -1),
        lambda: wrappers.ClipReward(wrappers.RescaleAction(pendulum(), np.float32(0), np.float32(3)), -3, 0),
        lambda: wrappers.RecordEpisodeStatistics(wrappers.FrameStackObservation(cart(), 3)),
        lambda: wrappers.StickyAction(wrappers.DelayObservation(wrappers.TimeAwareObservation(cart()), 2), 0.25),
        lambda: wrappers.FlattenObservation(wrappers.FilterObservation(Structured(), ["cell"])),
        lambda: wrappers.DtypeObservation(wrappers.ReshapeObservation(pendulum(), (3, 1)), np.float64),
    ],
)
def test_gymnasiums_wrappers_compile(make):
    assert_as_python(twin.build(make()), make(), tolerance=1e-4)


def test_a_running_normalizer_is_refused():
    with pytest.raises(Unsupported, match=r"wrappers.*which a later episode then reads"):
        twin.build(wrappers.NormalizeObservation(cart()))


@pytest.mark.parametrize("kind", REFUSED)
def test_a_refusal_gives_the_file_the_line_and_the_reason(kind):
    with pytest.raises(Unsupported) as refusal:
        twin.build(kind())
    number, _, rest = str(refusal.value).partition(f"{__file__}, line ")[2].partition(" ")
    line = Path(__file__).read_text().splitlines()[int(number) - 1].strip()
    assert rest.startswith(f"(`{line}`)") and line.split("  # ")[1] in rest.partition("`)")[2]


def test_a_rare_branch_that_cannot_be_compiled_is_played_in_python():
    class Rare(Slider):
        def pay(self, x):
            return float(np.fft.fft([x, 1])[1].real) if x > 0.9 else x

    found = assert_as_python(twin.build(Rare()), Rare(), replays=True)
    ((reason, count),) = found.replayed.items()
    assert "calls fft" in reason and count == sum(path.observations[1:].max() > 0.9 for path in found.trajectories)


def test_what_the_step_raises_is_raised():
    class Short(Slider):
        prices = np.arange(20.0)

        def pay(self, x):
            return self.prices[self.t] if x < -0.8 else x

    with pytest.raises(IndexError, match="out of bounds"):
        played(twin.build(env := Short()), env)


@pytest.mark.parametrize("change", ["attribute", "global", "method", "item"])
def test_a_constant_that_changes_is_compiled_again(change, monkeypatch):
    class Weighted(Slider):
        weight, table = 1.0, np.ones(2)

        def pay(self, x):
            return self.weight * GAIN * self.table[1] * x

    engine = twin.build(env := Weighted())
    before = played(engine, env).returns
    {
        "attribute": lambda: setattr(env, "weight", 2.0),
        "global": lambda: monkeypatch.setitem(globals(), "GAIN", 2.0),
        "method": lambda: setattr(Weighted, "pay", lambda self, x: 2 * x),
        "item": lambda: env.table.fill(2),
    }[change]()
    assert played(engine, env).returns.tolist() == (2 * before).tolist()


@pytest.mark.parametrize(("kept", "reason"), [("", "source cannot be found"), ("3 * x", "no longer matches")])
def test_source_that_is_not_what_runs_is_refused(kept, reason):
    text, names, file = "def pay(self, x):\n    return 2 * x\n", {}, f"<cell {len(kept)}>"
    exec(compile(text, file, "exec"), names)
    if kept:
        linecache.cache[file] = 0, None, text.replace("2 * x", kept).splitlines(True), file
    with pytest.raises(Unsupported, match=reason):
        twin.build(type("Edited", (Slider,), {"pay": names["pay"]})())


def test_numbers_in_info_are_measured_as_in_python():
    class Telling(Slider):
        def step(self, action):
            *results, _ = super().step(action)
            info = {"text": "far", "speed_x": np.float32(self.x), "speeds": self.pair}
            return *results, info | {"speed_up": self.x > 0.5} if self.x > 0 else info

    keys, env = ["speed*", "absent"], Telling()
    found = played(twin.build(Telling(), info_keys=keys), env).info
    expected = played(LoopEngine(GymSimulator(env), read_spaces(env)[0], keys), env).info
    assert found.keys() == expected.keys() == {"speed_x", "speed_up"}
    for key, rows in expected.items():
        np.testing.assert_allclose(found[key], rows, 1e-6, 1e-6)


def test_an_observation_with_text_is_refused():
    env = wrappers.TransformObservation(Slider(), lambda _: ("a",), spaces.Tuple([spaces.Text(1, charset="ab")]))
    with pytest.raises(Unsupported, match="has a Text"):
        twin.build(env)
