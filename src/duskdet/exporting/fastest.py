"""Giving a finished run the fastest precision that keeps its accuracy."""

import logging
from dataclasses import replace
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import onnx

from duskdet.evaluation.validation_set import ValidationSet
from duskdet.exporting import checked, parity, quantise
from duskdet.inference.runtimes import AUTOMATIC_KEY
from duskdet.models.families import family_of
from duskdet.ops.preprocess import scale_for
from duskdet.ops.sampling import evenly_spaced
from duskdet.spec import ModelSpec

MAX_LOSS = 0.005
"""Of mAP50. Stricter than for an export, as nobody asked for INT8."""
_MAX_PAIRS, _MIN_PAIRS, _MAX_PIXELS = 200, 8, 40_000_000
_TRIED_GRAPHS = 2
log = logging.getLogger(__name__)


def check_set(validation: ValidationSet, spec: ModelSpec) -> ValidationSet:
    """The pairs to compare precisions on. Training pairs serve as well for that, and fill up a small validation set."""
    first = validation.records[0]
    pixels = first.size[0] * first.size[1] * scale_for(spec, first.size, first.ground_m) ** 2
    count = min(max(int(_MAX_PIXELS / pixels), _MIN_PAIRS), _MAX_PAIRS)
    chosen = dict.fromkeys(evenly_spaced(validation.records, count))
    others = [record for record in validation.dataset.records if record not in chosen and record.split != "test"]
    records = [*chosen, *(evenly_spaced(others, count - len(chosen)) if len(chosen) < count else ())]
    return replace(validation, records=records).prepared(spec)


def int8_graph(float_graph: onnx.ModelProto, spec: ModelSpec, pairs: ValidationSet) -> onnx.ModelProto | None:
    """None if INT8 would not be faster, or would cost accuracy."""
    if not family_of(spec).quantise_activations or spec.backbone or spec.architecture.user_code:
        return None
    with TemporaryDirectory() as scratch:
        exact = checked.open_graph(checked.write_graph(float_graph, "onnx", Path(scratch)), precision="float32")
        expected = parity.score(exact, pairs)
        if not expected:
            return None
        candidates = quantise.candidates(float_graph, spec, checked.calibration_batches(pairs, spec))
        for candidate in islice(candidates, _TRIED_GRAPHS):
            written = checked.write_graph(candidate, "onnx", Path(scratch))
            if expected - checked.worst_score(written, "onnxruntime", pairs) <= MAX_LOSS:
                candidate.metadata_props.add(key=AUTOMATIC_KEY, value="1")
                return candidate
    log.info("INT8 would cost this model accuracy, so it predicts in floating point")
    return None
