"""Writing ONNX nodes as expressions."""

from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

FLOAT, INT = TensorProto.FLOAT, TensorProto.INT64


class Builder:
    """Collects the nodes of one graph. Python floats become float32 constants, and integers int64 ones."""

    def __init__(self, prefix: str) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self._names = (f"{prefix}/{number}" for number in count())

    def value(self, name: str) -> "Value":
        return Value(self, name)

    def op(self, kind: str, *inputs: Any, **attributes: Any) -> "Value":
        return self.op_with_outputs(kind, 1, *inputs, **attributes)[0]

    def op_with_outputs(self, kind: str, outputs: int, *inputs: Any, **attributes: Any) -> list["Value"]:
        names = [self._name_of(given) for given in inputs]
        results = [next(self._names) for _ in range(outputs)]
        self.nodes.append(helper.make_node(kind, names, results, **attributes))
        return [Value(self, name) for name in results]

    def name_output(self, value: "Value", name: str) -> None:
        self.nodes.append(helper.make_node("Identity", [value.name], [name]))

    def _name_of(self, given: Any) -> str:
        if isinstance(given, Value):
            return given.name
        if isinstance(given, str):
            return given
        array = np.asarray(given)
        constant = array.astype(np.float32) if array.dtype.kind == "f" else array
        return self.op("Constant", value=numpy_helper.from_array(constant)).name


@dataclass(frozen=True)
class Value:
    """A tensor of the graph."""

    graph: Builder
    name: str

    def op(self, kind: str, *others: Any, **attributes: Any) -> "Value":
        return self.graph.op(kind, self, *others, **attributes)

    def __add__(self, other: Any) -> "Value":
        return self.op("Add", other)

    def __sub__(self, other: Any) -> "Value":
        return self.op("Sub", other)

    def __mul__(self, other: Any) -> "Value":
        return self.op("Mul", other)

    def __truediv__(self, other: Any) -> "Value":
        """Of integers, rounded down."""
        return self.op("Div", other)

    def __le__(self, other: Any) -> "Value":
        return self.op("LessOrEqual", other)

    def __ge__(self, other: Any) -> "Value":
        return self.op("GreaterOrEqual", other)

    def __and__(self, other: Any) -> "Value":
        return self.op("And", other)

    def to(self, kind: int) -> "Value":
        return self.op("Cast", to=kind)

    def where(self, yes: Any, no: Any) -> "Value":
        return self.op("Where", yes, no)

    def take(self, indices: Any, axis: int = 0) -> "Value":
        return self.op("Gather", indices, axis=axis)

    def side(self, axis: int) -> "Value":
        """The length of an axis, as an integer of shape (1,)."""
        return self.op("Shape").take([axis])

    def flat(self) -> "Value":
        return self.op("Reshape", [-1])

    def reduce(self, kind: str) -> "Value":
        """Over all axes."""
        return self.op(f"Reduce{kind}", keepdims=0)
