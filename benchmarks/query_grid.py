"""A seeded grid of mining queries, and the time of each under every forced plan."""

import itertools
import multiprocessing
import os
import signal
import time
import traceback
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from types import FrameType
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
from scipy import sparse

import bitmine as bm
from bitmine.algorithms import AClose, Charm, HashClose
from bitmine.algorithms.problem import Problem
from bitmine.jit import measure_compilation
from bitmine.planning import ExecutionPlan

CALIBRATION_SEEDS = range(1000)
HELD_OUT_SEEDS = range(300_000, 301_000)  # Only for reporting: never tune the planner on them.
MINERS = {
    "closed": bm.closed_itemsets,
    "frequent": bm.frequent_itemsets,
    "maximal": bm.maximal_itemsets,
    "generators": bm.generators,
    "rules": bm.association_rules,
}
PLANS = {
    "charm_dense": ExecutionPlan(Charm(), "dense"),
    "charm_sparse": ExecutionPlan(Charm(), "sparse"),
    "levelwise_dense": ExecutionPlan(HashClose(), "dense"),
    "levelwise_sparse": ExecutionPlan(HashClose(), "sparse"),
    "a_close_dense": ExecutionPlan(AClose(), "dense"),
    "transposed": ExecutionPlan(Charm(), "dense", "transpose"),
    "merged": ExecutionPlan(Charm(), "dense", "merge_duplicate_items"),
}
_MAX_SPARSE_ENTRIES, _MAX_DENSE_CELLS = 4_000_000, 50_000_000
_LARGE_QUERY_FRACTION = 0.15  # These have many rows and many results.
MAX_MEMORY = 1 << 30
_MAX_SECONDS, _MAX_SLOWDOWN = 5.0, 3.0


class GridQuery(NamedTuple):
    data: bm.Transactions
    family: str
    arguments: dict[str, Any]


def _draw_log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    """Return a value from `low` to `high`. Each bound itself has a probability of about 3%."""
    return low * (high / low) ** float(np.clip(rng.uniform(-0.03, 1.03), 0, 1))


