"""Execution plans that force each strategy of CHARM. Every miner accepts one as `algorithm=`."""

import itertools

from bitmine.algorithms import Charm
from bitmine.algorithms.charm.search_input import DEFAULT_TUNING, SearchTuning
from bitmine.planning import ExecutionPlan

REPRESENTATIONS = ("dense", "sparse")
CHARM_SETTINGS = [
    Charm(*settings)
    for settings in itertools.product(
        ["tidset", "diffset"],
        ["path", "hash"],
        ["increasing", "decreasing", "lexicographic", "pair-weight"],
    )
]
# Every time slice is one step, and every buffer has exactly its required size.
MINIMAL_BUFFERS = SearchTuning(
    min_slice_cycles=1,
    max_slice_cycles=1,
    initial_frame_count=2,
    initial_arena_words=8,
    overallocates=False,
    entries_per_batch=50,
    max_pre_set_bits_per_entry=0,
)


def create_plan(representation, tuning=DEFAULT_TUNING, reduction=None, **settings):
    """Return a plan for `Charm(**settings)`."""
    return ExecutionPlan(Charm(**settings), representation, reduction, tuning=tuning)


def generate_run_options():
    """Yield miner arguments for each representation, with default and with minimal buffers."""
    for representation in REPRESENTATIONS:
        yield {"algorithm": create_plan(representation), "n_jobs": 1}
        yield {"algorithm": create_plan(representation, MINIMAL_BUFFERS), "n_jobs": 2}


def get_statistics(result):
    return result.attrs["bitmine"]["stats"]
