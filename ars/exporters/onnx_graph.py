"""A policy as an ONNX graph. It computes in float32 and uses only old, common operators, so most runtimes take it."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from ars import __version__
from ars.common.arrays import Array, Floats
from ars.common.errors import import_extra
from ars.common.files import to_json
from ars.exporters.singles import in_two_parts, inner_bounds, singles
from ars.policy.core import Policy
from ars.policy.operations import Layer

_OPSET, _IR_VERSION = 13, 7


class _Graph:
    """A policy's operations as nodes on (batch, items) tensors.

    A row of the state holds a flag, which is 0 at an episode's start, and then each thing that is remembered.
    """

    def __init__(self, params: Floats) -> None:
        self._params = params
        self._remembered: dict[str, str] = {}
        self.state_size = 1
        self.onnx = import_extra("onnx", "onnx", "exporting to ONNX")
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def add(self, operator: str, *inputs: str | Array, output: str = "", **attributes: Any) -> str:
        """Append a node, whose inputs are names or constants, and return the name of its output."""
        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        output = output or f"{operator.lower()}_{len(self.nodes)}"
        self.nodes.append(self.onnx.helper.make_node(operator, names, [output], **attributes))
        return output

    def dense(self, layer: Layer, x: str) -> str:
        weights, bias = layer.weights(self._params)
        return self.rescale(self.add("MatMul", x, singles(weights.T)), None, bias)

    def tanh(self, x: str) -> str:
        return self.add("Tanh", x)

    def relu(self, x: str) -> str:
        return self.add("Relu", x)

    def join(self, first: str, second: str) -> str:
        return self.add("Concat", first, second, axis=1)

    def recall(self, name: str, size: int, at_start: str | Floats) -> str:
        kept = self._columns("state", self.state_size, self.state_size + size)
        self._remembered[name], self.state_size = kept, self.state_size + size
        first: str | Array
        if isinstance(at_start, str):
            width = self.add("Gather", self.add("Shape", at_start), _integers([1]))
            first = self.add("Gather", at_start, self.add("Mod", _integers(np.arange(size)), width), axis=1)
        else:
            first = singles(np.resize(at_start, size))
        return self.add("Where", self.add("Greater", self._columns("state", 0, 1), singles(0)), kept, first)

    def remember(self, name: str, size: int, x: str) -> str:
        self._remembered[name] = self._columns(x, 0, size)
        return x

    def blend(self, old: str, new: str, weight: float) -> str:
        return self.add("Add", self.add("Mul", old, singles(weight)), self.add("Mul", new, singles(1 - weight)))

    def rescale(self, x: str, scale: Floats | None, offset: Floats | None) -> str:
        x = x if scale is None else self.add("Mul", x, singles(scale))
        return x if offset is None else self.add("Add", x, singles(offset))

    def clip(self, x: str, low: Floats, high: Floats) -> str:
        least, most = inner_bounds(low, high)
        return self.add("Min", self.add("Max", x, least), most)

    def round(self, x: str) -> str:
        return self.add("Round", x)

    def positive(self, x: str) -> str:
        return self.add("Cast", self.add("Greater", x, singles(0)), to=self.onnx.TensorProto.INT64)

    def pick(self, x: str, edges: Sequence[int], choices: Array) -> str:
        picks = [self.add("ArgMax", self._columns(x, start, end), axis=1) for start, end in pairwise(edges)]
        return self.add("Gather", choices, self.add("Add", self.add("Concat", *picks, axis=1), _integers(edges[:-1])))

    def write_next_state(self) -> None:
        started = self.add("Max", self._columns("state", 0, 1), singles(1))
        self.add("Concat", started, *self._remembered.values(), axis=1, output="next_state")

    def _columns(self, x: str, start: int, end: int) -> str:
        return self.add("Slice", x, *_integers([[start], [end], [1]]))

    def _constant(self, value: Array) -> str:
        name = f"constant_{len(self.constants)}"
        self.constants.append(self.onnx.numpy_helper.from_array(value, name))
        return name


def onnx_file(policy: Policy) -> bytes:
    graph = _Graph(policy.params)
    helper, observations, space = graph.onnx.helper, policy.observations, policy.actions.space
    action_type = helper.np_dtype_to_tensor_dtype(np.dtype(space["dtype"]))
    flat = policy.actions.mapper(graph)(policy.network.forward(graph, _normalized(graph, policy)))
    shaped = graph.add("Reshape", flat, _integers([-1, *space["shape"]]))
    graph.add("Cast", shaped, output="action", to=action_type)

    shape = observations["shape"] if observations["type"] in ("Box", "MultiBinary") else [policy.network.inputs]
    inputs = [helper.make_tensor_value_info("observation", graph.onnx.TensorProto.FLOAT, ["batch", *shape])]
    outputs = [helper.make_tensor_value_info("action", action_type, ["batch", *space["shape"]])]
    if policy.has_memory:
        graph.write_next_state()
        for values, name in ((inputs, "state"), (outputs, "next_state")):
            values.append(
                helper.make_tensor_value_info(name, graph.onnx.TensorProto.FLOAT, ["batch", graph.state_size])
            )
    model = helper.make_model(
        helper.make_graph(graph.nodes, "policy", inputs, outputs, graph.constants),
        opset_imports=[helper.make_opsetid("", _OPSET)],
        ir_version=_IR_VERSION,
        producer_name="ars-toolkit",
        producer_version=__version__,
    )
    about = {"env": policy.env, "observation_space": observations, "action_space": space}
    about |= (
        {} if policy.io is None else {"io": {name: part for name, part in policy.io.items() if "firmware" not in name}}
    )
    helper.set_model_props(model, {name: to_json(value) for name, value in about.items()})
    return model.SerializeToString()


def _normalized(graph: _Graph, policy: Policy) -> str:
    values = graph.add("Reshape", "observation", _integers([-1, policy.network.inputs]))
    for part in in_two_parts(policy.obs_mean):
        values = graph.add("Sub", values, part)
    values = graph.add("Mul", values, singles(1 / policy.obs_std))
    clip = policy.normalizer.clip
    return values if clip is None else graph.add("Clip", values, singles(-clip), singles(clip))


def _integers(values: Any) -> Array:
    return np.asarray(values, np.int64)
