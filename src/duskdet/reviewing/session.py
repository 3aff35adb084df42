"""A review that is open: every decision goes to the log, the data set and the result files."""

import logging
import shlex
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from duskdet.errors import DuskdetError, InputError, UsageError
from duskdet.io import files
from duskdet.model_files import HOT_SPOTS
from duskdet.reviewing.decisions import read_header
from duskdet.reviewing.review import Review, Step
from duskdet.reviewing.training_set import TrainingSet

log = logging.getLogger(__name__)
ResultWriter = Callable[[Review], Callable[[], object]]
"""Takes what it needs from a review, quickly, and returns the slow work of writing it."""


def locate(data: Path, out: Path | None) -> tuple[Path, Path]:
    """The data set to review, and the folder for the decisions. Given such a folder, it goes on with its data."""
    header = read_header(data) if data.is_dir() else None
    if header and header.data:
        if out and out.resolve() != data.resolve():
            raise UsageError(f"{data} is a review, and goes on in its own folder; leave --out away")
        return Path(header.data), data
    real = data.resolve()
    folder = out or real.with_name(f"{real.name if real.is_dir() else real.stem}-reviewed")
    header = read_header(folder)
    if header is None:
        files.ensure_new(folder)
    elif header.data != str(real) and (header.data is None or Path(header.data).exists()):
        raise InputError(folder, f"holds the review of {header.data or 'a survey'}; choose another folder with --out")
    return data, folder


class Session:
    """Hold `lock` to read or change `review`."""

    def __init__(self, review: Review, folder: Path, results: ResultWriter | None) -> None:
        self.review, self.folder = review, folder
        self.lock = threading.RLock()
        self._training_set = TrainingSet(review, folder)
        self._results = results
        self._writer = ThreadPoolExecutor(1)
        self._results_are_queued = False
        self._failures: dict[str, str] = {}

    @property
    def problem(self) -> str | None:
        """Why a file does not follow the decisions, which are themselves safe."""
        return next(iter(self._failures.copy().values()), None)

    @property
    def train_command(self) -> str:
        model = self.review.source.model
        # hot-spots has no weights, and aerial is made for the same kind of photo.
        options = ["--model", "aerial" if model == HOT_SPOTS else model] if model else []
        return shlex.join(["duskdet", "train", str(self.folder), *options])

    def start(self) -> None:
        """Catches up, as the last session may have been killed between a decision and its files."""
        self._training_set.write()
        if self.review.was_resumed:
            self._queue_results()

    def follow(self, step: Step) -> None:
        """The data set is written at once. The result files take longer, and are written meanwhile."""
        changed = None if "labels" in self._failures else self.review.photos_of(step)
        with self._noting_failure("labels"):
            self._training_set.write(changed)
        self._queue_results()

    def close(self) -> None:
        self._writer.shutdown()
        if problem := self.problem:
            raise DuskdetError(f"{problem}. Every decision is saved; open the review again to rewrite the files")

    def _queue_results(self) -> None:
        # One write serves all the decisions that come while it waits.
        if self._results and not self._results_are_queued:
            self._results_are_queued = True
            self._writer.submit(self._write_results, self._results)

    def _write_results(self, results: ResultWriter) -> None:
        with self._noting_failure("results"):
            with self.lock:
                self._results_are_queued = False
                write = results(self.review)
            write()

    @contextmanager
    def _noting_failure(self, part: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # In the writer's thread, it would otherwise pass unseen.
            self._failures[part] = f"The {part} could not be written: {error}"
            log.warning("%s", self._failures[part])
        else:
            self._failures.pop(part, None)


@contextmanager
def open_session(review: Review, folder: Path, results: ResultWriter | None = None) -> Iterator[Session]:
    """The caller has claimed the folder."""
    session = Session(review, folder, results)
    session.start()
    try:
        yield session
    finally:
        session.close()
