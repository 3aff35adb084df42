"""A progress bar with the time left, on standard error."""

import logging
import sys
import time
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Self, TypeVar

if TYPE_CHECKING:
    from rich.progress import Progress as Bar

Item = TypeVar("Item")
log = logging.getLogger(__name__)
_QUIET_S = 0.7
_LOG_EVERY_S = 15


class Progress:
    """Shows only for work that lasts: a live bar on a terminal or in a notebook, else a line now and then."""

    def __init__(self, title: str, shown: bool = True) -> None:
        self._title, self._shown = title, shown
        self._start = self._last = time.monotonic()
        self._first: float | None = None
        self._bar: Bar | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar:
            self._bar.stop()

    def update(self, share: float, note: str = "") -> None:
        now, share = time.monotonic(), min(share, 1)
        self._first = share if self._first is None else self._first
        live = sys.stderr.isatty() or "ipykernel" in sys.modules
        wait = (0.1 if self._bar else _QUIET_S) if live else _LOG_EVERY_S
        if not self._shown or now - self._last < wait:
            return
        self._last = now
        if share > self._first:
            left = round((now - self._start) * max(1 - share, 0) / (share - self._first))
            note = f"{left // 60}:{left % 60:02d} left  {note}"
        if not live:
            log.info("%s %3.0f%%  %s", self._title, 100 * share, note)
            return
        if self._bar is None:
            from rich import progress
            from rich.console import Console

            columns = self._title, progress.BarColumn(), progress.TaskProgressColumn(), "{task.description}"
            self._bar = progress.Progress(
                *columns, console=Console(stderr=True), transient=True, auto_refresh=False, redirect_stdout=False
            )
            self._bar.add_task("", total=1)
            self._bar.start()
        self._bar.update(self._bar.task_ids[0], completed=share, description=note, refresh=True)


def counted(items: Iterable[Item], total: int, title: str) -> Iterator[Item]:
    with Progress(title) as progress:
        for index, item in enumerate(items, 1):
            progress.update(index / total if total else 0, f"{index}/{total or '?'}")
            yield item
