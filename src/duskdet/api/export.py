"""`export`."""

from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Literal

from duskdet.api.data import described, open_checked
from duskdet.datasets.description import Description
from duskdet.errors import InputError, UsageError, require
from duskdet.evaluation.splits import scored_records
from duskdet.evaluation.validation_set import ValidationSet
from duskdet.inference.runtimes import AUTOMATIC_KEY
from duskdet.io import files
from duskdet.model_files import SETTINGS, ModelFiles, locate, spec_of_weights, weights_of, with_image_hashes
from duskdet.models.families import preset_names
from duskdet.training.plan import Plan
from duskdet.types.result import ABSENT, TypedResult

_CHECKED_PAIRS = 500


class Export(TypedResult):
    path: str
    format: Literal["onnx", "openvino"]
    int8: bool
    source_map50: float = ABSENT
    export_map50: float = ABSENT
    pairs: int
    """That it was scored on. With none, it was compared on drawn scenes."""

    def sentences(self) -> list[str]:
        if self.pairs:
            return [
                f"Wrote {self.path}: mAP50 {100 * self.export_map50:.1f}, against {100 * self.source_map50:.1f} for "
                f"its source, on {self.pairs} pairs."
            ]
        return [
            f"Wrote {self.path}: its outputs equal those of its source on drawn scenes. Give --data to compare them "
            "on real pairs."
        ]


def export(
    model: str | Path,
    out: str | Path,
    format: Literal["onnx", "openvino"] = "onnx",
    *,
    int8: bool = False,
    data: str | Path | None = None,
    end_to_end: bool = False,
    min_score: float | None = None,
) -> Export:
    """Write an export, but only if it passes the comparison with its source. A run folder knows its own data.

    `end_to_end` puts resizing, the thermal rule, the threshold `min_score` and suppression inside the graph.
    """
    out = Path(out)
    if format not in ("onnx", "openvino") or (format == "onnx") != (out.suffix.lower() == ".onnx"):
        raise UsageError(
            f"{out}: an ONNX export is a file that ends in .onnx; an OpenVINO one is a folder or a .xml file"
        )
    if (end_to_end and format != "onnx") or (min_score is not None and not end_to_end):
        raise UsageError("--end-to-end writes ONNX, and only it takes --min-score")
    require("torch", "train", "Exporting")
    if format == "openvino":
        require("openvino", "openvino", "Exporting to OpenVINO")
    located = locate(model, preset_names())
    weights = weights_of(located)
    is_new = not (int8 and not end_to_end and _is_automatic_int8(out, located))
    if is_new:
        files.ensure_new(out)
    if out.suffix.lower() == ".xml":
        files.ensure_new(out.with_suffix(".bin"))
    description = described(data) if data else _own_data(located)
    if int8 and description is None:
        raise UsageError("--int8 needs --data: real pairs to calibrate on and to check against")
    validation = None
    if description:
        dataset = open_checked(description)
        spec = with_image_hashes(spec_of_weights(weights), weights)
        validation = ValidationSet(dataset, scored_records(dataset, None, spec)[0]).sample(_CHECKED_PAIRS)

    from duskdet.exporting.checked import write_end_to_end, write_export

    with files.claim(out, new=is_new):
        if end_to_end:
            scores = write_end_to_end(located, out, int8, validation, min_score)
        else:
            scores = write_export(located, out, format, int8, validation)
    return Export(path=str(out), format=format, int8=int8, **(asdict(scores) if scores else {"pairs": 0}))


def _is_automatic_int8(out: Path, model: ModelFiles) -> bool:
    """Whether it is the INT8 file that the model's run wrote by itself."""
    import onnx

    if not (model.int8 and out.exists() and out.samefile(model.int8)):
        return False
    return any(entry.key == AUTOMATIC_KEY for entry in onnx.load_from_string(out.read_bytes()).metadata_props)


def _own_data(model: ModelFiles) -> Description | None:
    if model.folder and (model.folder / SETTINGS).is_file():
        with suppress(InputError):
            description = Plan.read(model.folder).description
            return description if description.path.is_dir() else None
    return None
