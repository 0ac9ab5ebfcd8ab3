"""What a stored result is stamped with."""

import platform
from functools import cache
from importlib.metadata import version

VERSION = "0.2.0"
FORMAT_VERSION = 2  # the layout of a result folder
STREAM_VERSION = 2  # the map from a seed to random numbers
STAMP = {"mcsweep_format_version": str(FORMAT_VERSION), "mcsweep_stream_version": str(STREAM_VERSION)}


@cache
def library_versions() -> dict[str, str]:
    libraries = {name: version(name) for name in ("numba", "llvmlite", "numpy", "scipy", "pyarrow")}
    return {"mcsweep": VERSION, "python": platform.python_version(), **libraries}
