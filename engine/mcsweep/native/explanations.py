"""Numba's account of code that it cannot compile, cut down to the user's line, the reason and the way out."""

import dis
import itertools
import linecache
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

AS_PLAIN = "To run it as plain Python, declare it with compiled=False."
ONE_KIND = "Return the same kind of result on every path, or mcsweep.undefined."
SCIPY = "Compiled code has scipy.special, mcsweep.normal_quantile, t_tail and their like. A hook may call any SciPy."
READ_ONLY = "What replicates share is read-only: work on a .copy()."
WRITES = "it changes an array in place"
ADDS_BOOLEANS = "it adds two booleans, which in NumPy is `or`"

CHANGING = r"Cannot unify (?=.*array).* for '(?P<name>[^\W\d]\w*)"

# The first pattern that matches gives the reason and a hint.
REASONS = (
    (r"Unknown attribute '(\w+)' of type Module\(<module '(scipy[\w.]*)'", r"it cannot use \2.\1", SCIPY),
    (r"function 'numpy\.([cr]_)'", r"it cannot use np.\1", "Write np.column_stack or np.concatenate."),
    (
        r"Unknown attribute 'outer' of type Function",
        "it cannot use a ufunc's outer",
        "Write x[:, None] - y, or its like.",
    ),
    (r"\bpolyfit\b", "it cannot use np.polyfit", "Give mcsweep.ols the columns of np.vander."),
    (r"unsupported NumPy function 'numpy\.([\w.]+)'", r"it cannot use np.\1", ""),
    (r"unsupported opcode \(UNPACK_EX\)", "it assigns to a starred name", "Take the items by index, as in f(x)[0]."),
    (r"Unknown attribute '(\w+)' of type Module\(<module '([\w.]+)'", r"it cannot use \2.\1", ""),
    (r"Unknown attribute '(\w+)' of type rng", r"the compiled rng has no method \1", ""),
    (r"Untyped global name '(\w+)'.*scipy", r"it cannot use \1", SCIPY),
    (r"Untyped global name '(\w+)'", r"it cannot use \1", ""),
    (r"unsupported opcode \(IMPORT_NAME\)", "it imports a module", "Move the import to the top of the file."),
    (
        r"format spec in f-strings|FORMAT_WITH_SPEC",
        "it formats a number",
        'Pass the number instead: raise ValueError("too big", x).',
    ),
    (r"Can't unify return type from the following types: (.*)", r"it returns several kinds of value: \1", ONE_KIND),
    (r"Cannot unify (.*?) for '\$", r"one expression has several kinds of value: \1", ONE_KIND),
    (r"got an unexpected keyword argument '(\w+)'", r"this call takes no argument \1", ""),
    (r">>> (setitem\(readonly.*)", r"there is no \1", READ_ONLY),
    (WRITES, WRITES, READ_ONLY),
    (ADDS_BOOLEANS, ADDS_BOOLEANS, "To count, write int(a) + int(b)."),
    (r">>> (empty\(float64.*)", "a size is not a whole number", "Annotate a setting that is one: `n: int`."),
    (r">>> (.*)", r"there is no \1", ""),
    (r"(?m)^(?!Failed in nopython|- Resolution failure)\s*(\S.*?)(?:\. Raised from .*)?$", r"\1", ""),
)


def place_of(function: Any) -> str:
    return f"{function.__code__.co_filename}, line {function.__code__.co_firstlineno}"


def _first_constant(functions: Iterable[Any], name: str) -> str | None:
    """The place where this variable is first given a constant, as Numba would write it."""
    for function in functions:
        for before, here in itertools.pairwise(dis.get_instructions(function)):
            if (
                before.opname.startswith(("LOAD_CONST", "LOAD_SMALL"))
                and here.opname.startswith("STORE")
                and here.argval == name
            ):
                return f'File "{function.__code__.co_filename}", line {here.positions and here.positions.lineno}'
    return None


def explain(function: Any, error: Exception, own: Sequence[Any]) -> str:
    """`own` is the user's code: the function and its helpers."""
    text = re.sub(r"\x1b\[[0-9;]*m", "", str(error)).strip() or type(error).__name__
    reason, hint = next(
        ((found.expand(reason), hint) for sign, reason, hint in REASONS if (found := re.search(sign, text))), (text, "")
    )
    known, place, source = (
        {Path(one.__code__.co_filename).resolve(): one.__code__.co_filename for one in own},
        place_of(function),
        " ",
    )
    if (changing := re.search(CHANGING, text)) and (first := _first_constant(own, changing["name"])):
        reason, text = f"{changing['name']} starts as a constant here, and later becomes an array", first
        hint = f"Start it with its later shape, as in {changing['name']} = np.zeros(p)."
    for quoted, line, bare, number in re.findall(
        r'File "([^"]+)", line (\d+)|(?:from|call at|" at) (.+) \((\d+)\)', text
    ):
        if file := known.get(Path(quoted or bare).resolve()):
            linecache.checkcache(file)
            shown = linecache.getline(file, int(line or number)).strip()
            place, source = f"{file}, line {line or number}", f"\n    {shown}\n" if shown else " "
            break
    advice = f"{hint} {AS_PLAIN}".strip()
    return f"{place}: Numba cannot compile {function.__name__}: {reason[:200].rstrip('.:')}.{source}{advice}"
