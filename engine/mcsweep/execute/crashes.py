"""Saying which replicate was running when a library takes the whole process down.

Each call of plain Python first writes its whereabouts into memory. A worker process keeps that memory in a file, which
its parent reads afterwards. Any other process prints it from a signal handler.
"""

import mmap
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import IO

from mcsweep.native.signals import last_words

SIZE = 1024
PREFIX = b"mcsweep: "
ADVICE = "Finished parts are kept. If a library crashes on such data, test for them first and return mcsweep.undefined."
_note, _is_watched = mmap.mmap(-1, SIZE), False


def whereabouts(stage: str, cell: str) -> bytes:
    """A template for `note`."""
    stage, cell = stage[:300].replace("%", "%%"), f" of the cell {cell[:300]}".replace("%", "%%") * bool(cell)
    text = f"the process crashed in {stage}, on replicate %d{cell}. {ADVICE}\n\0"
    return PREFIX + text.encode("ascii", "replace")


def note(template: bytes, replicate: int) -> None:
    text = template % replicate
    _note[: len(text)] = text


@contextmanager
def reported() -> Iterator[None]:
    with nullcontext() if _is_watched else last_words(_note):
        try:
            yield
        finally:
            _note[0] = 0


def keep_notes_in(file: IO[bytes]) -> None:
    global _note, _is_watched
    _note, _is_watched = mmap.mmap(file.fileno(), SIZE), True


def last_note(file: IO[bytes]) -> str:
    file.seek(0)
    return file.read(SIZE).partition(b"\0")[0].removeprefix(PREFIX).decode().strip()
