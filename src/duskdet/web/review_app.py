"""The review page's server. Photos and items are asked for by number, so no request can name a file."""

import json
import threading
from collections.abc import Awaitable, Callable
from importlib import resources
from typing import Annotated, Any, Literal, TypeVar

import numpy as np
from pydantic import Field, NonNegativeInt, ValidationError
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response
from starlette.routing import Route

from duskdet.errors import DuskdetError, InputError, UsageError, explain
from duskdet.io.images import encode
from duskdet.reviewing import regions
from duskdet.reviewing.decisions import ClassName
from duskdet.reviewing.queues import Order, Queues
from duskdet.reviewing.review import Step
from duskdet.reviewing.session import Session
from duskdet.spec import Frozen
from duskdet.types import Camera
from duskdet.web.rendering import render
from duskdet.web.scene_cache import QUALITY, SceneCache

_ASSETS = {
    "review.css": ("text/css", ("theme.css", "viewer.css", "review.css")),
    "review.js": ("text/javascript", ("viewer.js", "box_editing.js", "review.js")),
}
_MAX_PICTURE_SIDE = 8192
_PREFETCHED = 2
Coordinate = Annotated[float, Field(ge=-1e7, le=1e7)]
Edge = Annotated[int, Field(ge=-1e7, le=1e7)]


class Place(Frozen):
    """Where the page is."""

    item: NonNegativeInt | None = None
    photo: NonNegativeInt | None = None
    order: Order = "useful"
    only_class: str | None = None


class Move(Place):
    go: Literal["here", "next", "previous"] = "here"


class Action(Move):
    """A decision, and where to go after it. `accept` without an item adds the box."""

    action: Literal["accept", "reject", "complete", "undo"]
    class_name: ClassName | None = None
    box: tuple[Coordinate, ...] | None = None


class Picture(Frozen):
    """A whole photo's overview, or a window of it."""

    photo: NonNegativeInt
    camera: Camera
    left: Edge = 0
    top: Edge = 0
    right: Edge = 0
    bottom: Edge = 0
    scale: Annotated[float, Field(gt=0, le=64)] | None = None


Query = TypeVar("Query", bound=Frozen)


def _endpoint(kind: type[Query], answer: Callable[[Query], Response]) -> Callable[[Request], Awaitable[Response]]:
    """Checks the query or the body, answers in a thread, and turns errors into one line for the page."""

    async def endpoint(request: Request) -> Response:
        try:
            if request.method == "POST":
                query = kind.model_validate_json(await request.body())
            else:
                query = kind.model_validate(dict(request.query_params))
            return await run_in_threadpool(answer, query)
        except ValidationError as error:
            return _text(explain(error), 400)
        except DuskdetError as error:
            return _text(str(error), 400)
        except OSError as error:
            return _text(f"{error.filename}: {error.strerror}", 500)

    return endpoint


def _text(message: str, status: int) -> Response:
    return PlainTextResponse(message.encode(errors="backslashreplace"), status)


