"""`review`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from duskdet.api.data import described
from duskdet.api.load import Model, as_detector
from duskdet.errors import UsageError
from duskdet.io import files
from duskdet.reviewing import data_sets, surveys
from duskdet.reviewing.decisions import DecisionLog, Header, read_header
from duskdet.reviewing.proposals import with_proposals
from duskdet.reviewing.review import Review
from duskdet.reviewing.session import Session, locate, open_session
from duskdet.surveying.state import Survey, is_survey
from duskdet.types.result import TypedResult
from duskdet.web import loopback
from duskdet.web.review_app import ReviewApp


class ReviewResult(TypedResult):
    """The decisions of this session and all earlier ones."""

    path: str
    """The folder that holds them. It is a data set for `train`."""
    accepted: int
    rejected: int
    undecided: int
    drawn: int
    """Of the accepted, those that the reviewer added."""
    complete_photos: int
    """Those that the reviewer searched whole."""
    train_command: str

    def sentences(self) -> list[str]:
        return [
            f"{self.accepted} accepted ({self.drawn} drawn), {self.rejected} rejected, {self.undecided} undecided.",
            f"To learn from them: {self.train_command}",
        ]


def review(
    data: str | Path,
    *,
    out: str | Path | None = None,
    model: Model | None = None,
    rig: str | Path | None = None,
    port: int = 0,
    on_ready: Callable[[str], object] = loopback.announce,
) -> ReviewResult:
    """Serve the review page of a survey or a data set, until its Finish button is pressed or the call is interrupted.

    `on_ready` is given the page's address. By default it prints that, and opens it if there is a desktop.
    """
    with loopback.listening(port) as listener, opened(Path(data), Path(out) if out else None, model, rig) as session:
        app = ReviewApp(session)
        loopback.serve(app.starlette, listener, app.finished, on_ready)
    state = session.review
    return ReviewResult(
        path=str(session.folder),
        accepted=state.count("accepted"),
        rejected=state.count("rejected"),
        undecided=state.count("open"),
        drawn=sum(item.origin == "drawn" and item.is_object for item in state.items),
        complete_photos=len(set(state.complete)),
        train_command=session.train_command,
    )


@contextmanager
def opened(
    data: Path, out: Path | None = None, model: Model | None = None, rig: str | Path | None = None
) -> Iterator[Session]:
    """A review without its page."""
    if is_survey(data):
        if out or model or rig:
            raise UsageError(
                "a survey is reviewed in its own folder, as it was made: leave --out, --model and --rig away"
            )
        with files.claim(data, new=False), _survey_session(data) as session:
            yield session
        return
    original, folder = locate(data, out)
    detector = as_detector(model) if model else None
    with files.claim(folder, new=False):
        earlier = read_header(folder) or Header()
        stated_rig = described(original, rig=rig).rig if rig else earlier.rig
        source = data_sets.read_source(described(original, rig=stated_rig))
        decisions = DecisionLog(files.output_folder(folder), Header(data=str(original.resolve()), rig=stated_rig))
        if detector:
            source = with_proposals(source, detector, folder)
        with open_session(Review(source, decisions), folder) as session:
            yield session


@contextmanager
def _survey_session(folder: Path) -> Iterator[Session]:
    from duskdet.api.survey import write_results

    survey = Survey.load(folder)

    def results(state: Review) -> Callable[[], object]:
        return partial(write_results, folder, survey, surveys.decisions_of(state, survey))

    state = Review(surveys.source_of(survey, folder.resolve().name), DecisionLog(folder, Header()))
    with open_session(state, folder, results) as session:
        yield session
