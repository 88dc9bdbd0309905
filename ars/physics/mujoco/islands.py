"""Islands: the sets of kinematic trees that active constraints join. MuJoCo stops iterating on each by itself."""

from __future__ import annotations

from collections.abc import Iterable

from ars.compiler.ir import Type
from ars.compiler.memory import variables
from ars.compiler.tracer import Mask, Scalar, where
from ars.physics.mujoco.model import Model
from ars.physics.vectors import Vector, zeros


class Islands:
    """A tree's number is a real here, since it may differ by lane. Without islands, all trees count as one."""

    def __init__(self, m: Model, inertias: Vector) -> None:
        """`inertias` is the diagonal of the mass matrix."""
        self._trees = m.stock.dof_treeid * m.enables("island")
        self._numbers = [float(tree) for tree in range(self._trees.max() + 1)]
        self._labels, self._gains = variables(self._numbers), variables(zeros(len(self._numbers)))
        self._inertias = variables(sum(inertias[self._trees == tree]) for tree in self._numbers)
        self._going = variables([True] * len(self._numbers), Type.MASK)

    def trees_of(self, dofs: Iterable[int]) -> list[float]:
        return sorted({float(self._trees[dof]) for dof in dofs})

    def join(self, trees: Iterable[Scalar], lanes: Mask) -> None:
        first, *others = trees
        for other in others:
            labels = self._labels.read()
            kept, dropped = self._pick(labels, first), self._pick(labels, other)
            self._labels.write(where(lanes & (label == dropped), kept, label) for label in labels)

    def gain(self, tree: Scalar, amount: Scalar) -> None:
        """Count this towards what the present iteration has improved."""
        for number, own in enumerate(self._numbers):
            self._gains[number] += where(tree == own, amount, 0.0)

    def goes_on(self, tree: Scalar) -> Mask:
        result: Mask = False
        for going, own in zip(self._going.read(), self._numbers, strict=True):
            result = result | (going & (tree == own))
        return result

    def any_goes_on(self) -> Mask:
        result: Mask = False
        for going in self._going.read():
            result = result | going
        return result

    def end_iteration(self, tolerance: float) -> None:
        """An island stops once its gain, over its inertia, is below the tolerance."""
        labels, gains = self._labels.read(), self._gains.read()
        margins = gains - self._inertias.read() * tolerance
        for number, own in enumerate(labels):
            total = sum(where(label == own, margin, 0.0) for label, margin in zip(labels, margins, strict=True))
            self._going[number] &= total > 0
        self._gains.write(zeros(len(gains)))

    def _pick(self, values: Vector, tree: Scalar) -> Scalar:
        result = values[0]
        for value, own in zip(values[1:], self._numbers[1:], strict=True):
            result = where(tree == own, value, result)
        return result
