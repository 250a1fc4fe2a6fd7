"""`bitmine compile`: small queries that call every kernel that runs without a GPU."""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

import bitmine as bm
from bitmine.algorithms import Charm, HashClose
from bitmine.jit import measure_compilation

_WIDE_ITEM_COUNT = 70_000  # Above 65,536 items, kernels are specialised for 32-bit item ids.


def compile_kernels() -> None:
    with measure_compilation() as get_seconds:
        random = np.random.default_rng(0)
        dense = random.random((300, 22)) < 0.6
        sparse = [random.choice(3000, 6, replace=False).tolist() for _ in range(3000)]
        sparse += [list(range(length)) for length in range(2, 9)] * 3
        wide = [*sparse, *([item] for item in range(3000, _WIDE_ITEM_COUNT))]
        _convert_inputs(dense, sparse)
        weights = random.integers(1, 9, len(dense))
        _run_queries(bm.Transactions(dense), 80)
        _run_queries(bm.Transactions(dense, weights=weights), 400)
        _run_queries(bm.Transactions(sparse), 2)
        _run_queries(bm.Transactions(wide), 2)
        _run_special_plans(dense, sparse)
        _run_group_queries(dense, random)
        _run_sequence_queries(sparse)
        _run_sequence_queries(wide)
    print(f"Compiled or loaded the kernels in {get_seconds():.0f} s.", file=sys.stderr)


def _convert_inputs(dense: np.ndarray, baskets: list[list[int]]) -> None:
    text_baskets = [list(map(str, basket)) for basket in baskets]
    lines = pd.Series(text_baskets, name="item").explode().rename_axis("key").reset_index()
    for data in (np.asfortranarray(dense), pd.DataFrame(dense), dense.astype(int), text_baskets):
        bm.Transactions(data).item_counts()
    bm.Transactions(pa.table({str(index): column for index, column in enumerate(dense.T)}))
    bm.Transactions.from_categorical(pd.DataFrame(dense).astype(str))
    for table in (lines, lines.astype({"item": int}), lines.sort_values("item")):
        bm.Transactions.from_long(table, "key", "item")
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "baskets.dat")
        path.write_text("".join(" ".join(basket) + "\n" for basket in text_baskets))
        bm.read_transactions(path)


def _run_queries(data: bm.Transactions, min_count: int) -> None:
    for miner in (bm.frequent_itemsets, bm.maximal_itemsets, bm.generators, bm.closed_itemsets):
        miner(data, min_count=min_count, progress=False)
        miner(data, min_count=min_count, top_k=5, min_len=2, max_len=3, progress=False)
        miner(data, min_count=min_count, include=[0], progress=False)
    for algorithm in ("a-close", "hash-close", "charm"):
        closed = bm.closed_itemsets(data, min_count=min_count, algorithm=algorithm, progress=False)
    bm.frequent_itemsets(
        data, min_count=min_count, max_len=2, algorithm="hash-close", progress=False
    )
    bm.count_itemsets(data, min_count=min_count, progress=False)
    column = closed["itemsets"]
    data.count_many(column)
    column.sort_values().head().sets.to_onehot()
    column[(column >= {0}) & (column <= column)].sets.rename(abs).isin(column)
    lattice = bm.Lattice(closed)
    lattice.count([0])
    lattice.count_many(column)
    lattice.edges()
    lattice.expand()
    for source in (data, closed):
        for kind in ("all", "non-redundant", "productive"):
            rules = bm.association_rules(source, min_count=min_count, kind=kind, progress=False)
    bm.association_rules(data, min_count=min_count, top_k=5, alpha=0.5, progress=False)
    bm.association_rules(data, min_count=min_count, consequent=0, progress=False)
    bm.evaluate_rules(rules, data)
    bm.select_rules(rules, data, 2)
    bm.recommend(rules, [[0, 1], [2]])


def _run_sequence_queries(sequences: list[list[int]]) -> None:
    bm.find_sequential_patterns(sequences, min_count=2, closed=True, max_gap=2, progress=False)
    bm.find_sequential_rules(sequences, min_count=2, progress=False)


def _run_group_queries(dense: np.ndarray, random: np.random.Generator) -> None:
    lines = pd.DataFrame(np.argwhere(dense), columns=["key", "item"]).assign(value=1.0)
    transactions = bm.Transactions.from_long(lines, "key", "item", value="value")
    bm.closed_itemsets(transactions, 0.3, top_k=5, by="value", progress=False)
    bm.compare_groups(dense, dense[:, 0], top_k=5, progress=False)
    # Items are searched by branch and bound, and a few numeric columns by joint histograms.
    for data in (transactions, pd.DataFrame(random.random((20_000, 3)))):
        row_count = len(data.index)
        for target in (random.random(row_count), random.random(row_count) < 0.3):
            for selection in ("covering", "top"):
                bm.find_subgroups(data, target, selection=selection, progress=False)


def _run_special_plans(dense: np.ndarray, sparse: list[list[int]]) -> None:
    """Run the strategies that the planner chooses only for large results or unusual shapes."""
    for data, min_count in ((dense, 80), (sparse, 2)):
        for algorithm in (Charm(sets="diffset"), Charm(subsumption="hash"), HashClose(buckets=7)):
            bm.closed_itemsets(data, min_count=min_count, algorithm=algorithm, progress=False)
    correlated = np.hstack([dense[:, [0, 0]], dense | dense[::-1] | dense[:, ::-1]])
    bm.association_rules(correlated, top_k=3, progress=False)  # The bound on the leverage.
    # These results outgrow the initial hash tables of closures and of histogram cells.
    bm.closed_itemsets(dense[:40], min_count=3, algorithm="a-close", progress=False)
    weighted = bm.Transactions(dense, weights=np.arange(1, len(dense) + 1) ** 2)
    bm.count_itemsets(weighted, 0.05, progress=False)
    many_items = np.hstack([dense, np.eye(len(dense), 100, dtype=bool)])
    for data in (dense, many_items):  # Bit-mask storage, and the bucket sort.
        bm.closed_itemsets(data, min_count=1, max_len=6 if data is dense else 10, progress=False)
    bm.closed_itemsets(dense.T[:10], min_count=2, progress=False)  # Transposition.
    bm.closed_itemsets(dense[:, :10].repeat(30, axis=1), min_count=20, progress=False)
