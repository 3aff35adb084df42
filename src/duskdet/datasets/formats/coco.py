"""COCO JSON. Images are matched by file name and categories by name, so ids may be anything."""

import json
from pathlib import Path
from typing import Any

from duskdet.datasets.formats.source import Label, Source, Subject, numbers
from duskdet.datasets.formats.voc import check_stated_size
from duskdet.errors import InputError
from duskdet.io import files


def load_json(path: Path) -> Any:
    try:
        return json.loads(files.read_text(path, files.MAX_TABLE_BYTES))
    except json.JSONDecodeError as error:
        raise InputError(path, f"is not valid JSON: {error.msg}", error.lineno) from None
    except (RecursionError, ValueError):
        raise InputError(path, "is JSON that nests too deeply or holds too long a number") from None


def read(source: Source) -> None:
    for path in source.preferred(source.with_suffix(".json")):
        try:
            document = load_json(path)
            if isinstance(document, dict) and ("images" in document or "annotations" in document):
                _read_document(source, document, path)
        except InputError as error:
            source.error(error)
        except KeyError as error:
            source.error(InputError(path, f"is not a whole COCO file: an entry lacks {error}"))
        except (TypeError, AttributeError):
            source.error(
                InputError(path, "is not a COCO file: images, annotations and categories must be lists of objects")
            )


def _id(value: object) -> str:
    return str(int(value) if isinstance(value, float) and value.is_integer() else value).strip()


def _read_document(source: Source, document: dict[str, Any], path: Path) -> None:
    categories = {_id(category["id"]): str(category["name"]) for category in document["categories"]}
    if nameless := [
        item["id"] for item in document["categories"] if item["name"] is None or not str(item["name"]).strip()
    ]:
        raise InputError(path, f"category {nameless[0]} has no name")
    source.classes += categories.values()
    subjects: dict[str, Subject | None] = {}
    for image in document["images"]:
        if _id(image["id"]) in subjects:
            raise InputError(path, f"two images have the id {image['id']}")
        subject = subjects[_id(image["id"])] = source.claim(image["file_name"], path)
        if subject and image.get("width") and image.get("height"):
            check_stated_size(numbers([image["width"], image["height"]], path), subject, path)
    if missing := sum(subject is None for subject in subjects.values()):
        source.warn(path, f"{missing} of its {len(subjects)} images are not in the folder")
    for annotation in document.get("annotations") or []:
        image, category = _id(annotation["image_id"]), _id(annotation["category_id"])
        if image not in subjects or category not in categories:
            unknown = f"image {image}" if image not in subjects else f"category {category}"
            raise InputError(path, f"annotation {annotation.get('id')} refers to {unknown}, which is not listed")
        if subject := subjects[image]:
            if len(box := numbers(annotation["bbox"], path)) != 4:
                raise InputError(path, f"the bbox of annotation {annotation.get('id')} is not x, y, width, height")
            left, top, width, height = box
            crowd = any(str(annotation.get(key)).lower() in ("1", "1.0", "true") for key in ("iscrowd", "ignore"))
            subject.labels.append(
                Label(categories[category], [left, top, left + width, top + height], path, ignored=crowd)
            )
