"""Choosing some of a model's classes by name."""

from collections.abc import Sequence

from duskdet.errors import UsageError


def class_ids(known: Sequence[str], wanted: str | Sequence[str] | None) -> tuple[int, ...] | None:
    """The indices in `known` of the names that the user gave, in any letter case. None means every class."""
    if wanted is None:
        return None
    names = [wanted] if isinstance(wanted, str) else list(wanted)
    if not names:
        raise UsageError("name at least one class, or leave the classes out to keep all")
    folded = [name.casefold() for name in known]
    chosen = set()
    for name in names:
        if name in known:
            chosen.add(known.index(name))
        elif str(name).casefold() in folded:
            chosen.add(folded.index(str(name).casefold()))
        else:
            raise UsageError(f"the model has no class '{name}'; its classes are {', '.join(map(repr, known))}")
    return tuple(sorted(chosen))
