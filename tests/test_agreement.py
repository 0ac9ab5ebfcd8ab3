"""Compiled code gives what the same source gives in plain Python, or an error that names its line."""

import inspect
import math
import os
import random
import re
import subprocess
import sys
import textwrap
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil
import pytest
from numba import njit

import mcsweep
from mcsweep import InputError, everyday  # noqa: F401 (it registers its substitutes)
from mcsweep.models.regression import Regression
from mcsweep.native import substitutes
from mcsweep.native.functions import compile_function
from mcsweep.native.packing import type_of
from mcsweep.native.routines import exception_of, trying

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
NAN, INF = math.nan, math.inf


def compiled(function, *example):
    """A function that calls the compiled one, and returns its result or its exception."""
    kinds = tuple(map(type_of, example))
    attempt = trying(compile_function(function, kinds)[0], kinds)
    entry = njit(lambda *values: attempt(values))

    def call(*values):
        failure, result = entry(*map(read_only, values))
        return exception_of(failure) if failure else result

    return call


def read_only(value):
    if isinstance(value, np.ndarray):
        value.flags.writeable = False
    return tuple(map(read_only, value)) if isinstance(value, tuple) else value


def plain(function, *values):
    try:
        return function(*values)
    except Exception as error:
        return error


def mix(values):
    """One number that depends on every value, and on their order."""
    total = 0.0
    for value in values.flat:
        total = 1.25 * total + np.float64(value)
    return total


def bump(a):
    a[0] += 1
    return 2.0


def apply(function, value):
    return function(value)


class Cases:
    """Many pieces of code as the branches of one function, which compiles much faster than one function each."""

    def __init__(self, cases):
        self.lines, source = {}, ["def cases(which, n, m, x, y, k, small, single):"]
        for which, case in enumerate(cases):
            *steps, value = re.sub(r"\bt\b", f"t{which}", case).split("\n")
            source += [f"    if which == {which}:", *(" " * 8 + line for line in [*steps, f"return 1.0 * ({value})"])]
            self.lines[case] = which, range(len(source) - len(steps), len(source) + 1)
        namespace = {"np": np, "math": math, "mix": mix, "bump": bump, "apply": apply}
        exec(compile("\n".join([*source, "    return 0.0"]), "cases.py", "exec"), namespace)
        self.function = namespace["cases"]

    def both_ways(self, case, values):
        if not hasattr(self, "compiled"):
            self.compiled = compiled(self.function, 0, *values)
        which, lines = self.lines[case]
        expected, got = plain(self.function, which, *values), self.compiled(which, *values)
        if isinstance(got, Exception):
            assert int(re.search(r"\(cases.py, line (\d+)\)$", str(got))[1]) in lines
        return expected, got


def arguments(n, m, x, y, k):
    return n, m, x, np.array(y, float), np.array(k), np.array(k, np.int8), np.array(y, np.float32)


