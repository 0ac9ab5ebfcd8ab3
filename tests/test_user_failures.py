"""Users' code that raises, warns, cannot be compiled or is wrongly declared."""

import inspect
import warnings

import numpy as np
import psutil
import pytest
from numpy.random import normal
from scipy import stats

import mcsweep
from mcsweep import InputError, RunError
from test_user_code import BOTH_KINDS, declared, first, mean_of, run, sample


class TooBig(Exception):
    pass


def fragile_model(rng):
    u = rng.random()
    if u < 0.1:
        raise ValueError("model", u)
    return np.array([u]), np.nan if u > 0.9 else u


def fragile_statistics(y):
    if y[0] < 0.2:
        raise ZeroDivisionError
    return y[0]


def fragile_method(stats):
    if stats < 0.3:
        raise TooBig(f"method {stats}")
    return stats


@mcsweep.gibbs_step(state="mu", statistics=fragile_statistics, start=lambda: 0.0)
def fragile_step(state, stats):
    if stats < 0.3 and state.mu > 50:
        raise TooBig("step")
    return state.mu + 1


@BOTH_KINDS
def test_a_failure_marks_its_own_rows_and_keeps_its_message(compiled):
    model = mcsweep.model(data="y", truth="mu", compiled=compiled)(fragile_model)
    methods = {
        "first": first,
        "method": declared(fragile_method, statistics=fragile_statistics, compiled=compiled),
        "step": {"use": fragile_step, "iterations": 99, "burn_in": 0},
    }
    rows = run(model, methods, 300, threads=2 if compiled else 1)
    assert len(rows) == 900
    seen = set()
    for row in rows.fillna({"message": ""}).itertuples():
        if row.message.startswith("ValueError: ('model', 0.0"):
            expected = "error", row.message
        elif np.isnan(row.truth):
            expected = "undefined", ""
        elif row.method == "first" or row.truth >= 0.3:
            expected = "ok", ""
        elif row.truth < 0.2:
            expected = "error", "ZeroDivisionError"
        else:
            expected = (
                "error",
                f"TooBig: method {row.truth:{'' if not compiled else '.15g'}}"
                if row.method == "method"
                else "TooBig: step",
            )
        assert (row.status, row.message) == expected
        assert np.isnan(row.estimate) == (row.status != "ok")
        seen.add((row.status, row.message[:12]))
    assert len(seen) == 6


def test_a_warning_keeps_the_result_and_every_replicate_reports_it():
    @mcsweep.method("mu", compiled=False)
    def wary(y):
        warnings.warn("old", DeprecationWarning, stacklevel=1)
        if y[0] > 0:
            warnings.warn("positive", stacklevel=1)
        return y[0]

    rows = run(sample, wary, 40)
    assert (rows.status == "ok").all()
    assert list(rows.message.fillna("")) == ["UserWarning: positive" if value > 0 else "" for value in rows.estimate]


def always_raises(y):
    if len(y):
        raise ValueError("no good")
    return 0.0


def test_code_that_always_raises_stops_the_run(tmp_path):
    study = {"seed": 1, "replicates": 10**6, "data": {"model": sample}}
    for compiled in (True, False):
        with pytest.raises(
            RunError, match=r"(?s)always_raises failed.*test_user_failures.py.*ValueError: no good"
        ) as stop:
            mcsweep.run(study | {"methods": declared(always_raises, compiled=compiled)}, out=tmp_path / "out")
        assert "engine" not in str(stop.value).replace(__file__, "")
        assert not (tmp_path / "out").exists()
    assert 'raise ValueError("no good")' in str(stop.value)
    with pytest.raises(RunError, match="no good"):
        mcsweep.fit({"data": {"y": [1.0, 2.0]}, "methods": declared(always_raises)})


def test_a_model_that_always_raises_is_the_one_named():
    with pytest.raises(RunError, match=r"(?s)^<lambda> failed.*ZeroDivisionError"):
        run(mcsweep.model(data="y", truth="mu", compiled=False)(lambda: 1 / 0), first)


def test_an_index_out_of_bounds_is_caught_before_the_run():
    with pytest.raises(InputError, match=r"out of bounds.*n=3"):
        run(sample, declared(lambda y: y[4]), 10**6, n=[9, 3])


def calls_scipy(y):
    z = y.mean()
    return stats.t.ppf(0.975, z)  # here


def unknown_variate(rng, y):
    return rng.vonmises(0, 1)  # here


def faulty_helper(y):
    return y.median()  # here


def calls_helper(y):
    return faulty_helper(y)


def misnames_se(y):
    return mcsweep.estimate(y[0], stderr=1)  # here


def fractional_size(rng, y):
    return rng.normal(0, 1, y[0])  # here


def number_or_estimate(y):
    return 0.0 if y[0] > 0 else mcsweep.estimate(y[0])  # here


def formats(y):
    raise ValueError(f"{y[0]:.2f}")  # here


@pytest.mark.parametrize(
    ("function", "culprit", "reason"),
    [
        (calls_scipy, None, "cannot use scipy.stats.t"),
        (unknown_variate, None, "rng has no method vonmises"),
        (calls_helper, faulty_helper, "'median'"),
        (misnames_se, None, "takes no argument stderr"),
        (fractional_size, None, "not a whole number"),
        (number_or_estimate, None, "same kind of result"),
        (formats, None, "formats a number"),
    ],
)
def test_code_that_cannot_be_compiled_gets_its_line_and_a_way_out(function, culprit, reason):
    with pytest.raises(InputError) as refusal:
        run(sample, declared(function, compiled=True))
    lines, start = inspect.getsourcelines(culprit or function)
    message = str(refusal.value)
    assert f"{__file__}, line {start + len(lines) - 1}:" in message
    for part in (reason, lines[-1].strip(), "compiled=False"):
        assert part in message
    assert len(message) < 450 + len(__file__)


