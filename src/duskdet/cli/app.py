"""The application that every command joins."""

import json
import logging

from cyclopts import App, Parameter

import duskdet

app = App(
    name="duskdet",
    help="Find small objects in paired visible and infrared images.",
    version=duskdet.__version__,
    default_parameter=Parameter(negative=()),
    result_action="return_value",
    suppress_keyboard_interrupt=False,
)
log = logging.getLogger("duskdet")


def show(result: object, as_json: bool) -> None:
    print(json.dumps(result) if as_json else result)
