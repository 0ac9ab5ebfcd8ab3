"""Vectorisation fails silently, so the hot loops' compiled code is inspected."""

import re

import pytest

from mcsweep.kernels import moments
from mcsweep.random import bulk


def has_vector(instruction, code):
    return bool(re.search(rf"{instruction}[^\n<]*<\d+ x (double|i64)>", str(code.library._get_module_for_linking())))


@pytest.mark.parametrize(
    ("routine", "instruction"),
    [
        (bulk.fill_normals, "fmul"),
        (bulk.fill_uniforms, "fadd"),
        (bulk.fill_integers, "mul"),
        (moments._terms, "fdiv"),
    ],
    ids=lambda value: getattr(value, "symbol", ""),
)
def test_engine_loops(routine, instruction):
    assert has_vector(instruction, routine.code)
