"""Association rules: against mlxtend and pyfim, and each kind and function alone."""

from collections.abc import Iterator
from functools import partial

import fim
import numpy as np
import pandas as pd
from mlxtend import frequent_patterns as mlxtend

import bitmine as bm
from benchmarks.harness import (
    TableRow,
    check_equal,
    encode_onehot,
    format_ratio,
    format_seconds,
    get_data_directory,
    measure_time,
    read_baskets,
)
from bitmine import compat

SMALL_BASKETS = [list(basket) for basket in ["acdw", "cdw", "actw", "acdw", "acdtw", "cdt"]]


def compare_with_peer(
    job: str, peer: str, run_bitmine, run_peer, target: int | None, is_exact: bool = True
) -> TableRow:
    run_bitmine()  # Loads the compiled code.
    with np.errstate(invalid="ignore"):  # mlxtend divides 0 by 0.
        timing, peer_timing = measure_time(run_bitmine, 9, 1.5), measure_time(run_peer, 9, 1.5)
    if is_exact:
        check_equal(job, len(timing.result), len(peer_timing.result))
    return {
        "job": job,
        "results": f"{len(timing.result):,}",
        "bitmine, s": format_seconds(timing.seconds),
        "peer": peer,
        "peer, s": format_seconds(peer_timing.seconds),
        "speed-up": format_ratio(peer_timing.seconds / timing.seconds),
        "target": f"{target}x" if target else "",
    }


def compare_peers() -> Iterator[TableRow]:
    for name, baskets, support in (
        ("T10I4D100K", read_baskets("T10I4D100K"), 0.001),
        ("six baskets", SMALL_BASKETS, 0.5),
    ):
        is_large = baskets is not SMALL_BASKETS
        frequent = bm.frequent_itemsets(baskets, support)
        itemsets = frequent["itemsets"].array.to_frozensets()
        frame = pd.DataFrame({"support": frequent["support"], "itemsets": itemsets})
        # mlxtend may lose rules whose confidence is exactly the threshold.
        yield compare_with_peer(
            f'{name}: `kind="all"` from frequent sets',
            "mlxtend",
            partial(bm.association_rules, frequent, kind="all", min_confidence=0.5),
            partial(mlxtend.association_rules, frame, min_threshold=0.5),
            target=50 if is_large else None,
            is_exact=False,
        )
        items = sorted({item for basket in baskets for item in basket})
        query = {"kind": "all", "min_confidence": 0.5, "consequent": items}
        min_count = frequent.attrs["bitmine"]["min_count"]
        yield compare_with_peer(
            f"{name}: one-item consequents from baskets",
            "pyfim",
            partial(bm.association_rules, baskets, support, **query),
            partial(fim.arules, baskets, supp=-min_count, conf=50, zmin=2, mode="o"),
            target=3 if is_large else None,
        )


def compare_compat() -> Iterator[TableRow]:
    for name, baskets, support in (
        ("T10I4D100K", read_baskets("T10I4D100K"), 0.005),
        ("mushroom", read_baskets("mushroom"), 0.2),
        ("chess", read_baskets("chess"), 0.7),
        ("six baskets", SMALL_BASKETS, 0.5),
    ):
        frame = encode_onehot(baskets)
        miners = (partial(x.fpgrowth, frame, support, use_colnames=True) for x in (compat, mlxtend))
        target = None if baskets is SMALL_BASKETS else 5
        yield compare_with_peer(f"{name}: `fpgrowth` at {support}", "mlxtend", *miners, target)
        frequent = compat.fpgrowth(frame, support, use_colnames=True, max_len=4)
        calls = (partial(x.association_rules, frequent) for x in (compat, mlxtend))
        job = f"{name}: `association_rules`, up to 4 items"
        yield compare_with_peer(job, "mlxtend", *calls, None, is_exact=False)


def load_datasets() -> Iterator[tuple[str, bm.Transactions, int]]:
    yield "six baskets", bm.Transactions(SMALL_BASKETS), 3
    groceries = get_data_directory() / "real" / "groceries.csv"
    yield "groceries", bm.read_transactions(groceries, "baskets", header=False), 10
    for name, count in ("T10I4D100K", 100), ("retail", 10), ("mushroom", 80), ("chess", 1900):
        yield name, bm.Transactions(read_baskets(name)), count


def format_timing(job) -> str:
    job()
    timing = measure_time(job, 3, 1.0)
    return f"{format_seconds(timing.seconds)} s ({len(timing.result):,})"