def _generate_dense_matrix(rng: np.random.Generator, row_count: int) -> np.ndarray:
    """Rows from one or several latent classes. Some matrices repeat their columns or rows."""
    max_item_count = 8000 if row_count < 300 else 1000
    item_count = int(_draw_log_uniform(rng, 20, min(max_item_count, _MAX_DENSE_CELLS / row_count)))
    density, class_count = _draw_log_uniform(rng, 0.02, 0.6), rng.choice([1, 1, 4, 20])
    concentration = rng.choice([1.5, 5, 1000])
    column_copies, row_copies = rng.choice([1] * 7 + [8]), rng.choice([1] * 7 + [16])
    shape = max(8, item_count // column_copies), class_count
    probabilities = rng.beta(density * concentration, (1 - density) * concentration, shape)
    classes = rng.integers(class_count, size=max(20, row_count // row_copies))
    thresholds = (256 * probabilities).clip(max=255).astype(np.uint8)
    columns = np.stack(
        [rng.integers(0, 256, len(classes), np.uint8) < p[classes] for p in thresholds]
    )
    return np.tile(columns, (column_copies, row_count // len(classes))).T


def _generate_sparse_matrix(rng: np.random.Generator, row_count: int) -> sparse.csr_array:
    """Baskets of Zipf-distributed items. In most matrices they come from recurring patterns."""
    item_count = round(_draw_log_uniform(rng, 50, 100_000))
    max_length = max(2.0, min(60, item_count / 10, _MAX_SPARSE_ENTRIES / row_count))
    mean_length, pattern_length = _draw_log_uniform(rng, 2, max_length), rng.choice([1, 3, 6])
    cumulative_weights = np.cumsum(np.arange(1.0, item_count + 1) ** -rng.choice([0, 0.6, 1.1]))
    pattern_count = 4 * item_count if pattern_length == 1 else item_count // 2
    quantiles = rng.random((pattern_count, pattern_length)) * cumulative_weights[-1]
    patterns = cumulative_weights.searchsorted(quantiles)
    lengths = rng.geometric(min(1.0, pattern_length / mean_length), row_count)
    items = patterns[rng.integers(pattern_count, size=lengths.sum())].ravel()
    rows = np.arange(row_count).repeat(lengths * pattern_length)
    is_kept = rng.random(len(rows), np.float32) < 0.8
    entries = np.ones(is_kept.sum(), bool), (rows[is_kept], items[is_kept])
    return sparse.csr_array(entries, shape=(row_count, item_count))


def generate_query(seed: int) -> GridQuery:
    """Return a random query, whose threshold admits a drawn number of itemsets."""
    rng = np.random.default_rng([1, seed])
    is_large = rng.random() < _LARGE_QUERY_FRACTION
    row_count = round(_draw_log_uniform(rng, 5000 if is_large else 20, 2_000_000))
    generate_matrix = _generate_dense_matrix if rng.random() < 0.6 else _generate_sparse_matrix
    matrix = generate_matrix(rng, row_count)
    max_weight = rng.choice([1, 1, 1, 1, 1, 5, 1000, 1_000_000])
    weights = rng.integers(1, max_weight + 1, matrix.shape[0])
    data = bm.Transactions(matrix, weights=weights if max_weight > 1 else None)
    family = str(rng.choice(list(MINERS), p=[0.4, 0.25, 0.1, 0.13, 0.12]))
    arguments: dict[str, Any] = {}
    if rng.random() < (0.7 if is_large else 0.4):
        arguments["max_len"] = int(rng.choice([2, 2, 3, 3, 4, 1000]))
    if family != "rules" and rng.random() < 0.12:
        arguments["include"] = data.item_counts().nlargest(5).index[-1]
    max_rank = min(300_000, 2e10 / row_count / np.log2(2 * max_weight))
    rank = int(_draw_log_uniform(rng, max_rank / (2 if is_large else 100), max_rank))
    if family == "rules":
        rank //= 4
    is_closed = family in ("closed", "maximal") and arguments.get("max_len", 1000) == 1000
    probe = MINERS["closed" if is_closed else "frequent"]
    top_itemsets = probe(data, top_k=rank, n_jobs=1, **arguments)
    arguments["min_count"] = int(top_itemsets["count"].iloc[-1]) + 1 if len(top_itemsets) else 1
    if family != "rules" and rng.random() < 0.15:
        arguments["min_len"] = min(int(rng.integers(2, 6)), arguments.get("max_len", 5))
    if rng.random() < 0.15:
        arguments["top_k"] = max(1, rank // 20)
        if family not in ("maximal", "rules") and "min_len" not in arguments:
            del arguments["min_count"]
    return GridQuery(data, family, arguments)


def list_applicable_plans(query: GridQuery) -> list[str]:
    names = {
        "closed": list(PLANS),
        "maximal": ["charm_dense", "charm_sparse", "merged"],
        "generators": ["levelwise_dense", "levelwise_sparse", "a_close_dense"],
    }.get(query.family, list(PLANS)[:5])
    database = query.data.database
    is_inapplicable = {
        "transposed": database.row_count > 512,
        "merged": database.item_count > 1 << 15,
    }
    return [name for name in names if not is_inapplicable.get(name)]


def run_query(query: GridQuery, plan_name: str | None = None) -> Any:
    """Run `query` on one thread, under a forced plan or by default."""
    arguments = query.arguments | {"n_jobs": 1, "max_memory": MAX_MEMORY}
    if plan_name is None:
        return MINERS[query.family](query.data, **arguments)
    plan = PLANS[plan_name]
    if query.family != "rules":
        return MINERS[query.family](query.data, algorithm=plan, **arguments)

    def force_plan(problem: Problem, *_: object) -> ExecutionPlan:
        needs_levelwise = problem.family == "generators" and plan.algorithm == Charm()
        return replace(plan, algorithm=HashClose()) if needs_levelwise else plan

    with mock.patch("bitmine.executors.choose_plan", force_plan):  # Rules have no such argument.
        return bm.association_rules(query.data, **arguments)


class CpuTiming(NamedTuple):
    seconds: float
    is_timeout: bool  # If true, `seconds` is only a lower bound.


def measure_cpu_time(job: Callable[[], Any], timeout_seconds: float) -> CpuTiming:
    """Time one run of `job` that compiles nothing. Exceeding a memory limit counts as a timeout."""

    def raise_timeout(signal_number: int, frame: FrameType | None) -> None:
        # An exception would corrupt a compilation or a patch, and be ignored in a finalizer.
        modules = {
            caller.f_globals.get("__package__") or caller.f_globals.get("__name__")
            for caller, _ in traceback.walk_stack(frame)
        }
        if not modules & {"numba.core", "weakref", "unittest"}:
            raise TimeoutError

    signal.signal(signal.SIGPROF, raise_timeout)
    with measure_compilation() as get_compile_seconds:
        start_time, is_timeout = time.thread_time(), False
        try:
            try:
                signal.setitimer(signal.ITIMER_PROF, timeout_seconds, 0.01)
                job()
            finally:
                signal.setitimer(signal.ITIMER_PROF, 0)
        except (TimeoutError, bm.ResultTooLarge):
            is_timeout = True
        seconds = time.thread_time() - start_time
    if get_compile_seconds():
        return measure_cpu_time(job, timeout_seconds + _MAX_SECONDS)
    return CpuTiming(max(seconds, timeout_seconds) if is_timeout else seconds, is_timeout)


def measure_jobs(jobs: dict[str, Callable[[], Any]]) -> dict[str, CpuTiming]:
    """Return each job's minimum time. The jobs take turns, so that drift affects them alike.

    The first job should be a fast one, because a job is stopped at a multiple of the best time so
    far. Only it and the jobs near the best are repeated: more often if they are short, or if the
    first is slower than another.
    """
    timings: dict[str, CpuTiming] = {}
    best_seconds, first_name = _MAX_SECONDS, next(iter(jobs))
    for round_count in itertools.count(1):
        for name, job in jobs.items():
            timeout_seconds = min(_MAX_SECONDS, _MAX_SLOWDOWN * best_seconds + 0.01)
            if name == first_name:
                timeout_seconds = _MAX_SECONDS
            elif name in timings and timings[name].seconds > 1.3 * best_seconds + 0.003:
                continue
            timing = measure_cpu_time(job, timeout_seconds)
            timings[name] = min(timing, timings.get(name, timing))
            best_seconds = min(best_seconds, timing.seconds)
        is_miss = timings[first_name].seconds > 1.3 * best_seconds
        min_rounds, budget_seconds = (3, 0.15) if is_miss else (1, 0.03)
        if round_count >= min_rounds and (
            round_count * best_seconds > budget_seconds or round_count >= 4 + 6 * is_miss
        ):
            break
    return timings


def measure_plans(query: GridQuery) -> dict[str, CpuTiming]:
    """Return the timings of the default and of each forced plan."""
    forced = {name: partial(run_query, query, name) for name in list_applicable_plans(query)}
    return measure_jobs({"default": partial(run_query, query)} | forced)


def map_in_processes[Key, Result](
    function: Callable[[Key], Result], keys: Iterable[Key]
) -> list[Result]:
    """Apply `function` in as many processes as the environment variable BITMINE_JOBS says, or 1."""
    warm_up_plans()
    process_count = int(os.environ.get("BITMINE_JOBS", "1"))
    with ProcessPoolExecutor(process_count, multiprocessing.get_context("fork")) as pool:
        return list(pool.map(function, keys))


def warm_up_plans() -> None:
    """Compile most kernels once, rather than in each process."""
    matrix = np.random.default_rng(0).random((4000, 200)) < 0.1
    for data, family in itertools.product([matrix, matrix[:12]], MINERS):
        query = GridQuery(bm.Transactions(data), family, {"min_support": 0.01, "max_len": 3})
        for plan_name in [None, *list_applicable_plans(query)]:
            run_query(query, plan_name)
