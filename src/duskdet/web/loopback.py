"""Serving a page to this computer's user alone.

The server listens on the loopback address, but other sites in the same browser can send requests there, and so can
the computer's other users. So every address begins with a secret, and requests that name another site are refused.
"""

import logging
import os
import secrets
import socket
import sys
import threading
import webbrowser
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import uvicorn
from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.routing import Mount, Router
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from duskdet.errors import DuskdetError, UsageError

log = logging.getLogger(__name__)
ADDRESS = "127.0.0.1"
MAX_BODY_BYTES = 1 << 16
_HOST_NAMES = (ADDRESS, "localhost")
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}


class Guard:
    """Passes on to `app` only what comes from its own page, at /SECRET/."""

    def __init__(self, app: ASGIApp, secret: str) -> None:
        self._app, self._secret = Router([Mount(f"/{secret}", app)]), secret

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_HEADERS)
                headers.setdefault("Cache-Control", "no-store")
            await send(message)

        refusal = self._refusal(scope)
        answer = PlainTextResponse(refusal, 403) if refusal else self._app
        await answer(scope, receive, send_with_headers)

    def _refusal(self, scope: Scope) -> str | None:
        headers = Headers(scope=scope)
        host = headers.get("host", "")
        # A site can point its own name at this computer. The port is left free, for a tunnel through SSH.
        if host.partition(":")[0] not in _HOST_NAMES:
            return f"This page answers only at {ADDRESS}."
        first_part = scope["path"].removeprefix("/").partition("/")[0]
        if not secrets.compare_digest(first_part.encode(errors="replace"), self._secret.encode()):
            return (
                "Open the whole address that duskdet review printed. It ends in a secret, which is new at each start."
            )
        # A link to the page may be followed from anywhere, such as a notebook. Nothing else may come from outside.
        from_outside = headers.get("sec-fetch-site", "none") not in ("none", "same-origin")
        follows_link = scope["method"] == "GET" and headers.get("sec-fetch-dest") == "document"
        if headers.get("origin") not in (None, f"http://{host}") or (from_outside and not follows_link):
            return "Other sites may not use this page."
        if scope["method"] not in ("GET", "HEAD"):
            # Browsers do not let another site send this type without asking first.
            length = headers.get("content-length", "")
            is_json = headers.get("content-type", "").partition(";")[0] == "application/json"
            if not (is_json and length.isdecimal() and int(length) <= MAX_BODY_BYTES):
                return f"Send application/json of at most {MAX_BODY_BYTES} bytes."
        return None


@contextmanager
def listening(port: int) -> Iterator[socket.socket]:
    """Port 0 is any that is free."""
    if not 0 <= port <= 65535:
        raise UsageError(f"the port must be between 0 and 65535, not {port}")
    try:
        listener = socket.create_server((ADDRESS, port))
    except OSError as error:
        cause = os.strerror(error.errno).lower() if error.errno else error
        raise DuskdetError(f"port {port} cannot be used: {cause}; choose another with --port") from None
    with listener:
        # Otherwise each short answer waits 40 ms for an acknowledgement.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        yield listener


def serve(app: ASGIApp, listener: socket.socket, finished: threading.Event, on_ready: Callable[[str], object]) -> None:
    """Until `finished` is set or the user interrupts. The server has a thread of its own, so notebooks can call it."""
    secret = secrets.token_urlsafe(18)
    config = uvicorn.Config(
        Guard(app, secret),
        log_config=None,
        access_log=False,
        lifespan="off",
        ws="none",
        proxy_headers=False,
        server_header=False,
        timeout_graceful_shutdown=5,
    )
    server = uvicorn.Server(config)
    address = f"http://{ADDRESS}:{listener.getsockname()[1]}/{secret}/"
    thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
    thread.start()
    try:
        with suppress(KeyboardInterrupt):
            on_ready(address)
            while thread.is_alive() and not finished.wait(0.2):
                pass
    finally:
        server.should_exit = True
        thread.join()


def announce(address: str) -> None:
    print(
        f"Review at {address}\nPress Finish on the page, or Ctrl-C here, when you are done.",
        file=sys.stderr,
        flush=True,
    )
    # Without a desktop, `webbrowser` would start a text browser in this terminal.
    has_desktop = sys.platform != "linux" or os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
    if has_desktop and sys.stderr.isatty():
        webbrowser.open(address)
