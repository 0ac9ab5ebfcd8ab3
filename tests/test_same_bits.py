"""The promise about random numbers."""

import hashlib
import json
import os
import platform

import numpy as np
import pytest
from llvmlite.binding import get_host_cpu_features

import mcsweep
from mcsweep.versions import STREAM_VERSION

KEYS = ["n", "sigma2", "method", "parameter", "level"]
CHAIN = {"iterations": 700, "burn_in": 100}
DATA = {"model": "genotype", "n": [5, 137], "sigma2": [0.5, 15], "beta": 1.5}
METHODS = {"mle": {}, "bayes_conjugate": {}, "gibbs": CHAIN, "gibbs_hierarchical": CHAIN | {"a": 0.3, "nu0": 0.5}}
STUDY = {"seed": 7, "replicates": 77, "level": [0.8, 0.95], "reference": "mle", "data": DATA, "methods": METHODS}
EVERY_VARIATE = STUDY | {
    "data": [
        DATA | {"errors": ["normal", "t", "exponential"], "df": 2.5, "maf": 0.1, "effect_sd": 1, "sigma2_df": 1.5},
        DATA,
        DATA | {"n": [5, 12, 137, 10**6], "draw": "statistics"},
    ]
}
KNOWN_ANSWERS = {1: "1f2ad711c9138586", 2: "32d397fdb9c0ad5d"}


@pytest.fixture(scope="module")
def plain():
    return mcsweep.run(STUDY, threads=1)


def in_order(table, keys=KEYS):
    return table.sort_by([(key, "ascending") for key in [*keys, "replicate"] if key in table.column_names])


def test_threads_change_nothing(plain):
    two = mcsweep.run(STUDY, threads=2)
    assert two.estimates.equals(plain.estimates) and two.summary.equals(plain.summary)


def test_the_order_of_the_study_changes_nothing(plain):
    data = {"sigma2": [15.0, 0.5], "beta": 1.5, "n": [137.0, 5], "model": "genotype"}
    other = mcsweep.run(STUDY | {"data": data, "level": [0.95, 0.8], "methods": dict(reversed(METHODS.items()))})
    assert in_order(other.estimates).equals(in_order(plain.estimates))
    assert in_order(other.summary).equals(in_order(plain.summary))


def test_a_row_does_not_depend_on_its_company_its_label_or_spelt_out_defaults(plain):
    data = DATA | {"n": 137, "sigma2": 15, "errors": "normal", "effect_sd": 0}
    methods = {"renamed": CHAIN | {"use": "gibbs", "thin": 1, "prior_sd": 1}}
    study = {"seed": 7, "replicates": 3, "parameters": ["sigma2"], "data": data, "methods": methods}
    alone = mcsweep.run(study).estimates.to_pandas()
    wanted = (
        "n == 137 and sigma2 == 15 and method == 'gibbs' and parameter == 'sigma2' and level == 0.95 and replicate < 3"
    )
    values = ["estimate", "se", "lower", "upper", "ess"]
    assert np.array_equal(alone[values], plain.estimates.to_pandas().query(wanted)[values])


def test_another_seed_changes_every_estimate(plain):
    ours, theirs = (r.estimates["estimate"].to_numpy() for r in (plain, mcsweep.run(STUDY | {"seed": 8})))
    assert np.mean(ours == theirs) < 0.001


def test_the_streams_are_those_of_their_version():
    """These columns owe nothing to SciPy or the C library, so they are the same on every machine."""
    estimates = mcsweep.run(EVERY_VARIATE).estimates
    columns = [np.nan_to_num(estimates[name].to_numpy()) for name in ("truth", "estimate", "se", "ess")]
    assert hashlib.sha256(np.array(columns).tobytes()).hexdigest()[:16] == KNOWN_ANSWERS[STREAM_VERSION]


@pytest.mark.skipif(platform.machine() != "x86_64", reason="compares x86 instruction sets")
@pytest.mark.slow
def test_a_narrower_instruction_set_changes_nothing(command, tmp_path):
    """AVX2 on a processor that has AVX-512; otherwise SSE2, which has no fused multiply-add."""
    narrower = "x86-64-v3" if get_host_cpu_features().get("avx512f") else "x86-64"
    tables = [("[data]", table) for table in EVERY_VARIATE["data"]]
    tables += [(f"methods.{label}", table) for label, table in METHODS.items()]
    lines = [f"{key} = {json.dumps(STUDY[key])}" for key in ("seed", "replicates", "level", "reference")]
    for heading, table in tables:
        lines += [f"[{heading}]", *(f"{key} = {json.dumps(value)}" for key, value in table.items())]
    (tmp_path / "study.toml").write_text("\n".join(lines))
    environment = os.environ | {"NUMBA_CPU_NAME": narrower, "NUMBA_CPU_FEATURES": ""}
    assert command("run", "study.toml", "--threads", 1, env=environment).returncode == 0
    theirs, ours = mcsweep.load(tmp_path / "results" / "study"), mcsweep.run(EVERY_VARIATE)
    assert theirs.estimates.equals(ours.estimates) and theirs.summary.equals(ours.summary)
