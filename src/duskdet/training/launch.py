"""Several training processes on this machine, through `torchrun`."""

import os
import socket
import subprocess
import sys
from pathlib import Path

from duskdet.errors import DuskdetError


def rank() -> int | None:
    """This process's number, if `torchrun` started it."""
    return int(os.environ["RANK"]) if "TORCHELASTIC_RUN_ID" in os.environ and "RANK" in os.environ else None


def launch(processes: int, folder: Path) -> None:
    """Finish the run in `folder`. The processes talk over loopback, and run the command, not the caller's script."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    place = ["--nnodes=1", f"--nproc-per-node={processes}", "--master-addr=127.0.0.1", f"--master-port={port}"]
    command = [sys.executable, "-m", "torch.distributed.run", *place, "-m", "duskdet", "train", "--resume", str(folder)]
    loopback = {"GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo"} if sys.platform == "linux" else {}
    environment = {"OMP_NUM_THREADS": "1", **loopback, **os.environ}
    with subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL) as launcher:
        try:
            failed = launcher.wait()
        except KeyboardInterrupt:
            # Killed outright, the launcher would leave its processes running.
            launcher.terminate()
            launcher.wait()
            raise
    if failed:
        raise DuskdetError(f"{folder}: a training process failed; `duskdet train --resume {folder}` carries on")
