"""`label`."""

import logging
import shlex
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from duskdet.api.data import described
from duskdet.api.load import DEFAULT_MODEL, Model, load
from duskdet.errors import InputError, UsageError
from duskdet.inference import resuming
from duskdet.inference.detector import Detector
from duskdet.io import files
from duskdet.labelling.choice import choose
from duskdet.labelling.footage import open_footage
from duskdet.labelling.teacher import Teacher
from duskdet.labelling.writing import write_data_set
from duskdet.settings import Device, Precision
from duskdet.types.result import TypedResult

DEFAULT_FRAMES = 1000
log = logging.getLogger(__name__)


class Labelling(TypedResult):
    out: str
    """A data set for `train` and `review`."""
    model_labelled: int
    """Pairs, as is `kept`."""
    kept: int
    """Those that had labels already."""
    objects: dict[str, int]
    """The model's labels, by class."""
    uncertain: int
    """Boxes that are learnt neither as objects nor as background."""
    errors: list[str]
    """One line for each file that could not be used. The data set holds all the others."""

    def sentences(self) -> list[str]:
        objects = ", ".join(f"{count} {name}" for name, count in self.objects.items()) or "no objects"
        kept = [f"{self.kept} pairs keep the labels that they had."] if self.kept else []
        return [
            f"{self.model_labelled} pairs are model-labelled: {objects}; {self.uncertain} uncertain boxes are ignored.",
            *kept,
            f"To learn from them: duskdet train {shlex.quote(self.out)}",
        ]


def label(
    folder: str | Path,
    *,
    out: str | Path,
    model: Model = DEFAULT_MODEL,
    classes: Sequence[str] | None = None,
    frames: int = DEFAULT_FRAMES,
    min_score: float | None = None,
    rig: str | Path | None = None,
    precision: Precision = "auto",
    device: Device = "auto",
) -> Labelling:
    """Let a model label up to `frames` varied frames of a folder's images and videos, as a data set in `out`.

    Labels that the folder has are kept. After a kill, the same call carries on.
    """
    if frames < 1:
        raise UsageError(f"frames must be 1 or more, not {frames}")
    out, wanted = Path(out), [classes] if isinstance(classes, str) else classes
    with resuming.claim_outputs(out, [], None):
        footage = open_footage(described(folder, rig=rig))
        if not isinstance(model, Detector):
            prompt = [*footage.classes, *(wanted or ())]
            model = load(model, precision=precision, device=device, classes=prompt)
        teacher = Teacher.of(model, footage, wanted, min_score)
        all_classes = tuple(dict.fromkeys([*footage.classes, *teacher.names.values()]))
        errors = list(footage.errors)
        with resuming.open_journal(out, teacher.task, model) as journal:
            chosen = choose(footage, frames, files.output_folder(out) / "frames", errors)
            labelled = teacher.label(chosen, all_classes, journal, errors)
            objects = Counter(
                all_classes[index] for one in labelled for index in one.labels[one.labels.required].class_id
            )
            if objects or footage.labelled:
                # Unless the user named them, the model's classes count only if it saw them.
                seen = {all_classes[index] for record in labelled for index in record.labels.class_id}
                kept_classes = [name for name in all_classes if wanted or footage.labelled or name in seen]
                settings = footage.settings(model.spec)
                name, box_type = model.engine.name, model.spec.box_type
                write_data_set(out, footage.labelled, labelled, kept_classes, box_type, name, settings)
    if not objects and not footage.labelled:
        cause = f"{model.engine.name} found nothing in {len(labelled)} pairs; try another model, or a lower --min-score"
        raise InputError(folder, cause if labelled or not errors else f"no pair can be used: {errors[0]}")
    for error in errors:
        log.error("%s", error)
    return Labelling(
        out=str(out),
        model_labelled=len(labelled),
        kept=len(footage.labelled),
        objects=dict(objects.most_common()),
        uncertain=sum(int((~record.labels.required).sum()) for record in labelled),
        errors=errors,
    )
