"""The public settings of CHARM, and the preparation of a search with them."""

from dataclasses import dataclass, replace
from typing import Literal, get_args

import numpy as np

from bitmine.algorithms.charm.decoders import create_decoder
from bitmine.algorithms.charm.search_input import (
    SearchInput,
    SearchOptions,
    SearchTuning,
    build_search_input,
)
from bitmine.algorithms.charm.worker import SearchWorker
from bitmine.algorithms.collectors import ListCollector
from bitmine.algorithms.problem import Problem, Representation
from bitmine.runtime import ExecutionContext
from bitmine.runtime.arguments import validate_choice

VerticalFormat = Literal["auto", "tidset", "diffset"]
SubsumptionCheck = Literal["path", "hash"]
ItemOrder = Literal["increasing", "decreasing", "lexicographic", "pair-weight"]
_CHOICES = {"sets": VerticalFormat, "subsumption": SubsumptionCheck, "order": ItemOrder}


@dataclass(frozen=True)
class Charm:
    """CHARM, the depth-first search of Zaki and Hsiao. All settings give the same result.

    Parameters
    ----------
    sets : {"auto", "tidset", "diffset"}, default "auto"
        The vertical representation. "tidset" counts by AND, and "diffset" by AND-NOT from the
        parent's support. "auto" is "tidset", which is at least as fast on bitsets.
    subsumption : {"path", "hash"}, default "path"
        "path" prunes a node and its subtree if an already enumerated item occurs in all its
        transactions. "hash" is the paper's check: it stores every candidate, keyed by its tid sum.
    order : {"increasing", "decreasing", "lexicographic", "pair-weight"}, default "increasing"
        The order of the extensions of a class: by support, or by item. "pair-weight" orders the
        root class by the summed supports of each item's frequent pairs.

    Examples
    --------
    >>> import bitmine as bm
    >>> as_published = Charm(sets="diffset", subsumption="hash", order="pair-weight")
    >>> len(bm.closed_itemsets(bm.datasets.charm_example(), 0.5, algorithm=as_published))
    7
    """

    sets: VerticalFormat = "auto"
    subsumption: SubsumptionCheck = "path"
    order: ItemOrder = "increasing"

    def __post_init__(self) -> None:
        for name, choices in _CHOICES.items():
            validate_choice(name, getattr(self, name), get_args(choices))


def build_search_options(
    charm: Charm, representation: Representation, tuning: SearchTuning
) -> SearchOptions:
    return SearchOptions(
        representation,
        use_diffsets=charm.sets == "diffset",
        use_hash_subsumption=charm.subsumption == "hash",
        order=charm.order,
        tuning=tuning,
    )


def prepare_search(
    problem: Problem, options: SearchOptions, context: ExecutionContext
) -> SearchInput:
    """Call `build_search_input`, after counting pairs if the item order depends on them."""
    if options.order != "pair-weight":
        return build_search_input(problem, options, context)
    pair_weights = compute_pair_weights(problem, options.representation, context)
    return build_search_input(problem, options, context, pair_weights)


def compute_pair_weights(
    problem: Problem, representation: Representation, context: ExecutionContext
) -> np.ndarray:
    """Return, for each of `problem.items`, the summed supports of its frequent pairs."""
    item_count = problem.database.item_count
    pair_problem = replace(
        problem, family="frequent", min_len=2, max_len=2, include=(), best_first=False, top_k=0
    )
    context = context.create_child_context()
    collector = ListCollector(item_count, problem.min_count, context)
    search_input = build_search_input(pair_problem, SearchOptions(representation), context)
    decoder = create_decoder(search_input, pair_problem, collector, context)
    worker = SearchWorker(search_input, decoder, context)
    for task in search_input.tasks:
        worker.load_task(task)
        while worker.run_time_slice():
            context.check_cancelled()
    worker.flush_results()
    pairs, counts, _ = collector.build_result()
    return np.bincount(pairs.codes, np.repeat(counts, 2), item_count)[problem.items]
