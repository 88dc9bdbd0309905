"""A policy as an ONNX graph. It computes in float32 and uses only old, common operators, so most runtimes take it."""

from __future__ import annotations

from itertools import pairwise
from typing import Any

import numpy as np

from ars import __version__
from ars.arrays import Array, Floats
from ars.errors import import_extra
from ars.files import to_json
from ars.policy.actions import ActionMap
from ars.policy.core import Policy

_OPSET, _IR_VERSION = 13, 7
_ACTIVATIONS = {"tanh": "Tanh", "relu": "Relu"}


class _Graph:
    def __init__(self) -> None:
        self.onnx = import_extra("onnx", "onnx", "exporting to ONNX")
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def add(self, operator: str, *inputs: str | Array, output: str = "", **attributes: Any) -> str:
        """Append a node, whose inputs are names or constants, and return the name of its output."""
        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        output = output or f"{operator.lower()}_{len(self.nodes)}"
        self.nodes.append(self.onnx.helper.make_node(operator, names, [output], **attributes))
        return output

    def _constant(self, value: Array) -> str:
        name = f"constant_{len(self.constants)}"
        self.constants.append(self.onnx.numpy_helper.from_array(value, name))
        return name


def onnx_file(policy: Policy) -> bytes:
    graph = _Graph()
    helper, observations, space = graph.onnx.helper, policy.observations, policy.actions.space
    action_type = helper.np_dtype_to_tensor_dtype(np.dtype(space["dtype"]))
    flat = _actions(graph, policy.actions, _outputs(graph, policy))
    shaped = graph.add("Reshape", flat, _integers([-1, *space["shape"]]))
    graph.add("Cast", shaped, output="action", to=action_type)

    shape = observations["shape"] if observations["type"] in ("Box", "MultiBinary") else [policy.network.inputs]
    inputs = [helper.make_tensor_value_info("observation", graph.onnx.TensorProto.FLOAT, ["batch", *shape])]
    outputs = [helper.make_tensor_value_info("action", action_type, ["batch", *space["shape"]])]
    model = helper.make_model(
        helper.make_graph(graph.nodes, "policy", inputs, outputs, graph.constants),
        opset_imports=[helper.make_opsetid("", _OPSET)],
        ir_version=_IR_VERSION,
        producer_name="ars-toolkit",
        producer_version=__version__,
    )
    about = {"env": policy.env, "observation_space": observations, "action_space": space}
    helper.set_model_props(model, {name: to_json(value) for name, value in about.items()})
    return model.SerializeToString()


def _outputs(graph: _Graph, policy: Policy) -> str:
    values = graph.add("Reshape", "observation", _integers([-1, policy.network.inputs]))
    # In two parts, since rounding a large mean to float32 could swamp a small deviation from it.
    coarse = _singles(policy.obs_mean)
    values = graph.add("Sub", graph.add("Sub", values, coarse), _singles(policy.obs_mean - coarse))
    values = graph.add("Mul", values, _singles(1 / policy.obs_std))
    if (clip := policy.normalizer.clip) is not None:
        values = graph.add("Clip", values, _singles(-clip), _singles(clip))
    for depth, (weights, bias) in enumerate(policy.network.layers(policy.params)):
        if depth:
            values = graph.add(_ACTIVATIONS[policy.network.activation], values)
        values = graph.add("MatMul", values, _singles(weights.T))
        if bias is not None:
            values = graph.add("Add", values, _singles(bias))
    return values


def _actions(graph: _Graph, actions: ActionMap, outputs: str) -> str:
    if actions.kind == "MultiBinary":
        return graph.add("Cast", graph.add("Greater", outputs, _singles(0)), to=graph.onnx.TensorProto.INT64)
    if actions.kind != "Box":
        edges = [0, *np.cumsum(actions.space["n" if actions.kind == "Discrete" else "nvec"])]
        groups = [graph.add("Slice", outputs, *_integers([[start], [end], [1]])) for start, end in pairwise(edges)]
        picks = graph.add("Concat", *(graph.add("ArgMax", group, axis=1) for group in groups), axis=1)
        return graph.add("Add", picks, _integers(actions.space["start"]).ravel())
    scale, offset, low, high = actions.box_range()
    if actions.bins:
        table = actions.bin_values()
        picks = graph.add("ArgMax", graph.add("Reshape", outputs, _integers([-1, *table.shape])), axis=2, keepdims=0)
        places = graph.add("Add", picks, _integers(np.arange(len(table)) * actions.bins))
        values = graph.add("Gather", _singles(table.ravel()), places)
    else:
        values = graph.add("Tanh", outputs) if actions.mapping == "tanh" else outputs
        values = graph.add("Add", graph.add("Mul", values, _singles(scale)), _singles(offset))
    if np.dtype(actions.space["dtype"]).kind != "f":
        values = graph.add("Round", values)
    return graph.add("Min", graph.add("Max", values, -_rounded_down(-low)), _rounded_down(high))


def _rounded_down(bound: Floats) -> Array:
    """So that a float32 action never lies outside bounds that are more exact."""
    nearest = _singles(bound)
    return np.where(nearest > bound, np.nextafter(nearest, np.float32(-np.inf)), nearest)


def _singles(values: Any) -> Array:
    largest = float(np.finfo(np.float32).max)
    return np.asarray(np.clip(values, -largest, largest), np.float32)


def _integers(values: Any) -> Array:
    return np.asarray(values, np.int64)
