"""The command that aligns two cameras."""

from pathlib import Path

import duskdet
from duskdet.cli.app import app, log


@app.command
def register(*, visible: Path, infrared: Path, out: Path, points: Path | None = None) -> None:
    """Estimate how the infrared camera's pixels map onto the visible one's.

    Args:
        visible: A file, folder or pattern.
        infrared: Likewise.
        out: The rig file to write. An overlay picture goes beside it.
        points: Fit to these matching points: CSV with infrared_x, infrared_y, visible_x, visible_y.
    """
    from duskdet.api.register import overlay_path

    print(duskdet.register(visible, infrared, out, points).model_dump_json())
    log.info("Wrote %s. In %s the magenta edges should follow the picture's outlines.", out, overlay_path(out))
