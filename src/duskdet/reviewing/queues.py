"""The orders in which items come up."""

from collections import Counter
from collections.abc import Sequence
from typing import Literal

from duskdet.reviewing.items import Item

Order = Literal["useful", "score", "photo"]
_MAX_SIGHTINGS = 9


def usefulness_of_find(score: float, min_score: float, sightings: int = 1) -> float:
    """Highest at the threshold, where the model is least sure. One decision labels every sighting."""
    reach = min(sightings, _MAX_SIGHTINGS) ** 0.5
    if score < min_score:
        return reach * (score / min_score) ** 2
    certainty = (score - min_score) / max(1 - min_score, 1e-6)
    return reach * (1 - certainty / 2)


def ordered(items: Sequence[Item], order: Order) -> list[int]:
    indices = range(len(items))
    if order == "photo":
        return sorted(indices, key=lambda index: items[index].photo)
    if order == "score":
        return sorted(indices, key=lambda index: -(items[index].score or 0))
    # Each item counts for less after others of its photo and its class, as it would teach much the same.
    earlier_in_photo: Counter[int] = Counter()
    earlier_in_class: Counter[str] = Counter()
    worth = [0.0] * len(items)
    for index in sorted(indices, key=lambda index: -items[index].usefulness):
        item = items[index]
        earlier_in_photo[item.photo] += 1
        earlier_in_class[item.class_name] += 1
        repeats = earlier_in_photo[item.photo] * earlier_in_class[item.class_name]
        worth[index] = item.usefulness / repeats**0.1
    return sorted(indices, key=lambda index: -worth[index])


class Queues:
    """Steps through the items. The orders are fixed when the review opens, so going back retraces the way."""

    def __init__(self, items: Sequence[Item]) -> None:
        self._items = list(items)
        self._orders: dict[Order, list[int]] = {}

    def following(
        self, items: Sequence[Item], start: int | None, order: Order, class_name: str | None, count: int = 1
    ) -> list[int]:
        """The next open items after `start`, going round to those that were skipped. `items` are as they are now."""
        found = []
        for index in self._after(start, order):
            if items[index].status == "open" and class_name in (None, items[index].class_name):
                found.append(index)
                if len(found) == count:
                    break
        return found

    def previous(self, items: Sequence[Item], start: int | None, order: Order, class_name: str | None) -> int | None:
        """The item before `start`, decided or not."""
        backwards = (index for index in reversed(self._after(start, order)) if index != start)
        return next((index for index in backwards if class_name in (None, items[index].class_name)), None)

    def _after(self, start: int | None, order: Order) -> list[int]:
        if order not in self._orders:
            self._orders[order] = ordered(self._items, order)
        queue = self._orders[order]
        if start is None or start >= len(queue):
            return queue
        position = queue.index(start) + 1
        return queue[position:] + queue[:position]
