"""What this machine offers, and how to keep its cores busy."""

import ctypes
import os
import sys
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def cores() -> int:
    """The number of cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def cpu_info(*keys: str) -> str:
    """What Linux says of the first core under any of these keys, such as 'model name'. Empty elsewhere."""
    path = Path("/proc/cpuinfo")
    for line in path.read_text().splitlines() if path.exists() else ():
        name, _, value = line.partition(":")
        if name.strip() in keys:
            return value.strip()
    return ""


def cpu_features() -> str:
    return cpu_info("flags", "Features")


def bfloat16_allowed() -> bool:
    """False if the user has held oneDNN, on which torch and OpenVINO run, to older instructions."""
    limit = (os.environ.get("ONEDNN_MAX_CPU_ISA") or os.environ.get("DNNL_MAX_CPU_ISA") or "ALL").upper()
    return any(word in limit for word in ("ALL", "DEFAULT", "16", "AMX", "AVX10"))


def reuse_freed_memory() -> None:
    """glibc returns each large array's memory to the system, and fetching it anew can cost more than the work on it."""
    if sys.platform == "linux" and hasattr(libc := ctypes.CDLL(None), "mallopt"):
        trim_threshold, mmap_threshold = -1, -3
        libc.mallopt(trim_threshold, 1 << 30)
        libc.mallopt(mmap_threshold, 32 << 20)


def workers() -> int:
    """Threads for decoding and predicting side by side. Past this many the interpreter lock is the limit."""
    return min(cores(), 16)


def ordered_map(function: Callable[[Item], Result], items: Iterable[Item]) -> Generator[Result, None, None]:
    """`map` on threads, in order, with only a few results waiting at any time."""
    pending: deque[Future[Result]] = deque()
    threads = workers()
    pool = ThreadPoolExecutor(threads)
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
