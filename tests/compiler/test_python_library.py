"""Kinds of code that published environments use, against Python itself."""

import math
from dataclasses import dataclass

import gymnasium
import numpy as np
import pytest
from interpreting import assert_as_python, traced

from ars.compiler.python import heap, statements
from ars.compiler.python.refusals import Refusal
from ars.engines import twin
from ars.engines.base import Unsupported
from ars.envs.building import BuiltEnv
from benchmarks.published import Trial

scipy = pytest.importorskip("scipy")
ROWS = np.random.default_rng(0).normal(0, 1.2, (8, 6))
GRID = np.random.default_rng(1).normal(size=(8, 8))


@dataclass
class Site:
    price: float
    route: list


SITES = [Site(n / 7, list(range(n % 3 + 1))) for n in range(320)]
MOVES = {
    state: {move: [(0.5, state + move, move == 1, -1 if move else 0.5)] for move in range(3)} for state in range(110)
}
WALLS = [(n / 3, 1 - n / 9) for n in range(8)]
COSTS = {(row, column): row - column / 3 for row in range(5) for column in range(5) if row != column}


class Resetting:
    def __set__(self, owner, value):
        vars(owner)["table"] = value


class Graph:
    table = Resetting()

    def __init__(self):
        self.table = [1.0, 2.0]


GRAPH = Graph()


def positives(x):
    return [value for value in x.tolist() if value > 0]


def from_a_long_list_of_objects(x):
    site = SITES[int(abs(x[0]) * 200) % 320]
    return [site.price, len(site.route), site.route[-1], sum(site.route)]


def from_nested_dicts(x):
    chance, state, ends, reward = MOVES[int(abs(x[0]) * 60)][int(np.argmax(x[:3]))][0]
    return [chance, state, ends, float(reward)]


def through_masks(x):
    grid = GRID * x[0]
    grid[:, grid[0] > 0] = -1
    grid[grid[:, 1] < 0, 2] = x[1]
    grid[int(np.argmax(x)), grid[2] < 0] = 3
    return grid


