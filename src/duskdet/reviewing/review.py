"""The state of a review: its source with every decision applied."""

import logging
from dataclasses import dataclass, replace

from duskdet.cameras.class_names import class_key
from duskdet.errors import UsageError
from duskdet.ops import boxes
from duskdet.reviewing.decisions import Before, Complete, Decision, DecisionLog, Undo, Verdict
from duskdet.reviewing.items import BOX_LENGTHS, Box, Item, Source, Status, as_detections

log = logging.getLogger(__name__)
_SAME_OBJECT_IOU = 0.5
_MIN_SIDE_PX = 0.5


@dataclass(frozen=True)
class Step:
    """A decision that was applied, and what it takes to undo it."""

    photo: int | None
    """None if the photo is no longer there."""
    item: int | None = None
    """None if the decision was on the whole photo."""
    previous: Item | None = None
    """None if the decision added the item."""


class Review:
    """Items and photos are known by their index. Not safe to share between threads."""

    def __init__(self, source: Source, decisions: DecisionLog) -> None:
        self.source, self._log = source, decisions
        self.items = list(source.items)
        self.steps: list[Step] = []
        self.complete: list[int] = []
        """The photos that the reviewer searched whole."""
        self.items_in: list[list[int]] = [[] for _ in source.photos]
        for index, item in enumerate(self.items):
            for photo in item.sightings:
                self.items_in[photo].append(index)
        self.was_resumed = not decisions.is_empty
        self._replay(decisions.read())

    @property
    def decided(self) -> list[int]:
        """The items that have a decision, in the order of the first on each."""
        return list(dict.fromkeys(step.item for step in self.steps if step.item is not None))

    @property
    def classes(self) -> tuple[str, ...]:
        """The source's, then those that the reviewer added."""
        used = (self.items[index].class_name for index in self.decided if self.items[index].is_object)
        return tuple(dict.fromkeys([*self.source.classes, *used]))

    def count(self, status: Status) -> int:
        if status == "open":
            return len(self.items) - len(self.decided)
        return sum(self.items[index].status == status for index in self.decided)

    def accept(self, item: int, photo: int, class_name: str | None = None, box: Box | None = None) -> Step:
        """The class holds for all the item's sightings, and the box for the one in this photo."""
        before = self._before(item, photo)
        verdict = Verdict(
            action="accept",
            photo=self.source.photos[photo].id,
            class_name=self._spelt(class_name or before.class_name),
            box=before.box if box is None else self._fitted(box, photo),
            before=before,
        )
        return self._decide(verdict, photo, item)

    def reject(self, item: int, photo: int) -> Step:
        before, photo_id = self._before(item, photo), self.source.photos[photo].id
        verdict = Verdict(action="reject", photo=photo_id, class_name=before.class_name, box=before.box, before=before)
        return self._decide(verdict, photo, item)

    def draw(self, photo: int, class_name: str, box: Box) -> Step:
        fitted, photo_id = self._fitted(box, photo), self.source.photos[photo].id
        return self._decide(
            Verdict(action="accept", photo=photo_id, class_name=self._spelt(class_name), box=fitted), photo
        )

    def mark_complete(self, photo: int) -> Step:
        return self._decide(Complete(photo=self.source.photos[photo].id), photo)

    def undo(self) -> Step:
        """Returns the step that was taken back."""
        if not self.steps:
            raise UsageError("there is nothing to undo")
        self._log.append(Undo())
        step = self.steps.pop()
        if step.photo is None:
            return step
        if step.item is None:
            self.complete.pop()
        elif step.previous is None:
            self.items.pop()
            self.items_in[step.photo].pop()
        else:
            self.items[step.item] = step.previous
        return step

    def photos_of(self, step: Step) -> list[int]:
        """Those whose labels a step changes."""
        if step.previous:
            return list(step.previous.sightings)
        return [] if step.photo is None else [step.photo]

    def _before(self, item: int, photo: int) -> Before:
        if item >= len(self.items) or photo not in self.items[item].sightings:
            raise UsageError("that box is no longer in this photo; reload the page")
        seen = self.items[item]
        return Before(origin=seen.origin, class_name=seen.class_name, box=seen.sightings[photo])

    def _spelt(self, name: str) -> str:
        """The known spelling of a class, so that `Car` makes no second class beside `car`."""
        key = class_key(name)
        if not key or key.startswith("duskdet:"):
            raise UsageError(f"'{name}' cannot be the name of a class")
        return next((known for known in self.classes if class_key(known) == key), name)

    def _fitted(self, box: Box, photo: int) -> Box:
        """The box as it is stored: inside the image, and rounded."""
        if len(box) != (length := BOX_LENGTHS[self.source.box_type]):
            raise UsageError(f"a box of this data has {length} numbers, not {len(box)}")
        found, reach = as_detections([box], self.source), self.source.photos[photo].reach
        if self.source.box_type == "boxes":
            found = replace(found, xyxy=boxes.clip(found.xyxy, reach))
            box = tuple(found.xyxy[0].tolist())
        if found.sides.min() < _MIN_SIDE_PX or not boxes.inside(found.centres, reach).all():
            raise UsageError("the box is too small, or lies outside the image")
        return tuple(round(value, 2) for value in box)

    def _decide(self, decision: Decision, photo: int, item: int | None = None) -> Step:
        self._log.append(decision)
        return self._apply(decision, photo, item)

    def _apply(self, decision: Decision, photo: int, index: int | None) -> Step:
        if isinstance(decision, Complete):
            self.complete.append(photo)
            step = Step(photo)
        else:
            status: Status = "accepted" if decision.action == "accept" else "rejected"
            if index is None:
                origin = decision.before.origin if decision.before else "drawn"
                step = Step(photo, len(self.items))
                self.items_in[photo].append(len(self.items))
                self.items.append(Item(origin, decision.class_name, {photo: decision.box}, status=status))
            else:
                previous = self.items[index]
                step = Step(photo, index, previous)
                item = replace(previous, status=status, class_name=decision.class_name)
                if decision.box != item.sightings[photo]:
                    item = replace(item, sightings=item.sightings | {photo: decision.box}, upright_box=None)
                self.items[index] = item
        self.steps.append(step)
        return step

    def _replay(self, decisions: list[Decision]) -> None:
        photos = {photo.id: index for index, photo in enumerate(self.source.photos)}
        length = BOX_LENGTHS[self.source.box_type]
        for decision in decisions:
            photo = photos.get(decision.photo)
            if isinstance(decision, Complete) and photo is not None:
                self._apply(decision, photo, None)
            elif isinstance(decision, Verdict) and photo is not None and len(decision.box) == length:
                self._apply(decision, photo, self._item_of(decision, photo))
            else:
                self.steps.append(Step(None))
        if unused := sum(step.photo is None for step in self.steps):
            cause = "their photos are gone, or have another kind of label now"
            log.warning("%s: %d decisions are kept but not used, as %s", self._log.path, unused, cause)

    def _item_of(self, verdict: Verdict, photo: int) -> int | None:
        """The item that a stored verdict was on. The labels or the model may have changed since."""
        before = verdict.before
        if before is None or len(before.box) != len(verdict.box):
            return None
        candidates = []
        for index in reversed(self.items_in[photo]):
            item = self.items[index]
            same_origin = item.origin == before.origin
            if same_origin and item.sightings[photo] == before.box and item.class_name == before.class_name:
                return index
            # Rejecting a model's find says nothing against a label that the user has made there since.
            if item.status == "open" and (same_origin or verdict.action == "accept"):
                candidates.append(index)
        if not candidates:
            return None
        others = as_detections([self.items[index].sightings[photo] for index in candidates], self.source)
        overlap = boxes.iou(others.xyxy, as_detections([before.box], self.source).xyxy)
        return candidates[overlap.argmax()] if overlap.max() >= _SAME_OBJECT_IOU else None
