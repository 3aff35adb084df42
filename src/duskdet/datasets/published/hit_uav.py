"""HIT-UAV: the same images four times, with upright or oriented boxes, in COCO or in Pascal VOC."""

from collections.abc import Sequence
from pathlib import Path

from duskdet.datasets.description import Description
from duskdet.datasets.published.layout import Layout

_FORMS = ("normal_json", "normal_xml", "rotate_json", "rotate_xml")


def layout(description: Description, paths: Sequence[Path], folders: Sequence[Path]) -> Layout | None:
    """The first form that is there, unless `labels` or `format` asks for another."""
    present = {folder.parent.name: folder.parent for folder in folders if folder.parent.name in _FORMS}
    if not present:
        return None
    named = [form for form in _FORMS if form in Path(description.labels or "").parts]
    in_format = [form for form in _FORMS if form.endswith("xml") == (description.format == "voc")]
    form = next(form for form in (*named, *in_format, *_FORMS) if form in present)
    used = {folder for folder in folders if present[form] in folder.parents}
    return Layout(f"HIT-UAV, {form}", [path for path in paths if path.parent in used])
