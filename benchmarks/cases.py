"""The table of cases. Every ratio is our throughput over the other's, so "within k times" is a target of 1 / k."""

import itertools
from collections.abc import Iterator
from functools import partial

from . import baselines, estimators, ours, studies, user_code
from .everyday import HELD_OUT, TUNED_ON, Everyday
from .host import has_avx512
from .peers.workloads import ITERATIONS
from .studies import CLOSED_FORM, GIBBS, HIERARCHICAL, STATISTICS, C, G, S, Sampler, genotype, study
from .timing import Case, Job, Limit, Peer, in_turn

ABOUT = 0.8  # the target where the aim is "about as fast"
GIGABYTE = Limit("at most 1,000 MB", 1000, lambda timing, *_: timing.peak_mb)
OVERHEAD = Limit(
    "at most 50 µs of overhead",
    50,
    lambda timing, *loops: 1e6 / timing.throughput - sum(1e6 / loop.throughput for loop in loops),
)
NO_MORE_REPLICATES = Limit("at most SimSolve's replicates", 1, lambda own, peer: own.replicates / peer.replicates, True)
IN_USER_FILE = {"gibbs": {"use": f"{user_code.__file__}:gibbs"}}
VECTORISED = {"random", "uniform", "integers", "normal", "standard_normal", "exponential", "choice"}
UNEQUAL = genotype(CLOSED_FORM, n=[5, 50, 50_000])
WARM_START, COLD_START = (ours.example("run", "genotype.toml", "--replicates", 50, cold=cold) for cold in (False, True))
BILLION, HUNDRED_MILLION_ROWS = 166_666_667, 8_333_334  # replicates in each of six cells


def seconds(most: float) -> Limit:
    return Limit(f"at most {most} s", most, lambda timing, *_: timing.seconds)


def peers(workload: str, **sizes_and_targets: tuple[int, float | None]) -> list[Peer]:
    return [
        Peer(name, baselines.peer(name, workload, size), target) for name, (size, target) in sizes_and_targets.items()
    ]


def users(model: object, method: object, n: int) -> studies.Study:
    return study({"model": model, "n": n}, {"method": {"use": method}})


def two_threads(name: str, study: studies.Study, replicates: int, target: float = 1.8, rounds: int = 5) -> Case:
    one, two = (ours.run(study, replicates, threads=threads) for threads in (1, 2))
    return Case(f"two_threads_{name}", "replicates", two, [Peer("one thread", one, target)], rounds=rounds)


def small_cells(name: str, methods: dict[str, object]) -> Case:
    many = genotype(methods, n=[5, 50, 185, 500], sigma2=studies.variances(100))  # the same mean n as the six
    six = Peer("6 cells of 3,000", ours.run(genotype(methods), 3000, stored=True), 1 / 1.6)
    return Case(f"400_cells_of_45_{name}", "replicates", ours.run(many, 45, stored=True), [six], rounds=3)


def variate(name: str) -> Case:
    n, model = user_code.VARIATES_A_CALL, user_code.variate_model(user_code.VARIATES[name])
    job = ours.run(users(model, user_code.last_variate, n), 200_000 if name in VECTORISED else 15_000, each=n)
    return Case(f"rng_{name}", "variates", job, [Peer("Numba Generator", baselines.variates(name, 5000))], rounds=3)


