"""A batch that survives a kill: claiming its outputs, and doing only the units that its journal lacks."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from duskdet.inference.batch import Outcome, Task, announced
from duskdet.inference.detector import Detector
from duskdet.inference.journal import Journal, stamp
from duskdet.io import files
from duskdet.progress import counted
from duskdet.types import PairFiles

Runner = Callable[[Task, Detector, Sequence[PairFiles]], Iterator[tuple[int, Outcome]]]
"""Gives each unit's index and outcome, in any order."""
log = logging.getLogger(__name__)


@contextmanager
def claim_outputs(out: Path, companions: Sequence[Path], draw: Path | None) -> Iterator[None]:
    """All must be new, but for the folders that an unfinished run of this command has begun to fill."""
    unfinished = Journal.path_for(out).exists()
    paths = {path.resolve(): path for path in (out, *companions, draw) if path}
    with ExitStack() as stack:
        # One may lie inside another, and a claim puts a file beside its output. So the outer one comes first.
        for _, path in sorted(paths.items()):
            begun = unfinished and (path / files.OUTPUT_MARKER).exists()
            stack.enter_context(files.claim(path, new=not begun))
        yield


def open_journal(out: Path, task: Task, detector: Detector) -> Journal:
    pictures = None
    if task.draw:
        if task.draw.resolve().is_relative_to(out.resolve()):
            _mark(out)
        # If the folder has been removed since, its marker is new, and all is drawn again.
        pictures = stamp(_mark(task.draw))
    model = stamp(detector.engine.file), detector.runtime, detector.precision, detector.spec
    return Journal(out, (model, task.min_score, task.class_ids, pictures))


def _mark(folder: Path) -> Path:
    if not (folder / files.OUTPUT_MARKER).exists():
        files.output_folder(folder)
    return folder / files.OUTPUT_MARKER


def complete(journal: Journal, units: Sequence[PairFiles], task: Task, detector: Detector, run: Runner) -> list[bytes]:
    """Do the units that the journal lacks, and return the keys of all."""
    keys = [journal.key(unit) for unit in units]
    lacking = [index for index, key in enumerate(keys) if key not in journal.done]
    if len(lacking) < len(keys):
        log.info("Resuming: %d of %d are done", len(keys) - len(lacking), len(keys))
    if not lacking:
        return keys
    outcomes = run(task, detector, [units[index] for index in lacking])
    try:
        for index, outcome in announced(counted(outcomes, len(lacking), "Predicting")):
            journal.add(keys[lacking[index]], outcome.to_bytes(), failed=bool(outcome.error))
    except KeyboardInterrupt:
        done = sum(key in journal.done for key in keys)
        log.info("%d of %d are done and kept in %s; the same command carries on", done, len(keys), journal.path)
        raise
    journal.commit()
    return keys
