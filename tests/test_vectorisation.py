"""Vectorisation fails silently, so the hot loops' compiled code is inspected."""

import re

import pytest

import mcsweep
from conftest import EXAMPLES
from mcsweep.kernels import bridge, draws, moments
from mcsweep.native import routines
from mcsweep.random import bulk, lanes


def has_vector(instruction, code):
    return bool(re.search(rf"{instruction}[^\n<]*<\d+ x (double|i64)>", str(code.library._get_module_for_linking())))


@pytest.mark.parametrize(
    ("routine", "instruction"),
    [
        (lanes.normal_block, "fmul"),
        (lanes.gamma_block, "fmul"),
        (lanes.uniform_block, "fadd"),
        (bulk.fill_normals, "fmul"),
        (bulk.fill_uniforms, "fadd"),
        (bulk.fill_integers, "mul"),
        (draws._scan, "fmul"),
        (draws._mark_tails, "fcmp"),
        (moments._terms, "fdiv"),
    ],
    ids=lambda value: getattr(value, "symbol", ""),
)
def test_engine_loops(routine, instruction):
    assert has_vector(instruction, routine.code)


def sweep_of(use, monkeypatch):
    """The compiled sweep that a study of this method asks for."""
    found = {}
    monkeypatch.setattr(
        bridge, "compile_once", lambda key, build: found.setdefault(key, routines.compile_once(key, build))
    )
    data = {"model": "genotype", "n": 9, "sigma2": 1, "beta": 1}
    mcsweep.run({"seed": 1, "replicates": 1, "parameters": ["beta"], "data": data, "methods": {"m": {"use": use}}})
    return next(code for key, code in found.items() if key.startswith("sweep"))


@pytest.mark.parametrize("use", ["gibbs", "gibbs_hierarchical", f"{EXAMPLES}/robust_gibbs.py:robust"])
def test_gibbs_steps(use, monkeypatch):
    assert has_vector("fdiv", sweep_of(use, monkeypatch))


def test_a_step_that_cannot_vectorise_is_noticed(monkeypatch):
    @mcsweep.gibbs_step(state="beta", statistics=mcsweep.least_squares, start=lambda stats, prior, spread: 1.0)
    def calls_scipy(state, stats, prior, noise):
        return mcsweep.normal_tail(state.beta) / stats.n

    assert not has_vector("fdiv", sweep_of(calls_scipy, monkeypatch))
