"""Duplicates, frames that training and validation nearly share, and images that a model has seen."""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np

from duskdet.datasets.scan import THUMBNAIL
from duskdet.ops.sampling import evenly_spaced
from duskdet.spec import ModelSpec
from duskdet.types import Array, Problem, Record

_ALIKE = 0.9
"""Correlation of two thumbnails' detail above which they show the same scene."""
_SAME_BITS = 4
"""Perceptual hashes that differ in no more bits are of one image."""
_MIN_CONTRAST = 5
"""In grey levels. The hash of a plainer thumbnail is noise."""
_MAX_HASHES = 2000
"""Perceptual ones, of each training set."""


def _grey(record: Record) -> Array:
    return np.frombuffer(record.thumbnail, np.uint8).reshape(THUMBNAIL[::-1]).astype(np.float32)


def _detail(records: Sequence[Record]) -> Array:
    rows = np.zeros((len(records), THUMBNAIL[0] * THUMBNAIL[1]), np.float32)
    for row, record in zip(rows, records, strict=True):
        if record.thumbnail:
            grey = _grey(record)
            row[:] = (grey - cv2.blur(grey, (5, 5))).ravel()
    # The added constant keeps two featureless frames from matching on their noise.
    return rows / np.sqrt((rows**2).sum(1, keepdims=True) + 0.25 * rows.shape[1])


def lookalikes(records: Sequence[Record], others: Sequence[Record]) -> Iterator[tuple[Record, Record]]:
    """Each record that is, or looks like, one of the others."""
    if not records or not others:
        return
    known, by_digest = _detail(others), {other.digest: other for other in others}
    for start in range(0, len(records), 512):
        batch = records[start : start + 512]
        for record, likeness in zip(batch, _detail(batch) @ known.T, strict=True):
            if record.digest in by_digest:
                yield record, by_digest[record.digest]
            elif likeness[best := int(likeness.argmax())] > _ALIKE:
                yield record, others[best]


def perceptual_hashes(records: Sequence[Record]) -> Array:
    """A 64-bit perceptual hash of each record that shows enough: the signs of its lowest spatial frequencies."""
    greys = [_grey(record) for record in records if record.thumbnail]
    signs = [cv2.dct(grey)[1:9, 1:9] > 0 for grey in greys if grey.std() > _MIN_CONTRAST]
    return np.packbits(np.array(signs, bool).reshape(-1, 64), axis=1).view(">u8").ravel().astype(np.uint64)


def having_seen(spec: ModelSpec, before: ModelSpec, records: Sequence[Record]) -> ModelSpec:
    """The spec with the hashes of these images, and of those that the model it started from had seen."""
    digests = {*before.trained_on.split(), *(record.digest for record in records)}
    hashes = {f"{value:x}" for value in perceptual_hashes(evenly_spaced(records, _MAX_HASHES))}
    hashes.update(before.perceptual_hashes.split())
    return spec.replace(trained_on=" ".join(sorted(digests)), perceptual_hashes=" ".join(sorted(hashes)))


def any_seen(records: Sequence[Record], spec: ModelSpec) -> bool:
    """Whether the model was trained on any of these images, be it under another name, size or compression."""
    if set(spec.trained_on.split()) & {record.digest for record in records}:
        return True
    own = perceptual_hashes(records)
    return any(
        (np.bitwise_count(own ^ np.uint64(int(look, 16))) <= _SAME_BITS).any()
        for look in spec.perceptual_hashes.split()
    )


def find_leaks(records: Sequence[Record]) -> tuple[list[Problem], frozenset[str]]:
    """The duplicates and leaks as problems, and the ids of the pairs that leak."""
    problems, leaked = [], set()
    first: dict[tuple[str, str | None], Record] = {}
    for record in records:
        if (original := first.setdefault((record.digest, record.split), record)) is not record:
            problems.append(Problem("warning", str(record.files.path), f"is a duplicate of {original.files.path}"))
    train = [record for record in records if record.split == "train"]
    for record, other in lookalikes([record for record in records if record.split in ("val", "test")], train):
        relation = "is the same image as" if record.digest == other.digest else "looks like a neighbouring frame of"
        message = f"leak: this {record.split} image {relation} {other.files.path}, which is in train"
        problems.append(Problem("warning", str(record.files.path), message))
        leaked.add(record.files.id)
    return problems, frozenset(leaked)