class ReviewApp:
    def __init__(self, session: Session) -> None:
        self.finished = threading.Event()
        self._session, self._review = session, session.review
        self._queues = Queues(session.review.source.items)
        self._scenes = SceneCache(session.review.source.photos)
        self.starlette = Starlette(
            routes=[
                Route("/", self._page),
                *(Route(f"/{name}", _asset) for name in _ASSETS),
                Route("/view", _endpoint(Move, self._move)),
                Route("/picture", _endpoint(Picture, self._picture)),
                Route("/decide", _endpoint(Action, self._decide), methods=["POST"]),
                Route("/finish", _endpoint(Frozen, self._finish), methods=["POST"]),
            ]
        )

    def _page(self, _: Request) -> Response:
        source = self._review.source
        page = render(
            "review.html",
            name=source.name,
            box_type=source.box_type,
            command=self._session.train_command,
        )
        return HTMLResponse(page.encode(errors="backslashreplace"))

    def _finish(self, _: Frozen) -> Response:
        self.finished.set()
        return _json({})

    def _move(self, move: Move) -> Response:
        with self._session.lock:
            self._check_photo(move.photo)
            place = self._destination(move)
        return self._view(place)

    def _decide(self, action: Action) -> Response:
        with self._session.lock:
            self._check_photo(action.photo)
            step = self._take(action)
            self._session.follow(step)
            # After an undo, the page shows what was taken back.
            place = self._destination(action.replace(item=step.item, photo=step.photo))
        return self._view(place)

    def _take(self, action: Action) -> Step:
        if action.action == "undo":
            return self._review.undo()
        if action.photo is None:
            raise UsageError("a decision needs a photo")
        if action.action == "complete":
            return self._review.mark_complete(action.photo)
        if action.item is None:
            if action.action == "reject" or action.box is None or action.class_name is None:
                raise UsageError("choose a box, or draw one and give it a class")
            return self._review.draw(action.photo, action.class_name, action.box)
        if action.action == "reject":
            return self._review.reject(action.item, action.photo)
        return self._review.accept(action.item, action.photo, action.class_name, action.box)

    def _check_photo(self, photo: int | None) -> None:
        if (photo or 0) >= len(self._review.source.photos):
            raise UsageError(f"there is no photo {photo}")

    def _destination(self, move: Move) -> Place:
        """Where there is no open item left, the photo stays and nothing is chosen."""
        items, item, photo = self._review.items, move.item, move.photo or 0
        if item is not None and item >= len(items):
            item = None  # It was drawn, and undone since.
        if move.go == "next":
            item = next(iter(self._queues.following(items, item, move.order, move.only_class)), None)
        elif move.go == "previous":
            earlier = self._queues.previous(items, item, move.order, move.only_class)
            item = item if earlier is None else earlier
        if item is not None and (move.go != "here" or photo not in items[item].sightings):
            photo = items[item].photo
        return Place(item=item, photo=photo, order=move.order, only_class=move.only_class)

    def _view(self, place: Place) -> Response:
        """All that the page shows. The scene is read outside the lock, and a decision never depends on it."""
        review, index = self._review, place.photo or 0
        scene = self._scene(index)
        with self._session.lock:
            upcoming = self._queues.following(review.items, place.item, place.order, place.only_class, _PREFETCHED)
            self._scenes.prefetch(review.items[item].photo for item in upcoming)
            photo = review.source.photos[index]
            view = {
                "item": place.item,
                "photo": index,
                "photos": len(review.source.photos),
                "id": photo.id,
                "files": [str(path) for path in photo.record.files.paths],
                "labelled": not len(photo.unlabelled_regions),
                "complete": index in review.complete,
                "scene": scene,
                "items": [self._item(item, index) for item in review.items_in[index]],
                "classes": review.classes,
                "counts": {status: review.count(status) for status in ("accepted", "rejected", "open")},
                "queueIsEmpty": not upcoming,
                "canUndo": bool(review.steps),
                "problem": scene.get("problem") or self._session.problem,
            }
        return _json(view)

    def _item(self, index: int, photo: int) -> dict[str, Any]:
        item = self._review.items[index]
        return {
            "id": index,
            "box": item.sightings[photo],
            "className": item.class_name,
            "score": item.score,
            "origin": item.origin,
            "status": item.status,
            "reason": item.reason,
            "photos": list(item.sightings),
        }

    def _scene(self, index: int) -> dict[str, Any]:
        photo = self._review.source.photos[index]
        try:
            shown = self._scenes.get(index)
        except (InputError, OSError) as error:
            return {"extent": photo.window, "cameras": [], "scale": 1, "shaded": [], "problem": str(error)}
        shaded = regions.within(photo.record.ignored_regions, photo.piece or shown.extent)
        if photo.piece:
            shaded = np.vstack([shaded, regions.without(np.array([shown.extent]), np.array([photo.piece]))])
        return {
            "extent": shown.extent,
            "cameras": list(shown.images),
            "scale": shown.scale,
            "densities": [image.density for image in shown.images.values()],
            "shaded": shaded.tolist(),
        }

    def _picture(self, picture: Picture) -> Response:
        self._check_photo(picture.photo)
        shown = self._scenes.get(picture.photo)
        if picture.camera not in shown.images:
            raise UsageError(f"this photo has no {picture.camera} image")
        if picture.scale is None:
            content = shown.overviews[picture.camera]
        else:
            sides = picture.right - picture.left, picture.bottom - picture.top
            if min(sides) <= 0 or max(sides) * picture.scale > _MAX_PICTURE_SIDE:
                raise UsageError(f"a picture's sides are from 1 to {_MAX_PICTURE_SIDE} pixels")
            window = picture.left, picture.top, picture.right, picture.bottom
            content = encode(shown.images[picture.camera].crop(window, picture.scale), quality=QUALITY)
        return Response(content, media_type="image/jpeg")


def _json(content: object) -> Response:
    """In ASCII, which can carry a file name in any encoding."""
    return Response(json.dumps(content), media_type="application/json")


def _asset(request: Request) -> Response:
    media_type, parts = _ASSETS[request.url.path.rpartition("/")[2]]
    templates = resources.files("duskdet.web") / "templates"
    return Response("\n".join((templates / part).read_text("utf-8") for part in parts), media_type=media_type)
