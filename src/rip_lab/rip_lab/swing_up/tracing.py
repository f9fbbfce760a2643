"""Arithmetic that records itself as ONNX nodes, so that a law in Python needs no second copy."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper


class Traced:
    """A vector of floats in a graph that is being built."""

    def __init__(self, graph: "Tracer", name: str, size: int) -> None:
        self.graph, self.name, self.size = graph, name, size

    def __add__(self, other: Any) -> "Traced":
        return self.graph.node("Add", self, other)

    def __sub__(self, other: Any) -> "Traced":
        return self.graph.node("Sub", self, other)

    def __rsub__(self, other: Any) -> "Traced":
        return self.graph.node("Sub", other, self)

    def __mul__(self, other: Any) -> "Traced":
        return self.graph.node("Mul", self, other)

    def __truediv__(self, other: Any) -> "Traced":
        return self.graph.node("Div", self, other)

    def __abs__(self) -> "Traced":
        return self.graph.node("Abs", self)

    __radd__, __rmul__ = __add__, __mul__


class Tracer:
    """The nodes of one graph, with the functions that `rip_control.motions.pmtg` calls."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def node(self, operator: str, *inputs: Any, size: int = 0, **attributes: Any) -> Traced:
        """Its result is as long as its longest input, unless `size` says otherwise."""
        names = [self._name_of(each) for each in inputs]
        size = size or max(each.size for each in inputs if isinstance(each, Traced))
        result = Traced(self, f"{self.name}_{len(self.nodes)}", size)
        self.nodes.append(helper.make_node(operator, names, [result.name], **attributes))
        return result

    def sin(self, value: Traced) -> Traced:
        return self.node("Sin", value)

    def cos(self, value: Traced) -> Traced:
        return self.node("Cos", value)

    def exp(self, value: Any) -> Traced:
        return self.node("Exp", value)

    def sqrt(self, value: Traced) -> Traced:
        return self.node("Sqrt", value)

    def tanh(self, value: Traced) -> Traced:
        return self.node("Tanh", value)

    tanh_all = tanh

    def clip(self, value: Traced, low: Any, high: Any) -> Traced:
        return self.minimum(self.maximum(value, low), high)

    def maximum(self, value: Traced, other: Any) -> Traced:
        return self.node("Max", value, other)

    def minimum(self, value: Traced, other: Any) -> Traced:
        return self.node("Min", value, other)

    def stack(self, values: Sequence[Any]) -> Traced:
        return self.node("Concat", *values, size=len(values), axis=0)

    def dot(self, matrix: Any, vector: Traced) -> Traced:
        return self.node("MatMul", matrix, vector, size=len(matrix))

    def split(self, vector: Traced) -> list[Traced]:
        return [self.pick(vector, index) for index in range(vector.size)]

    def pick(self, vector: Traced, index: int) -> Traced:
        return self.node("Gather", vector, np.array([index]), size=1)

    def reshaped(self, value: Traced, *shape: int) -> Traced:
        return self.node("Reshape", value, np.array(shape))

    def graph(self, inputs: Sequence[Traced], outputs: Sequence[Traced]) -> onnx.GraphProto:
        """Each of them is a batch of one."""
        ins, outs = (
            [helper.make_tensor_value_info(x.name, onnx.TensorProto.FLOAT, [1, x.size]) for x in xs]
            for xs in (inputs, outputs)
        )
        return helper.make_graph(self.nodes, self.name, ins, outs, self.constants)

    def _name_of(self, value: Any) -> str:
        if isinstance(value, Traced):
            return value.name
        is_index = isinstance(value, np.ndarray) and value.dtype.kind == "i"
        array = np.atleast_1d(np.asarray(value, np.int64 if is_index else np.float32))
        name = f"{self.name}_constant_{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(array, name))
        return name
