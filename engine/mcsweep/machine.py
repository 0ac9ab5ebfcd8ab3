"""What this process has been given: processors and memory, and the processes beside it."""

import os
import platform
import zlib
from contextlib import suppress
from functools import cache
from pathlib import Path

from mcsweep.errors import InputError
from mcsweep.messages import size

ALWAYS_FITS = 2**28  # bytes
JOB_CPU_VARIABLES = ("SLURM_CPUS_PER_TASK", "NSLOTS", "NCPUS", "LSB_DJOB_NUMPROC")


def default_threads() -> int:
    """The CPUs that affinity, the container and the batch scheduler all allow."""
    from loky import cpu_count

    granted = [int(value) for name in JOB_CPU_VARIABLES if (value := os.environ.get(name, "")).isdecimal()]
    return max(1, min([cpu_count(), *granted]))


def memory() -> int:
    import psutil

    limits = [psutil.virtual_memory().total]
    for file in ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"):
        with suppress(OSError, ValueError):
            limits.append(int(Path(file).read_text()))
    return int(min(limits))


def require_memory(needed: float, what: str, fix: str) -> None:
    if needed > ALWAYS_FITS and needed > 0.8 * memory():
        raise InputError(f"{what} would take {size(needed)} of memory, and this machine has {size(memory())}. {fix}")


@cache
def host() -> str:
    """A short name for the machine, or the container, within which a process's number means one process."""
    namespace = ""
    with suppress(OSError):
        namespace = str(Path("/proc/self/ns/pid").readlink())
    return f"{zlib.crc32(ascii((platform.node(), namespace)).encode()):08x}"


def is_running(process: int) -> bool:
    import psutil

    try:
        return bool(psutil.Process(process).status() != psutil.STATUS_ZOMBIE)
    except psutil.Error as error:
        return not isinstance(error, psutil.NoSuchProcess)


def describe() -> dict[str, object]:
    processor = platform.machine()
    with suppress(OSError, StopIteration), Path("/proc/cpuinfo").open() as lines:
        processor = next(line for line in lines if line.startswith("model name")).partition(":")[2].strip()
    return {"system": platform.system(), "processor": processor, "cpus": os.cpu_count()}
