"""`survey`."""

import logging
import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

from duskdet.api.load import Model, as_detector
from duskdet.cameras.encoding import stated
from duskdet.cameras.rigs import RigLike
from duskdet.errors import InputError, UsageError, first_of
from duskdet.inference.journal import Journal, stamp
from duskdet.io import files
from duskdet.surveying import decisions as reviewed
from duskdet.surveying.backdrop import make_backdrops
from duskdet.surveying.card import read_card
from duskdet.surveying.coverage import Coverage, coverage_of
from duskdet.surveying.crops import make_crops
from duskdet.surveying.field_files import row_of, write_field_files
from duskdet.surveying.shots import prepare_shots
from duskdet.surveying.state import Decision, Photo, Survey
from duskdet.surveying.surveyor import run_survey
from duskdet.surveying.terrain import check_elevation
from duskdet.types import Polarity
from duskdet.types.result import TypedResult
from duskdet.web.survey_page import write_page

log = logging.getLogger(__name__)
_NAMED_PHOTOS = 10


class SurveyResult(TypedResult):
    out: str
    photos: int
    """Shots that were searched."""
    placed: int
    """Those of them that have a position."""
    finds: dict[str, int]
    """The number of each class."""
    finds_without_position: int
    covered_m2: float
    not_covered_m2: float
    agreement_m: float | None
    """The median distance between two photos' positions for one spot, on matches that the correction did not use."""
    problems: dict[str, str]
    """Why each photo that was not placed, or not searched, was not."""
    errors: list[str]
    """One line for each file that could not be read."""

    def sentences(self) -> list[str]:
        counts = ", ".join(f"{name}: {count}" for name, count in self.finds.items())
        lines = [f"Found {sum(self.finds.values())} in {self.photos} photos" + (f" ({counts})." if counts else ".")]
        if self.finds_without_position:
            lines.append(f"Without a position: {self.finds_without_position}.")
        if self.placed:
            lines.append(f"Covered {self.covered_m2 / 1e4:.2f} ha; {self.not_covered_m2 / 1e4:.2f} ha lie in gaps.")
        if self.agreement_m is not None:
            lines.append(f"Overlapping photos agree to {self.agreement_m:.2f} m.")
        return [*lines, f"Open {Path(self.out) / 'index.html'}"]


def survey(
    folder: str | Path,
    *,
    out: str | Path,
    model: Model = "aerial",
    elevation: str | Path | None = None,
    min_score: float | None = None,
    field_of_view: float | None = None,
    rig: RigLike = None,
    palette: str | None = None,
    polarity: Polarity | None = None,
) -> SurveyResult:
    """Find the objects in a drone's photos, and put each on the map once. After a kill, the same call carries on.

    `elevation` is a GeoTIFF of the ground's heights. `field_of_view`, in degrees along the diagonal, is for photos
    whose tags do not give their lens.
    """
    folder, out = Path(folder), Path(out)
    elevation = None if elevation is None else Path(elevation)
    if field_of_view is not None and not 1 <= field_of_view <= 150:
        raise UsageError(f"field_of_view must be between 1 and 150 degrees, not {field_of_view}")
    encoding = stated(palette=palette, polarity=polarity)
    with files.claim(out):
        detector = as_detector(model)
        threshold = detector.threshold(min_score)
        if elevation:
            check_elevation(elevation)
        card = read_card(folder)
        shots = prepare_shots(card, detector.spec.cameras, rig, encoding, field_of_view)
        _require_searched([shot.photo for shot in shots], [str(error) for error in card.errors], folder)
        job = stamp(detector.engine.file), detector.runtime, detector.precision, detector.spec.suppression
        with Journal(out, job) as journal:
            surveyed = run_survey(shots, detector, threshold, elevation, journal)
            errors = [*map(str, card.errors), *surveyed.errors]
            _require_searched(surveyed.photos, errors, folder)
            journal.commit()
            with files.atomic(out) as temporary:
                state = Survey(
                    card=str(folder.absolute()),
                    model=detector.engine.name or detector.spec.name,
                    classes=detector.spec.classes,
                    min_score=threshold,
                    photos=tuple(surveyed.photos),
                    finds=tuple(surveyed.finds),
                    agreement_m=surveyed.agreement_m,
                    backdrops=tuple(make_backdrops(files.output_folder(temporary), surveyed.photos)),
                    unreadable={os.path.relpath(error.source, folder): error.cause for error in card.errors},
                )
                state.save(temporary)
                coverage = write_results(temporary, state)
    _announce(state.photos, errors)
    return _result(out, state, coverage, errors)


def write_results(folder: Path, state: Survey, decisions: Sequence[Decision] = ()) -> Coverage:
    """Write every result file of a survey anew, after all of a person's decisions so far."""
    finds = reviewed.apply(state, decisions)
    rows = [row_of(find, state.photos) for find in finds]
    crops = make_crops(folder, finds, state.photos)
    coverage = coverage_of(state.photos)
    write_field_files(folder, rows, crops, coverage)
    write_page(folder, state, rows, crops, coverage)
    return coverage


def _require_searched(photos: Sequence[Photo], errors: Sequence[str], folder: Path) -> None:
    if any(photo.searched for photo in photos):
        return
    if errors:
        raise first_of(errors)
    example = f", such as {photos[0].name}: {photos[0].problem}" if photos else ""
    raise InputError(folder, f"none of the photos can be searched{example}")


def _announce(photos: Sequence[Photo], errors: Sequence[str]) -> None:
    """One line for each cause."""
    names = defaultdict(list)
    for photo in photos:
        if photo.problem:
            names["no position" if photo.searched else "not searched", photo.problem].append(photo.name)
    for (outcome, problem), affected in names.items():
        more = len(affected) - _NAMED_PHOTOS
        listed = ", ".join(affected[:_NAMED_PHOTOS]) + (f" and {more} more (see index.html)" if more > 0 else "")
        if not any(error.endswith(problem) for error in errors):
            log.warning("%s: %s: %s", listed, outcome, problem)
    for error in errors:
        log.error("%s", error)


def _result(out: Path, state: Survey, coverage: Coverage, errors: list[str]) -> SurveyResult:
    listed = [find for find in state.finds if not find.weak]
    searched = [photo for photo in state.photos if photo.searched]
    return SurveyResult(
        out=str(out),
        photos=len(searched),
        placed=sum(photo.placement is not None for photo in searched),
        finds=dict(Counter(find.class_name for find in listed).most_common()),
        finds_without_position=sum(find.position is None for find in listed),
        covered_m2=round(coverage.covered_m2),
        not_covered_m2=round(coverage.missed_m2),
        agreement_m=state.agreement_m,
        problems={photo.name: photo.problem for photo in state.photos if photo.problem},
        errors=errors,
    )
