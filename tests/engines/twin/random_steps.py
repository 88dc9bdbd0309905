"""Small environments with a `step` that is written at random. Their arithmetic is exact, so the twin must agree."""

import linecache
import random

HEAD = """
import collections, math
import gymnasium, numpy as np

TABLE, NAMES = [0.5, -1.0, 2, 3.25], {"low": 0.25, "high": 2}

class Random(gymnasium.Env):
    action_space = gymnasium.spaces.Box(-2, 2, (2,))
    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (12,), float)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x, self.y, self.n, self.last, self.mode = self.np_random.uniform(-1, 1), np.float32(0.1), 0, None, "low"
        self.v, self.w, self.grid = self.np_random.normal(size=3), np.zeros(3, np.float32), np.zeros((3, 3), int)
        self.recent, self.stack, self.notes = collections.deque(maxlen=3), [], {"a": 0, "b": 1.5}
        return self.observe(), {}

    def observe(self):
        numbers = [self.x, self.y, self.n, self.last or 0, NAMES[self.mode], sum(self.recent) + len(self.stack)]
        numbers += [self.grid[0].sum(), self.grid[:, 1].max(), sum(self.notes.values())]
        return np.array([*numbers, *(self.v + self.w)])

    @property
    def gap(self):
        return self.x - self.v[0]

    def halved(self, value, least=0.1):
        if abs(value) < least:
            return 0
        self.n += 1
        return value / 2

    def step(self, action):
        a, b, k, u = action[0], float(action[1]), 1, self.v
"""
END = "return self.observe(), {}, {}, self.n > 40, {{}}"


class Writer:
    def __init__(self, seed):
        self.random, self.lines = random.Random(seed), []

    def pick(self, *forms, depth):
        form = self.random.choice(forms)
        parts = {"N": self.number, "I": self.integer, "C": self.condition, "A": self.array}
        return "".join(parts[part](depth - 1) if part in parts else part for part in form.split("$"))

    def number(self, depth):
        leaves = "a", "b", "self.x", "self.y", "0.1", "-1.5", "2", "self.v[1]", "self.gap", "self.notes['b']", "u[2]"
        if depth <= 0:
            return self.pick(*leaves, depth=depth)
        return self.pick(
            *(
                "($N$ + $N$)",
                "($N$ - $N$)",
                "($N$ * $N$)",
                "($N$ / (1 + abs($N$)))",
                "min($N$, $N$)",
                "max($N$, $N$, 0)",
            ),
            *("($N$ if $C$ else $N$)", "float($N$)", "np.float32($N$)", "math.sqrt(abs($N$))", "($N$ % 1.5)", "$I$"),
            *("TABLE[$I$ % 4]", "$A$[$I$ % 3]", "$A$.sum()", "np.max($A$)", "self.halved($N$)", "($C$ and $N$)"),
            *(
                "self.np_random.normal()",
                "np.clip($N$, -1, 1)",
                "NAMES[self.mode]",
                "sum(e for e in self.recent if e > 0)",
            ),
            *("(0 if self.last is None else self.last)", "(self.stack[-1] if self.stack else 1.0)", "round($N$)"),
            depth=depth,
        )

    def integer(self, depth):
        if depth <= 0:
            return self.pick("k", "self.n", "1", "len(self.stack)", "self.grid[1, 1]", depth=depth)
        forms = "int($N$)", "($I$ + $I$)", "($I$ // 2)", "int($C$)", "np.argmax($A$)", "math.floor($N$)", "-$I$"
        return self.pick(*forms, "int(self.np_random.integers(5))", depth=depth)

    def condition(self, depth):
        if depth <= 0:
            return self.pick("(a > 0)", "(b < self.x)", "(self.mode == 'low')", "(self.last is None)", depth=depth)
        forms = "($N$ < $N$)", "($I$ == $I$)", "($C$ and $C$)", "($C$ or $C$)", "(not $C$)", "(-1 < $N$ <= 1)"
        return self.pick(*forms, "np.any($A$ > $N$)", "($I$ in (0, 2))", depth=depth)

    def array(self, depth):
        if depth <= 0:
            return self.pick("self.v", "self.w", "u", depth=depth)
        forms = "($A$ * $N$)", "($A$ - $A$)", "np.array([$N$, $N$, 1.0])", "$A$[::-1]", "np.where($A$ > 0, $A$, $N$)"
        return self.pick(*forms, "($A$ if $C$ else $A$)", "np.roll($A$, 1)", depth=depth)

    def write(self, indent, form):
        self.lines.append("    " * indent + self.pick(form, depth=3))

    def block(self, indent, in_loop=False):
        for _ in range(self.random.randint(1, 3) if indent > 2 else 7):
            if indent < 5 and self.random.random() < 0.35:
                self.compound(indent, in_loop)
                continue
            forms = [
                *("a = $N$", "b = $N$", "k = $I$ % 5", "self.x = min(max($N$, -3), 3)", "self.y = np.float32($N$ % 2)"),
                *(
                    "self.last = $N$ % 2 if $C$ else None",
                    "self.mode = 'high' if $C$ else 'low'",
                    "u = $A$",
                    "u *= 0.5",
                ),
                *(
                    "self.v[$I$ % 3] = $N$ % 2",
                    "self.w[:] = $A$ % 2",
                    "self.grid[$I$ % 3][$I$ % 3] += 1",
                    "self.n += 1",
                ),
                *("self.recent.append($N$ % 2)", "self.notes['a' if $C$ else 'b'] = $N$ % 2", "a, b = b, a"),
                *(
                    "self.stack.append(float($N$) % 2) if len(self.stack) < 4 else self.stack.pop(0)",
                    "self.v[self.v > 1] = 0",
                ),
            ]
            self.write(indent, self.random.choice(forms))
        if indent > 2 and self.random.random() < 0.3:
            self.write(indent, self.random.choice([END.format("$N$", "$C$"), *["break", "continue"] * 2 * in_loop]))

    def compound(self, indent, in_loop):
        kind = self.random.choice(["if", "if", "else", "for", "range", "while", "try"])
        if kind in ("if", "else"):
            self.write(indent, "if $C$:")
        elif kind == "try":
            self.write(indent, "try:")
            self.write(indent + 1, self.random.choice(["b = math.sqrt($N$)", "b = TABLE[$I$]", "b = 1 / int($N$)"]))
        elif kind == "while":
            self.write(indent, f"turns{indent} = $I$ % 4")
            self.write(indent, f"while turns{indent} > 0:")
            self.write(indent + 1, f"turns{indent} -= 1")
        else:
            self.write(indent, "for k in range($I$ % 3):" if kind == "range" else "for b in (0.5, a):")
        self.block(indent + 1, in_loop or kind in ("for", "range", "while"))
        if kind in ("else", "try"):
            self.write(indent, "else:" if kind == "else" else "except (ValueError, IndexError, ZeroDivisionError):")
            self.block(indent + 1, in_loop)


def random_environment(seed):
    """Its class and its source."""
    writer = Writer(seed)
    writer.block(2)
    writer.write(2, END.format("$N$", "self.x > 2.5"))
    text, file, names = HEAD + "\n".join(writer.lines) + "\n", f"<random step {seed}>", {"__name__": "written"}
    linecache.cache[file] = len(text), None, text.splitlines(True), file
    exec(compile(text, file, "exec"), names)
    return names["Random"], text
