"""Joining the calls of several threads into batches, which is how a GPU is kept busy."""

import threading
from concurrent.futures import Future

import numpy as np

from duskdet.types import Array, Backend

_MAX_PIXELS = 16 * 1024 * 1024
_Call = tuple[Array, Future[tuple[Array, Array]]]


class Batching:
    """A backend that runs one batch at a time. Calls that come in meanwhile make up the next, so none waits in vain."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._waiting: list[_Call] = []
        self._list_lock, self._turn = threading.Lock(), threading.Lock()

    def __call__(self, images: Array) -> tuple[Array, Array]:
        outputs: Future[tuple[Array, Array]] = Future()
        with self._list_lock:
            self._waiting.append((images, outputs))
        with self._turn:
            while not outputs.done():
                self._run(self._next_batch())
        return outputs.result()

    def _next_batch(self) -> list[_Call]:
        """The oldest call, and others of its shape."""
        with self._list_lock:
            first = self._waiting[0][0]
            alike = [call for call in self._waiting if call[0].shape == first.shape]
            # In powers of two, as a GPU's libraries tune themselves anew for each shape.
            count = min(len(alike), max(_MAX_PIXELS // first[..., 0].size, 1))
            batch = alike[: 1 << (count.bit_length() - 1)]
            taken = {future for _, future in batch}
            self._waiting = [call for call in self._waiting if call[1] not in taken]
        return batch

    def _run(self, batch: list[_Call]) -> None:
        try:
            outputs = self._backend(np.concatenate([images for images, _ in batch]))
        except BaseException as error:
            for _, future in batch:
                future.set_exception(error)
            return
        for (_, future), boxes, scores in zip(batch, *(np.split(part, len(batch)) for part in outputs), strict=True):
            future.set_result((boxes, scores))