def vector(length: int, **keys: object) -> Job:
    own = users(user_code.noisy_vector, user_code.each_element, length) | keys
    return ours.run(own, 10_000_000 // length, each=length)


def compiled(n: int, replicates: int, target: float) -> Case:
    job = ours.run(users(user_code.compiled_groups, user_code.compiled_difference, n), replicates)
    return Case(
        f"user_compiled_n{n}", "replicates", job, [Peer("Numba loop", baselines.by_hand(n, replicates), target)]
    )


def sampler(name: str, example: Sampler, replicates: int, with_avx512: float, without: float) -> Case:
    peer = Peer("Numba loop", baselines.sampler(example, replicates // 8), target(with_avx512, without))
    job = ours.run(example.study, replicates, each=ITERATIONS)
    return Case(f"step_{name}", "sweeps", job, [peer], answers=example.answers, rounds=3, in_tiny=name == "8_groups")


def target(with_avx512: float, without: float) -> float:
    return with_avx512 if has_avx512() else without


def against(name: str, own: studies.Study, replicates: int, *others: Peer, in_tiny: bool = False) -> Case:
    answers = partial(studies.standard_error, own)
    return Case(name, "replicates", ours.run(own, replicates), others, answers=answers, rounds=3, in_tiny=in_tiny)


def everyday(prefix: str, chosen: dict[str, Everyday]) -> Iterator[Case]:
    for name, one in chosen.items():
        peer = Peer("the same under njit", baselines.under_njit(one), 1.3)
        yield against(f"{prefix}_{name}", estimators.everyday_study(one), one.replicates, peer, in_tiny=name == "welch")


def fits() -> Iterator[Case]:
    for name, (n, p) in itertools.product(estimators.FITS, [(50, 2), (100, 4), (500, 10)]):
        replicates, others = (150 if name == "ols" else 40) * 10**6 // (n * p), []
        if name != "random_intercept":
            others.append(Peer("Numba loop", baselines.fit_by_hand(name, n, p, replicates // 6), target(3, 2)))
        if n == 100:
            slow = baselines.fit_by_statsmodels(name, n, p, {"ols": 2000, "glm": 400}.get(name, 30))
            others.append(Peer("statsmodels", slow, target(100, 60)))
        if others:
            yield against(
                f"{name}_n{n}_p{p}",
                estimators.fit_study(name, n, p),
                replicates,
                *others,
                in_tiny=(name, n) == ("ols", 100),
            )
    for name in estimators.BOOTSTRAPS:
        peer = Peer("scipy.stats.bootstrap", baselines.scipy_bootstrap(name, 50, 200), target(15, 10))
        yield against(f"bootstrap_{name}", estimators.bootstrap_study(name, 50), 2000, peer)


# fmt: off
CASES = [
    Case("G", "sweeps", ours.run(G, 12_000, each=ITERATIONS),
         peers("sweeps", numba_generator=(1400, target(15, 8)), numba_tuned=(6400, target(2.5, 1.5)), gsl=(1300, None),
               numpy_vectorised=(1200, None), jags=(125, None), simdesign=(34, None)),
         answers=partial(studies.midge_answers, G), rounds=3),
    Case("S", "replicates", ours.run(S, 2500, stored=True),
         peers("gibbs_study", numba_generator=(225, target(12, 7)), numba_tuned=(960, target(2.5, 1.5)),
               gsl=(170, None), numpy_vectorised=(150, None), jags=(22, None), simdesign=(4, target(400, 220))),
         answers=partial(studies.genotype_answers, S, 1000), rounds=3),
    Case("C", "replicates", ours.run(C, 200_000),
         peers("closed_form_study", numba_generator=(46_000, target(4, 3)), numba_tuned=(120_000, target(2, 1.2)),
               gsl=(38_000, None), numpy_vectorised=(30_000, None), simdesign=(400, None)),
         answers=partial(studies.genotype_answers, C, 50_000), rounds=3),
    Case("C_statistics", "replicates", ours.run(STATISTICS, 500_000),
         [*peers("closed_form_study", numba_generator=(46_000, 15)),
          *peers("statistics_study", numba_tuned=(400_000, target(2, 1.2)))],
         answers=partial(studies.genotype_answers, STATISTICS, 50_000)),
    Case("C_statistics_n500000", "replicates", ours.run(genotype(CLOSED_FORM, draw="statistics", n=500_000), 600_000),
         [Peer("n = 100", ours.run(genotype(CLOSED_FORM, draw="statistics", n=100), 600_000), 1 / 1.5)]),
    Case("C_stored", "replicates", ours.run(C, 100_000, stored=True),
         [Peer("summary-only, then pyarrow", in_turn(ours.run(C, 100_000), baselines.pyarrow_writing(C, 100_000, "C")),
               1 / 1.3)], rounds=4),
    Case("hierarchical", "sweeps", ours.run(HIERARCHICAL, 5000, each=ITERATIONS),
         peers("hierarchical_sweeps", numba_generator=(600, None)),
         answers=partial(studies.midge_answers, HIERARCHICAL), rounds=3),
    Case("ess_gibbs", "effective samples", ours.effective_samples(G, 5000), rounds=3),
    Case("ess_hierarchical", "effective samples", ours.effective_samples(HIERARCHICAL, 3000), rounds=3),

    sampler("regression_p3", Sampler("regression", "linear", {"n": 50, "p": 3}, 4), 9600, 10, 6),
    sampler("regression_p10", Sampler("regression", "linear", {"n": 50, "p": 10}, 11), 1920, 8, 5),
    sampler("8_groups", Sampler("hierarchical", "groups", {"J": 8}, 10), 6400, 5, 3),
    sampler("50_groups", Sampler("hierarchical", "groups", {"J": 50}, 52), 1280, 3, 2),
    sampler("probit", Sampler("probit", "binary", {"n": 100, "p": 3}, 3), 512, 4, 2.5),
    sampler("t_regression", Sampler("t_regression", "heavy_tailed", {"n": 50, "p": 3}, 4), 512, 4, 2.5),
    sampler("mixture", Sampler("mixture", "two_kinds", {"n": 100}, 4), 960, 4, 2.5),
    sampler("lasso", Sampler("lasso", "sparse", {"n": 50, "p": 10}, 11), 1600, 8, 5),

    *everyday("everyday", TUNED_ON),
    *everyday("held_out", HELD_OUT),
    *fits(),

    Case("solve", "searches", ours.solve(40), [Peer("SimSolve", baselines.simsolve(4), 50)],
         [NO_MORE_REPLICATES], rounds=1),

    two_threads("S", S, 2500),
    two_threads("C", C, 200_000),
    two_threads("unequal_cells", UNEQUAL, 2500),
    small_cells("S", GIBBS),
    small_cells("C", CLOSED_FORM),
    Case("10000_cells_of_100", "cells", ours.grid(10_000), [Peer("1,000 cells", ours.grid(1000), ABOUT)],
         [Limit("at most 100 files", 100, lambda timing, _: timing.files)], rounds=2),

    Case("vector_of_500", "elements", vector(500), [Peer("5 elements", vector(5), ABOUT)], rounds=3),
    Case("vector_of_500_pooled", "elements", vector(500, pool=["theta"]), [Peer("not pooled", vector(500))], rounds=3),

    *map(variate, user_code.VARIATES),
    Case("quantiles_of_draws", "chains", ours.run(genotype({"draws": {"use": user_code.fixed_draws}}, n=5), 4000),
         [Peer("NumPy partition", baselines.quantiles(4000)),
          Peer("NumPy quantile", baselines.quantiles(1000, partition=False))], rounds=3),
    Case("quantiles_in_lanes", "chains",
         ours.run(genotype({"noise": {"use": user_code.white_noise, "iterations": 8000, "burn_in": 0}}, n=5), 6000),
         [Peer("NumPy normals and partition", baselines.quantiles(2000, drawn=True))], rounds=3),
    Case("parquet", "rows", ours.run(STATISTICS, 100_000, each=2, stored=True),
         [Peer("pyarrow writing alone", baselines.pyarrow_writing(STATISTICS, 100_000, "statistics"))], rounds=3),

    Case("user_gibbs", "replicates", ours.run(genotype(IN_USER_FILE), 2000),
         [Peer("built-in gibbs", ours.run(S, 2000), 0.9)]),
    compiled(200, 150_000, 2),
    compiled(5, 1_500_000, 1),
    Case("user_plain_method", "replicates", ours.run(users(user_code.compiled_groups, user_code.first_pair, 5), 15_000),
         limits=[OVERHEAD]),
    Case("user_plain_model", "replicates", ours.run(users(user_code.plain_groups, user_code.first_pair, 5), 10_000),
         [Peer("Python loop", baselines.by_hand(5, 30_000, compiled=False))], [OVERHEAD]),
    two_threads("plain_python", users(user_code.plain_groups, user_code.bootstrap, 50), 3000, 1.7, rounds=2),

    Case("warm_start", "runs", WARM_START, [Peer("importing the libraries", baselines.imports(), 1 / 2.5)]),
    Case("cold_start", "runs", COLD_START, limits=[seconds(20)], rounds=1, in_tiny=False),
    Case("rerun", "runs", ours.rerun(C, 100_000, "C"), [Peer("warm start", WARM_START, ABOUT)], rounds=3),
    Case("S_command_all_threads", "replicates", ours.command_run(S, 25_000), limits=[GIGABYTE], rounds=1),
    Case("fit_midge_command", "fits", ours.example("fit", "midge.toml"), limits=[seconds(5)], rounds=2),
    Case("fit_million_rows", "rows", ours.fit(10**6),
         [Peer("pyarrow reading alone", baselines.pyarrow_reading(10**6)),
          Peer("pyarrow, then a 9-row fit", in_turn(baselines.pyarrow_reading(10**6), ours.fit(9)), ABOUT)]),
    Case("summarize_million_rows", "rows", ours.summarize(10**6), limits=[seconds(0.15)]),
    Case("summarize_command", "rows", ours.summarize(10**6, command=True), rounds=2),
    Case("report_run", "rows", ours.report(C, 100_000, "C"), rounds=2),
    Case("report_fit", "reports", ours.fit_report("midge.toml"), rounds=2),

    Case("billion_replicates", "replicates", ours.command_run(STATISTICS, BILLION, "--summary-only"),
         limits=[GIGABYTE], rounds=1, large=True),
    Case("100_million_rows", "rows", ours.command_run(C, HUNDRED_MILLION_ROWS, "--overwrite", each=2, keep="large"),
         limits=[GIGABYTE], rounds=1, large=True),
    Case("100_million_rows_report", "rows", ours.report(C, HUNDRED_MILLION_ROWS, "large", command=True),
         limits=[GIGABYTE, seconds(60)], rounds=1, large=True),
    Case("100_million_rows_rerun", "runs", ours.rerun(C, HUNDRED_MILLION_ROWS, "large"),
         [Peer("warm start", WARM_START, ABOUT)], rounds=2, large=True),
    Case("dask", "replicates", ours.on_dask(S, 300_000),
         [Peer("two local threads", ours.command_run(S, 300_000, "--threads", 2), 1 / 1.1)], rounds=1, large=True),
]
# fmt: on
