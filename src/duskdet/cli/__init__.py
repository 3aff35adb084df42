"""The command line: flags to calls, and errors to one line and an exit code."""

import gc
import logging
import os
import signal
import sys
from importlib import import_module
from io import TextIOWrapper
from pkgutil import iter_modules

from cyclopts import CycloptsError, UnusedCliTokensError
from pydantic import ValidationError

from duskdet.cli.app import app, log
from duskdet.errors import DuskdetError, UsageError, explain
from duskdet.machine import reuse_freed_memory
from duskdet.tracking.addresses import without_passwords

for _module in iter_modules(__path__):
    # Each module of this package adds its commands to the application.
    import_module(f"{__name__}.{_module.name}")


class _Messages(logging.Handler):
    """Looks up standard error for each message, as a progress bar may have taken it over."""

    def emit(self, record: logging.LogRecord) -> None:
        level = f"{record.levelname.lower()}: " if record.levelno > logging.INFO else ""
        print(level + record.getMessage(), file=sys.stderr)


def _one_line(error: Exception) -> str:
    """Cyclopts lists every stray word, and passes on the whole of pydantic's findings."""
    if isinstance(error, UnusedCliTokensError) and error.unused_tokens:
        first, *others = error.unused_tokens
        more = f" and {len(others)} more" if others else ""
        return f"unexpected argument '{first}'{more}. Put quotes around a pattern, or a path with spaces"
    cause = error.__cause__ or error.__context__
    return explain(cause) if isinstance(cause, ValidationError) else " ".join(str(error).split())


def run(arguments: list[str]) -> int:
    """The exit code: 0 for success, 1 for bad input, 2 for bad usage."""
    log.handlers, log.propagate = [_Messages()], False
    log.setLevel(logging.INFO)
    try:
        return app(arguments, exit_on_error=False, print_error=False) or 0
    except CycloptsError as error:
        log.error("%s", without_passwords(_one_line(error)))
        return 2
    except UsageError as error:
        log.error("%s", without_passwords(str(error)))
        return 2
    except DuskdetError as error:
        log.error("%s", error)
    except OSError as error:
        log.error("%s", f"{error.filename}: {error.strerror}" if error.filename else error.strerror or error)
    except KeyboardInterrupt:
        log.error("interrupted")
        return 130
    return 1


def main() -> None:
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # A service manager's SIGTERM is handled like Ctrl-C, so that every command keeps its finished work.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # Start-up makes many objects and frees few, so collecting often then, or once more at the exit, is lost time.
    gc.set_threshold(20_000)
    reuse_freed_memory()
    # Commands give each core its own image. Sharing one out among OpenCV's threads as well only makes them all wait.
    os.environ.setdefault("OPENCV_FOR_THREADS_NUM", "1")
    code = run(sys.argv[1:])
    gc.freeze()
    sys.exit(code)