INPUTS = [
    arguments(3, 2, 1.5, [3, 1, 4, 1.5, 9, 2.6], [3, 1, 4, 1, 5, 2]),
    arguments(100_000, -2, NAN, [2, NAN, -1, 0, 7, 2], [0, -1, 2, -3, 120, 2]),
    arguments(-7, 0, -INF, [-1, -1, 0, 0.1, 2.5, 1e3], [100, 127, -128, 0, 9, 11]),
    arguments(5, 70, 800.0, [0.5, 4, 4, 1, 2, 8], [2, 2, 1, 0, 3, 4]),
]
AGREE = [
    *("n**-1", "len(y) + n**-2", "x * n**m", "1 / (1 + n**m)", "n * (n - 1) * (n - 2) * (n - 3) / 24"),
    *("n // m", "n % m", "n >> m", "~(n > m)", "(n > 0) + (m > 0)"),
    *("int(x)", "round(x)", "math.floor(x)", "np.int8(n)", "math.sqrt(x)", "math.log(m)", "math.exp(x)"),
    *("max(x, 1.0)", "max(y[:m])", "np.median(y)", "y.max()", "y.argmax()", "y[:m].mean()"),
    *(
        "mix(np.clip(k, 0.5, 2.5))",
        "mix(y**-1)",
        "mix(3 ** (k % 2 + 38) % 1000)",
        "mix(small * 100)",
        "mix(((y > 1) + (k > 1)) * 1.0)",
    ),
    *("single[3] * 0.1 == np.float32(single[3]) * np.float32(0.1)", "mix(single * k)", "mix(y + y[m:])"),
    *("y[m]", "mix(y[k])", "mix(y[y[m:] > 2])", "y.flat[m]", "y.take(m)", "[x, 1.0][m]"),
    "t = y.reshape(2, 3)\nmix(t[t > 1])",
    "t = y.reshape(2, 3)\nmix(t[:, k[m : m + 3] > 1])",
    "t = y.copy().reshape(2, 3)\nt -= t[0]\nmix(t)",
    "t = y.copy()\nt[1:] -= t[:-1]\nmix(t)",
    "t = y.copy()\nt //= 0.1\nmix(t)",
    "t = y.copy()\nt += y[m:]\nmix(t)",
    "t = y.copy()\nt[:] = y[m:]\nmix(t)",
    "t = y.copy()\nmix((t + 1) * bump(t))",
    "t = k.copy()\nt[0] = x\nmix(t)",
    "t = small.copy()\nt[0] = n\nmix(t)",
    "t, _ = y[:m]\nt",
    "if m > 0:\n    t = 5.0\nt",
    "for t in range(m):\n    pass\nt",
    "apply(lambda t: t**-1, n)",
]
TOO_BIG = {
    "n * n * n * n % 7": OverflowError,
    "n << 60": OverflowError,
    "int(1e15 * n)": OverflowError,
    "(n ** (2 - m) - n ** (2 - m) + 1) / 2": OverflowError,
    "(n**m) // 1": ValueError,
}
CASES = Cases([*AGREE, *TOO_BIG])


def assert_same(expected, got):
    if isinstance(expected, Exception):
        assert type(got) is type(expected), got
    else:
        assert got == pytest.approx(expected, rel=1e-14, abs=0, nan_ok=True)


@pytest.mark.parametrize("case", AGREE)
def test_the_same_value_or_the_same_exception(case):
    for values in INPUTS:
        assert_same(*CASES.both_ways(case, values))


@pytest.mark.parametrize("case", TOO_BIG)
def test_what_an_integer_cannot_hold_is_an_error(case):
    assert_same(*CASES.both_ways(case, arguments(3, 2, 0.0, [1.0], [1])))
    expected, got = CASES.both_ways(case, INPUTS[1])
    assert isinstance(expected, float)
    assert type(got) is TOO_BIG[case]


def expression(source, depth):
    if depth == 0:
        return source.choice(["n", "m", "x", "2", "(-3)", "0.5", "y[1]", "k[4]", "small[4]", "(n > m)"])
    if source.random() < 0.25:
        return source.choice(["abs({})", "(-{})", "int({})", "({} ** 2)"]).format(expression(source, depth - 1))
    left, right = expression(source, depth - 1), expression(source, source.randrange(depth))
    return f"({left} {source.choice(['+', '-', '*', '//', '%', '<'])} {right})"


def test_generated_expressions():
    source, texts, outcomes = random.Random(1), [], set()
    while len(texts) < 40:
        text = expression(source, 3)
        if not isinstance(plain(Cases([text]).function, 0, *INPUTS[0]), Exception):
            texts.append(text)
    cases = Cases(texts)
    for text in texts:
        for values in INPUTS:
            expected, got = cases.both_ways(text, values)
            outcomes.add(type(got))
            refusal = isinstance(got, OverflowError | ZeroDivisionError)  # where NumPy's integers only warn
            if not (refusal and "[" in text) and "float" not in str(expected):  # floats may be divided by zero
                assert_same(expected, got)
    assert {float, ValueError, ZeroDivisionError} <= outcomes


def adds_booleans(y):
    return (y[0] > 0) + (y[1] > 0)


