"""Where and when a measurement was made, with no host name or path."""

import subprocess
from datetime import UTC, datetime
from pathlib import Path

from llvmlite.binding import get_host_cpu_features

from mcsweep.machine import default_threads, describe
from mcsweep.versions import library_versions

ROOT = Path(__file__).parents[1]


def has_avx512() -> bool:
    return bool(get_host_cpu_features().get("avx512f"))


def stamp() -> dict[str, str]:
    """The commit ends in + if the engine or the suite differs from it."""

    def git(*arguments: str) -> str:
        return subprocess.run(["git", *arguments], cwd=ROOT, capture_output=True, text=True).stdout.strip()

    edited = git("status", "--porcelain", "engine", "benchmarks")
    vectors = "AVX-512" if has_avx512() else "no AVX-512"
    return {
        "commit": (git("rev-parse", "--short", "HEAD") or "unknown") + ("+" if edited else ""),
        "machine": "{processor}, {} CPUs, {}, {system}".format(default_threads(), vectors, **describe()),
        "versions": ", ".join(f"{name} {version}" for name, version in library_versions().items()),
        "date": datetime.now(UTC).isoformat(timespec="seconds"),
    }
