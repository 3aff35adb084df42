"""Telling live sources from files, and naming a source without its password."""

import os
import re
from pathlib import Path

# A password may hold any character, even "@" and "/", so everything up to the last "@" goes.
_USER_AND_PASSWORD = re.compile(r"^(\w[\w+.-]*:/+)?.*@", re.DOTALL)
# Cameras also take passwords as settings, in the query or in the path, under any name.
_SETTINGS = re.compile(r"=.*", re.DOTALL)
# A shell or YAML may have cut the URL off inside its password, which then stands where the port should.
_NOT_A_PORT = re.compile(r"(://[\w.-]*):(?!\d{1,5}(?:[/?:']|$))[^/]+$")
_URL_IN_TEXT = re.compile(r"\b\w[\w+.-]{1,20}:/(?:[^\n]*@)?\S*")


def is_url(source: str) -> bool:
    return "://" in source


def is_device(source: str) -> bool:
    """A camera number or a Linux video device."""
    return (source.isdecimal() and not Path(source).exists()) or source.startswith(("/dev/video", "/dev/v4l/"))


def may_be_live(source: str) -> bool:
    """A URL may also turn out to be a file of known length."""
    return is_url(source) or is_device(source)


def shown(source: str) -> str:
    """The source as messages name it. What is not a file may be a URL, even a mistyped one."""
    is_path = not is_url(source) and (":" not in source or os.path.lexists(source))
    return source if is_path else _hidden(source)


def without_passwords(text: str) -> str:
    """For a message that may quote a URL."""
    return _URL_IN_TEXT.sub(lambda url: _hidden(url[0]), text)


def _hidden(url: str) -> str:
    if "=" in url.rpartition("@")[0]:
        # The "@" may be part of either kind of password, so nothing around it is safe to show.
        scheme = re.match(r"\w[\w+.-]*:/+", url)
        return f"{scheme[0] if scheme else ''}***"
    url = _USER_AND_PASSWORD.sub(r"\1***@", url)
    return _NOT_A_PORT.sub(r"\1:***", _SETTINGS.sub("=***", url))
