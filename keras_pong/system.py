"""The cores, memory and environment variables of this process."""

import functools
import os
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

import cv2
import psutil
import threadpoolctl

CGROUP_ROOT = Path("/sys/fs/cgroup")
# For cgroup versions 2 and 1: the directory, limit file, usage file and page cache statistic.
_CGROUP_LAYOUTS = (
    ("", "memory.max", "memory.current", "inactive_file"),
    ("memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
)
_core_limit: int | None = None


def limit_cores(core_count: int) -> None:
    """Size every thread pool that this process creates later for `core_count` cores."""
    global _core_limit
    _core_limit = core_count
    cv2.setNumThreads(core_count)


def get_core_count() -> int:
    """The cores available, given CPU affinity, a container's quota and `limit_cores`."""
    return _core_limit or cv2.getNumberOfCPUs()


def limit_blas_threads() -> AbstractContextManager[object]:
    """Run NumPy's matrix products on the caller's thread, inside this context.

    BLAS threads busy-wait between products, and so take a core from the emulators.
    """
    return _get_blas_controller().limit(limits=1)


@functools.cache
def _get_blas_controller() -> threadpoolctl.ThreadpoolController:
    return threadpoolctl.ThreadpoolController().select(user_api="blas")


def get_available_memory() -> int:
    """The bytes that can still be allocated. psutil alone ignores a container's limit."""
    available = int(psutil.virtual_memory().available)
    for subdirectory, limit_file, usage_file, cache_key in _CGROUP_LAYOUTS:
        directory = CGROUP_ROOT / subdirectory
        with suppress(OSError, ValueError):  # no such cgroup, or the limit is "max"
            limit, usage = (
                int((directory / name).read_text()) for name in (limit_file, usage_file)
            )
            statistics = dict(map(str.split, (directory / "memory.stat").read_text().splitlines()))
            available = min(available, limit - usage + int(statistics.get(cache_key, 0)))
    return available


@contextmanager
def scope_environment(overrides: Mapping[str, str] | None = None) -> Iterator[None]:
    """Undo every change to the environment variables on exit, including those made by imports."""
    original = dict(os.environ)
    os.environ.update(overrides or {})
    try:
        yield
    finally:
        for name in os.environ.keys() - original.keys():
            del os.environ[name]
        os.environ.update(original)
