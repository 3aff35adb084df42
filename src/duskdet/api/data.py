"""From the user's DATA argument to an opened data set."""

import logging
from pathlib import Path

from duskdet.cameras.rigs import NAMED
from duskdet.datasets.dataset import Dataset, open_dataset
from duskdet.datasets.description import Description, describe
from duskdet.datasets.problems import by_cause, summarised
from duskdet.datasets.protocols import benchmark
from duskdet.settings import ProtocolName

log = logging.getLogger(__name__)
_WARNINGS_SHOWN = 3


def described(
    data: str | Path, protocol: ProtocolName | None = None, fold: int | None = None, rig: str | Path | None = None
) -> Description:
    """The folder or YAML file; over that the protocol; over that the flags."""
    changes = benchmark(protocol).description.model_dump(exclude_unset=True) if protocol else {}
    if fold:
        changes["fold"] = fold
    if rig:
        changes["rig"] = str(rig) if rig in NAMED else str(Path(rig).resolve())
    return describe(Path(data)).replace(**changes)


def open_checked(description: Description) -> Dataset:
    """Stops at an error, and mentions the first warnings."""
    dataset = open_dataset(description)
    dataset.raise_first_error()
    causes = by_cause(dataset.problems)
    for group in causes[:_WARNINGS_SHOWN]:
        log.warning("%s", summarised(group))
    if (more := len(causes) - _WARNINGS_SHOWN) > 0:
        log.warning("and %d more warnings; `duskdet check` lists them", more)
    return dataset