def halves_integers(y):
    counts = np.arange(3)
    counts /= 2


# Read-only arrays


class Design(NamedTuple):
    values: np.ndarray


DESIGN = Design(np.zeros(3))


def through_an_alias(shared):
    np.ascontiguousarray(shared[0])[0] = 1


def through_out(shared):
    np.dot(np.ones((3, 3)), np.ones(3), shared[0])


def through_flat(shared):
    shared[0].flat[0] = 1


def through_numbas_own_flat(shared):
    np.nan_to_num(shared[0], False)


def through_nditer(shared):
    np.nditer(shared[0])


def into_a_global(shared):
    DESIGN.values[0] = 1


WRITERS = [through_an_alias, through_out, through_flat, through_numbas_own_flat, through_nditer, into_a_global]


@pytest.mark.parametrize(
    ("function", "argument", "reason"),
    [
        (adds_booleans, np.zeros(3), r"int\(a\) \+ int\(b\)"),
        (halves_integers, np.zeros(3), "NumPy refuses this too"),
        *((function, (np.zeros(3),), "read-only") for function in WRITERS),
    ],
)
def test_a_refusal_names_its_line(function, argument, reason):
    lines, start = inspect.getsourcelines(function)
    with pytest.raises(InputError, match=rf"(?s)test_agreement.py, line {start + len(lines) - 1}:.*{reason}"):
        compile_function(function, [type_of(argument)])


def test_a_writable_view_that_no_rule_knows_is_an_error(monkeypatch):
    monkeypatch.delitem(substitutes.SUBSTITUTES._rules, np.ascontiguousarray)
    shared = (np.zeros(3),)
    assert "read-only" in str(compiled(lambda shared: bump(np.ascontiguousarray(shared[0])), shared)(shared))
    assert not shared[0].any()


def test_data_given_as_out_are_copied():
    def overwrites(y):
        np.dot(np.ones((3, 3)), y, y)
        return y[0]

    y = read_only(np.arange(3.0))
    inner, _ = compile_function(overwrites, [type_of(y)])
    assert njit(lambda y: inner(y))(y) == 3
    assert list(y) == [0, 1, 2]


# Costs


def test_numbas_functions_do_not_leak_when_they_raise():
    solve = compiled(lambda size: np.linalg.solve(np.ones((size, size)), np.ones(size))[0], 1)
    assert isinstance(solve(100), np.linalg.LinAlgError)
    before = psutil.Process().memory_info().rss
    for _ in range(1000):  # each of which held 80 kB
        solve(100)
    assert psutil.Process().memory_info().rss - before < 20e6


# The engine's functions in other code


def test_least_squares_in_plain_python_has_the_compiled_bits():
    x, y = np.random.default_rng(1).integers(0, 9, (2, 21))
    result = mcsweep.least_squares(x, y)
    slope, (rss,), *_ = np.linalg.lstsq(x[:, None], y)
    assert type(result) is Regression
    assert result == pytest.approx((21, x @ x, slope[0], rss), rel=1e-13)
    assert result == mcsweep.least_squares(y=list(y / 1), x=x.tolist())
    assert result == compiled(lambda x, y: mcsweep.least_squares(x, y), x, y)(x, y)
    with pytest.raises(ValueError, match="one length"):
        mcsweep.least_squares(x, y[1:])


def test_numbas_own_cache_can_load_a_caller_of_the_engine(tmp_path):
    script = """
        import numba, mcsweep

        @numba.njit(cache=True)
        def quantile(df):
            return mcsweep.t_quantile(0.975, df)

        print(quantile(4.0), sum(quantile.stats.cache_hits.values()))
    """
    (tmp_path / "own.py").write_text(textwrap.dedent(script))
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path), "PYTHONPATH": str(Path(mcsweep.__file__).parents[1])}
    for hits in (0, 1):
        printed = subprocess.check_output([sys.executable, tmp_path / "own.py"], env=environment, text=True)
        assert printed == f"{mcsweep.t_quantile(0.975, 4.0)} {hits}\n"