@BOTH_KINDS
@pytest.mark.parametrize(
    ("function", "rule"),
    [
        (lambda y: (y[0], 1.0), r"mcsweep.estimate\(value, se="),
        (lambda y: {"estimate": y[0]}, r"mcsweep.estimate\(value, se="),
        (lambda levels: mcsweep.estimate(lower=levels, upper=2.0), "lower and upper must both"),
        (lambda y: mcsweep.estimate(lower=0.0, upper=1.0), "argument `level`"),
    ],
)
def test_a_malformed_result_is_explained(function, rule, compiled):
    with pytest.raises((InputError, RunError), match=rule):
        run(sample, declared(function, compiled=compiled), level=[0.8, 0.9])


@pytest.mark.parametrize("function", [lambda: np.random.normal(), lambda: normal()])
def test_compiled_code_cannot_use_an_unseeded_generator(function):
    with pytest.raises(InputError, match="no seed controls"):
        run(sample, declared(function, compiled=True))


def test_a_hook_that_raises_names_its_cell():
    with pytest.raises(InputError, match="refuses the cell n=3: ZeroDivisionError"):
        run(sample, declared(lambda shared: shared, prepare=lambda n: 1 / (n - 3)), n=[5, 3])


def model(function, **options):
    return mcsweep.model(**{"data": "y", "truth": "mu"} | options)(function)


def step(function=lambda state: 0.0, **options):
    return mcsweep.gibbs_step(**{"state": "mu", "start": lambda: 0.0} | options)(function)


@pytest.mark.parametrize(
    ("declare", "message"),
    [
        (lambda: model(lambda bias: 0), "'bias' collides"),
        (lambda: model(lambda Estimate: 0), "'Estimate' collides"),
        (lambda: model(lambda method_x: 0), "'method_x' collides"),
        (lambda: model(lambda y: 0), "both a setting and data"),
        (lambda: model(lambda: 0, data="rng"), "the engine supplies"),
        (lambda: model(lambda: 0, truth="chain"), "'chain' collides"),
        (lambda: model(lambda: 0, null={"nu": 0}), "null names 'nu'"),
        (lambda: model(lambda: 0, aliases={"b": "nu"}), "aliases names 'nu'"),
        (lambda: model(lambda shared: 0), "nothing prepares it"),
        (lambda: model(lambda **settings: 0), "name each one"),
        (lambda: declared(lambda y: 0, "draw"), "'draw' collides"),
        (lambda: declared(lambda use: 0), "'use'"),
        (lambda: declared(lambda y, /: 0), "remove the /"),
        (lambda: declared(np.mean), "not a Python function"),
        (lambda: mcsweep.method(mean_of), "Name what mean_of estimates"),
        (lambda: run(sample, declared(lambda y, weights=(1, 2): 0)), "weights has the default"),
        (lambda: step(prior={"thin": 1}), "setting of every sampler"),
        (lambda: step(lambda thin=2: 0), "setting of every sampler"),
        (lambda: step(normals=1), r"Write rng.normal\(\) for noise.normal"),
        (lambda: step(lambda state, stats, prior, noise: 0), "takes `rng` in place of `noise`"),
        (lambda: step(lambda stats: 0), "has no statistics"),
        (lambda: step(statistic=mean_of), "Did you mean 'statistics'"),
    ],
)
def test_a_bad_declaration_is_refused(declare, message):
    with pytest.raises(InputError, match=message):
        declare()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x = 1\ny = z", r"line 2: NameError"),
        ("def m(:", r"SyntaxError.*line 1"),
        ("def m(): pass", r"Declare it with @mcsweep.model"),
        ("import mcsweep\nmcsweep.run({'data': {'model': __file__ + ':m'}})", "__main__"),
    ],
)
def test_a_file_that_cannot_be_used_is_explained(tmp_path, text, message):
    (tmp_path / "mine.py").write_text(text)
    with pytest.raises(InputError, match=message):
        run(f"{tmp_path}/mine.py:m", first)


def test_data_in_an_exception_outlive_their_replicate():
    def complain(y):
        if y[0] > 0:
            raise ValueError(y)
        return y[0]

    compiled, plain = (run(sample, declared(complain, compiled=kind), 80).message.dropna() for kind in (True, False))
    assert len(plain) > 1 and list(compiled) == list(plain)


def test_exceptions_do_not_leak_the_arrays_that_they_pass():
    def refuse(values):
        if values[0] > -1:
            raise ValueError("refused")
        return values[0]

    def holds_arrays(y):
        y[0] += 0  # so it works on a copy
        big = np.full(100_000, y[0])
        return refuse(big[::2].copy()) + big.sum() + y[0]

    method, process = declared(holds_arrays), psutil.Process()
    run(sample, method, 100)
    before = process.memory_info().rss
    assert (run(sample, method, 1000).status == "error").sum() > 500  # each of which held 1.2 MB
    assert process.memory_info().rss - before < 100e6


def test_data_that_plain_python_has_read_are_freed():
    method, process = declared(lambda y: y[0], compiled=False), psutil.Process()
    run(sample, method, 100, n=8000)
    before = process.memory_info().rss
    assert (run(sample, method, 4000, n=8000).status == "ok").all()  # 256 MB of data in all
    assert process.memory_info().rss - before < 100e6
