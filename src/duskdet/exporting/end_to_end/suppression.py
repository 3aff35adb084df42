"""Thinning overlapping boxes of one class, by hard NMS or by GIS."""

import math
from typing import NamedTuple

from onnx import TensorProto, helper

from duskdet.exporting.end_to_end.builder import FLOAT, INT, Builder, Value
from duskdet.ops.boxes import EPSILON
from duskdet.ops.suppression import MAX_CANDIDATES, MAX_SOFT_CANDIDATES
from duskdet.spec import Suppression


class Found(NamedTuple):
    boxes: Value
    """(N, 4)."""
    scores: Value
    classes: Value

    def take(self, rows: Value) -> "Found":
        return Found(*(field.take(rows) for field in self))

    def keep(self, mask: Value) -> "Found":
        return self.take(mask.op("NonZero").flat())

    def best_first(self, limit: int = MAX_CANDIDATES) -> "Found":
        count = self.scores.side(0).op("Min", limit)
        return self.take(self.scores.graph.op_with_outputs("TopK", 2, self.scores, count)[1])

    def edges(self) -> list[Value]:
        """Left, top, right and bottom, each (N,)."""
        return [self.boxes.take(column, axis=1) for column in range(4)]


def suppress(found: Found, rule: Suppression, min_score: float) -> Found:
    """The boxes that remain, best first."""
    if rule.method == "gis":
        return _gis(found.best_first(MAX_SOFT_CANDIDATES), rule, min_score).best_first()
    return _hard(found.best_first(), rule.iou)


def _hard(found: Found, iou: float) -> Found:
    # Moving each class far from the others lets one pass serve them all.
    stride = found.boxes.graph.op("Concat", found.boxes.flat(), [0.0], axis=0).op("Abs").reduce("Max") * 2.0 + 1.0
    apart = found.boxes + (found.classes.to(FLOAT) * stride).op("Unsqueeze", [1])
    inputs = apart.op("Unsqueeze", [0]), found.scores.op("Unsqueeze", [0, 1]), [MAX_CANDIDATES], [float(iou)]
    return found.take(found.boxes.graph.op("NonMaxSuppression", *inputs).take(2, axis=1))


def _gis(found: Found, rule: Suppression, min_score: float) -> Found:
    """Each turn of the loop settles the best box that is left, and lowers the scores of the others."""
    graph = found.boxes.graph
    ciou = _ciou(found)
    rivals = found.classes.op("Unsqueeze", [1]).op("Equal", found.classes) & ciou.op(
        "Greater", float(max(rule.above, 0))
    )
    factors = rivals.where((ciou * ciou / -float(rule.sigma)).op("Exp"), 1.0)
    places = graph.op("Range", 0, found.scores.side(0).op("Squeeze"), 1)

    body = Builder(f"{factors.name}/loop")
    going, scores, waiting = (body.op("Identity", f"{factors.name}/{name}") for name in ("going", "scores", "waiting"))
    best = (scores * waiting).op("ArgMax", keepdims=0)
    still_waiting = waiting * best.op("Equal", places).op("Not").to(FLOAT)
    lowered = scores * (still_waiting >= 1.0).where(body.op("Gather", factors, best), 1.0)
    inputs = [("turn", INT, []), ("going", TensorProto.BOOL, []), ("scores", FLOAT, [None]), ("waiting", FLOAT, [None])]
    outputs = [(going, TensorProto.BOOL, []), (lowered, FLOAT, [None]), (still_waiting, FLOAT, [None])]
    loop = helper.make_graph(
        body.nodes,
        "gis",
        [helper.make_tensor_value_info(f"{factors.name}/{name}", kind, sides) for name, kind, sides in inputs],
        [helper.make_tensor_value_info(value.name, kind, sides) for value, kind, sides in outputs],
    )
    turns, everyone = found.scores.side(0).op("Squeeze"), found.scores * 0.0 + 1.0
    final = graph.op_with_outputs("Loop", 2, turns, True, found.scores, everyone, body=loop)[0]
    return found._replace(scores=final).keep(final >= min_score)


def _ciou(found: Found) -> Value:
    """(N, N), as `ops.boxes.ciou`."""

    def between(kind: str, values: Value) -> Value:
        return values.op("Unsqueeze", [1]).op(kind, values)

    def squared(values: Value) -> Value:
        return values * values

    left, top, right, bottom = found.edges()
    width, height = right - left, bottom - top
    shared_width = (between("Min", right) - between("Max", left)).op("Relu")
    shared = shared_width * (between("Min", bottom) - between("Max", top)).op("Relu")
    iou = shared / (between("Add", width * height) - shared).op("Max", EPSILON)
    apart = squared(between("Sub", left + right) * 0.5) + squared(between("Sub", top + bottom) * 0.5)
    hull = squared(between("Max", right) - between("Min", left)) + squared(between("Max", bottom) - between("Min", top))
    slant = squared(between("Sub", (width / (height + EPSILON)).op("Atan"))) * (4 / math.pi**2)
    return iou - apart / (hull + EPSILON) - squared(slant) / (slant - iou + (1 + EPSILON))