def measure_kinds() -> Iterator[TableRow]:
    for name, data, count in load_datasets():
        closed = bm.closed_itemsets(data, min_count=count)
        rules = partial(bm.association_rules, min_count=count)
        yield {
            "data": name,
            "count": f"{count:,}",
            "productive": format_timing(partial(rules, data)),
            "from closed sets": format_timing(partial(rules, closed)),
            "alpha=0.05": format_timing(partial(rules, data, alpha=0.05)),
            "non-redundant, confidence 0.95": format_timing(
                partial(rules, data, kind="non-redundant", min_confidence=0.95)
            ),
        }


def measure_functions() -> Iterator[TableRow]:
    for name, data, count in load_datasets():
        rules = bm.association_rules(data, min_count=count)
        yield {
            "data": name,
            "rows": f"{data.n_transactions:,}",
            "evaluate_rules": format_timing(partial(bm.evaluate_rules, rules, data)),
            "select_rules": format_timing(partial(bm.select_rules, rules, data)),
            "recommend": format_timing(partial(bm.recommend, rules, data)),
        }


def measure_short_lists() -> Iterator[TableRow]:
    for name, data, count in load_datasets():
        if name == "six baskets":
            continue
        rules = bm.association_rules(data, min_count=count)
        parents = {item: f"category {index % 20}" for index, item in enumerate(data.items)}
        extended = data.add_taxonomy(parents)
        calls = {
            "top_k=10, no threshold": partial(bm.association_rules, data, top_k=10),
            "find_negative_pairs": partial(bm.find_negative_pairs, data, min_count=count),
            "deduplicate_rules": partial(bm.deduplicate_rules, rules),
            "evaluate_recommendations": partial(bm.evaluate_recommendations, rules, data),
            "pair rules with 20 categories": partial(
                bm.association_rules, extended, min_count=count, max_len=2
            ),
        }
        yield {"data": name} | {title: format_timing(call) for title, call in calls.items()}


def measure_hit_rates() -> Iterator[TableRow]:
    """Mine the first 70% of the bakery's baskets, and hide one item of each later basket."""
    path = get_data_directory() / "real" / "BreadBasket_DMS.csv"
    data = bm.read_transactions(path, transaction="Transaction", item="Item", na_values=["NONE"])
    is_training = np.arange(len(data.index)) < 0.7 * len(data.index)
    rules = bm.association_rules(data.select_rows(is_training), min_count=10)
    evaluate = partial(bm.evaluate_recommendations, rules, data.select_rows(~is_training), 3)
    for title, include_popular, row in (
        ("`recommend`", True, 0),
        ("`include_popular=False`", False, 0),
        ("best sellers", True, 1),
    ):
        results = [evaluate(seed, include_popular=include_popular) for seed in range(10)]
        hit_rate = np.mean([result["hit_rate"][row] for result in results])
        yield {"method": title, "hit rate at 3, mean of 10 seeds": f"{hit_rate:.1%}"}


def measure_error_rates() -> Iterator[TableRow]:
    """Independent columns, and then the same with a planted rule from the first two to the last."""
    table_count = 400
    for row_count, item_count, density in (500, 10, 0.5), (2000, 20, 0.3), (10_000, 100, 0.1):
        random = np.random.default_rng(item_count)
        rules = partial(bm.association_rules, min_count=row_count // 200)
        uncorrected_count = corrected_count = planted_count = 0
        for _ in range(table_count):
            flags = random.random((row_count, item_count)) < density
            uncorrected_count += (
                rules(flags, max_len=2, measures="fisher_p")["fisher_p"] < 0.05
            ).sum()
            corrected_count += len(rules(flags, alpha=0.05)) > 0
            flags[:, -1] |= flags[:, 0] & flags[:, 1] & (random.random(row_count) < 0.8)
            significant = rules(flags, alpha=0.05)
            planted_count += (
                (significant["antecedents"] == {0, 1})
                & (significant["consequents"] == {item_count - 1})
            ).any()
        yield {
            "rows x items, density": f"{row_count:,} x {item_count}, {density}",
            "two-item rules with `fisher_p` < 0.05, mean": f"{uncorrected_count / table_count:.1f}",
            "tables with any rule at `alpha=0.05`": f"{corrected_count / table_count:.1%}",
            "planted rule found": f"{planted_count / table_count:.1%}",
        }


TABLES = {
    "peers": compare_peers,
    "drop_in": compare_compat,
    "kinds": measure_kinds,
    "uses": measure_functions,
    "short_lists": measure_short_lists,
    "hit_rates": measure_hit_rates,
    "error_rates": measure_error_rates,
}