def what_a_long_mask_picks(x):
    grid = GRID + x[0]
    free = np.argwhere(grid > 2)
    if len(free) == 0:
        return np.zeros(7)
    far, own = np.linalg.norm(free - x[1:3], axis=1), grid[grid > 2]
    spreads = own.std() + own[own < 3].sum() + free.mean(axis=0)[1] + sum(row * column for row, column in free)
    return np.array([*free[len(free) // 2], *free[np.argmin(far)], far.max(), spreads, own.size])


def through_a_long_mask(x):
    grid, other = GRID * x[0], GRID.T + x[1]
    grid[grid > 0.3] -= x[2]
    low = other < 0
    grid[low] = np.maximum(other[low], -1) / grid[low]
    rows, columns = np.where(other > 1)
    grid[columns, rows] = other[rows, columns] * 2
    return grid


def rays_against_walls(x):
    nearest = np.zeros(6)
    for ray, angle in enumerate(np.linspace(0, 6, 6)):
        for left, right in WALLS:
            if (gap := x[0] * math.cos(x[2] * angle + left) + math.exp(x[1] * angle * right / 9)) > nearest[ray]:
                nearest[ray] = gap
    return nearest


def a_set_in_any_order(x):
    cells, grid = {(int(x[n] > 0), int(x[n + 1] > 0) + 1) for n in range(4)}, np.zeros((2, 3))
    for row, column in cells:
        grid[row, column] = 2
    return grid + min(abs(row - x[0]) + column for row, column in cells) + sorted(cells)[0][1]


def a_loop_that_only_raises(x):
    for _ in range(int(x[0] * -2)):
        raise ValueError
    return x[1]


def zipped_choices(x):
    points = x[:4] if x[0] > 0 else x[::-1]
    return sum(a * b for a, b in zip(points[::2], points[1::2], strict=True))


FORMS = {
    "objects": from_a_long_list_of_objects,
    "dicts": from_nested_dicts,
    "pairs as keys": lambda x: COSTS[int(np.argmax(x[:5])), int(np.argmax(x[1:]))] + COSTS.get((x[0] > 0, 9), 1),
    "masks": through_masks,
    "picked": what_a_long_mask_picks,
    "through a long mask": through_a_long_mask,
    "picked by count": lambda x: np.cumsum(np.tile(x, 3)[np.tile(x, 3) > 0])[-3:].sum(),
    "from an empty list": lambda x: [[], [1.0]][int(x[0] > 0)][int(x[1] > 1)],
    "set": a_set_in_any_order,
    "raising loop": a_loop_that_only_raises,
    "zip": zipped_choices,
    "places": lambda x: np.vstack(np.where(x.reshape(2, 3) > 0)).sum(1),
    "descriptor": lambda x: GRAPH.table[1] * x[0] + positives(x).__len__(),
    "text": lambda x: len(",".join(str(n) for n in range(3))) + len({"log": "{}".format(x[0])}),  # noqa: UP032
    "summaries": lambda x: [f(positives(x * x[0] - 1)) for f in (np.mean, np.std, np.var, np.sum)],
    "extremes": lambda x: np.max(positives(x * x[0] - 1)) - np.min(positives(x * x[0] - 1)),
    "tail": lambda x: np.mean((own := positives(x))[-min(2, len(own)) :]) + sum(own[max(0, len(own) - 3) :]),
    "calculus": lambda x: np.gradient(x, 0.5) + np.polyfit(np.arange(6), x, 2)[1] + np.polyfit(x, x**2, 1)[0],
    "quantiles": lambda x: np.percentile(x, [10, 75]) + np.quantile(x.reshape(2, 3), 0.3, 1),
    "nan": lambda x: [f(np.sqrt(x[:3])) for f in (np.nanmax, np.nanmin, np.nanmean)],
    "covariance": lambda x: np.cov(x[:3], x[3:]) + np.corrcoef(x.reshape(2, 3)),
    "counts": lambda x: np.bincount((x > 0) + 1, minlength=4) + np.bincount(np.argsort(x)[:2] % 4, x[:2], 4),
    "axes": lambda x: np.apply_along_axis(np.cumsum, 0, x.reshape(2, 3)) + np.meshgrid(x[:3], x[4:])[1],
    "weights": lambda x: np.average(x.reshape(3, 2), 0, [1, 2, 3]) + np.take_along_axis(x, np.argsort(x), 0)[:2],
    "erf": lambda x: [math.erf(x[0]), math.erf(x[1] / 50), math.erfc(x[2] * 4) / math.exp(-16 * max(x[2], 0) ** 2)],
    "special": lambda x: scipy.special.expit(x) + scipy.special.softmax(x) + scipy.special.logsumexp(x),
    "normal": lambda x: (
        scipy.stats.norm.cdf(x, 0.5, 2) + scipy.stats.norm(x[0], 3).pdf(x[1]) + scipy.stats.t.ppf(0.9, 3)
    ),
}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", FORMS)
def test_a_form(name):
    FORMS[name](np.linspace(1, 2, 6)[[1, 0, 5, 2, 3, 4]] * [1, 1, 1, 1, 1, 3])  # SciPy imports its parts on first use.
    assert_as_python(FORMS[name], ROWS)


def test_long_loops_over_rows_stay_loops(monkeypatch):
    monkeypatch.setattr(statements, "_MOST_UNROLLED", 10)
    monkeypatch.setattr(statements, "_MOST_UNROLLED_ROWS", 100)
    monkeypatch.setattr(heap, "MOST_OPERATIONS", 3000)  # Too few to write them out.
    assert_as_python(rays_against_walls, ROWS[:2])


def test_a_set_whose_order_matters_is_refused():
    def last(x):
        grid = np.zeros(1)
        for cell in {int(x[0] * 9), int(x[1] * 9)}:
            grid[0] = cell
        return grid

    with pytest.raises(Refusal, match="and so does their order"):
        traced(last, ROWS)


def test_a_change_to_one_of_many_objects_is_not_lost():
    def sell(x):
        SITES[int(abs(x[0]) * 200) % 320].price = 0.0
        return SITES[0].price

    with pytest.raises(Refusal, match="changes one of over 300 objects"):
        traced(sell, ROWS)


def swing(t, y, push=0.0):
    return [y[1], push * t - 9 * np.sin(y[0]) - y[1]]


@pytest.mark.parametrize(
    ("solve", "rtol"),
    [
        (lambda x: scipy.integrate.solve_ivp(swing, (0, 0.7), x[:2], args=(x[2],)).y[:, -1], 1e-10),
        (lambda x: scipy.integrate.solve_ivp(swing, [0, 0.3], x[:2], "RK23", [0, 0.1, 0.3], max_step=0.1).y, 1e-10),
        (lambda x: 2 + scipy.integrate.odeint(lambda y, t: -y * t, x[0], [0, 0.1, 0.2]), 1e-6),
    ],
)
def test_scipys_integrators(solve, rtol):
    solve(ROWS[0])
    assert_as_python(solve, ROWS[:4], rtol)


def test_only_the_last_of_the_integrators_own_points_is_known():
    with pytest.raises(Refusal, match="Give solve_ivp a t_eval"):
        traced(lambda x: scipy.integrate.solve_ivp(swing, (0, 1), x[:2]).y.mean(), ROWS)


class Task(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (1,), float)
    action_space = gymnasium.spaces.Box(-1, 1, (1,), float)

    def __init__(self, score):
        self.score = score

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.history, self.log, self.time = [], {}, 0
        return np.zeros(1), {}

    def step(self, action):
        self.log[self.time] = push = float(action[0])
        self.time += 1
        if push > -0.8:
            self.history.append(push)
        return np.array([push]), float(self.score(self)), False, False, {}


def assert_plays_as_python(score, steps):
    trial = Trial(BuiltEnv(Task(score), steps, None), episodes=4)
    found = twin.build(Task(score), horizon=steps).run(trial.rollout, trial.params, trial.seeds, trial.noise)
    assert not found.replayed and not trial.differences(found)


def test_a_list_that_only_grows_keeps_its_totals():
    def score(env):
        own = env.history
        return sum(own) + np.mean(own) + np.std(own) + max(own) - np.min(own) + np.mean(own[-5:]) if own else 0.0

    assert_plays_as_python(score, 200)


def test_all_of_a_growing_list_may_be_used_in_short_episodes():
    class Plain(Task):
        def step(self, action):
            self.history.append(float(action[0]))
            return action, sum(push * push for push in self.history), False, False, {}

    assert twin.build(Plain(None), horizon=30).remark == ""
    with pytest.raises(Unsupported, match="uses all of a list"):
        twin.build(Plain(None), horizon=100)


def test_a_key_that_comes_and_goes_is_read_from_the_real_dict():
    class Dosing(Task):
        def step(self, action):
            if action[0] > 0:
                self.log["dose"] = self.log.get("dose", 0.0) + float(action[0])
            else:
                self.log.pop("dose", None)
            return action, self.log.get("dose", -1.0), False, False, {}

    assert twin.build(Dosing(None), horizon=20).remark == ""


@pytest.mark.parametrize("keys", [lambda log: log, lambda log: log.keys(), lambda log: log.copy()])
def test_the_order_in_which_keys_came_is_not_guessed(keys):
    class Dosing(Task):
        def step(self, action):
            self.log["up" if action[0] > 0 else "down"] = 1.0
            reward = 0.0
            for key in keys(self.log):
                reward = 2 * reward + (key == "up")
            return action, reward, False, False, {}

    with pytest.raises(Unsupported, match="so that their order varies"):
        twin.build(Dosing(None), horizon=20)


def test_a_view_of_an_array_from_reset_may_be_dropped():
    class Walker(Task):
        def reset(self, seed=None, options=None):
            super().reset(seed=seed)
            self.place, self.goal = self.np_random.uniform(size=(2, 2))
            return np.zeros(1), {}

        def step(self, action):
            self.place = (self.place[0] + action[0], self.place[1])
            return np.zeros(1), self.place[0] * self.goal[1], False, False, {}

    assert twin.build(Walker(None), horizon=5).remark == ""


def test_draws_are_those_of_numpy_and_scipy():
    prices = scipy.stats.norm(1, 2)

    def score(env):
        rng, shape = env.np_random, 1 + env.time % 3 * 0.6 - 0.6
        modern = scipy.stats.poisson.rvs(mu=4, random_state=rng) + prices.rvs(2, rng)[1]
        legacy = np.random.gamma(shape, 2) + scipy.stats.uniform.rvs(1, 2)
        return modern + legacy + rng.multinomial(9, [0.2, 0.5, 0.3]) @ [1, 2, 4]

    assert_plays_as_python(score, 20)
