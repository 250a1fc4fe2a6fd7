import pickle
import threading
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bitmine as bm
from bitmine.itemsets import as_itemset_array
from bitmine.itemsets.frame import build_itemset_frame
from bitmine.lattice import closure_index, hasse
from bitmine.runtime import ExecutionContext
from tests import oracle

BASKETS = [list(basket) for basket in ("abc", "abc", "ab", "ad", "d")]

databases = st.tuples(
    st.lists(st.lists(st.integers(0, 7), max_size=8), min_size=1, max_size=25), st.integers(1, 4)
)


def build_lattice(baskets, min_count=1, **options):
    return bm.Lattice(bm.closed_itemsets(baskets, min_count=min_count, **options))


def list_rows(frame, *names):
    return list(zip(*(frame[name] for name in names), strict=True))


def list_hasse_edges(sets):
    subsets = {top: [other for other in sets if other < top] for top in sets}
    is_edge = lambda low, top: low < top and not any(low < mid for mid in subsets[top])  # noqa: E731
    return [(low, top) for low in sets for top in sets if is_edge(low, top)]


def generate_baskets(row_count, densities, seed=0):
    cells = np.random.default_rng(seed).random((row_count, len(densities))) < densities
    return [np.flatnonzero(row).tolist() for row in cells]


@pytest.mark.parametrize("sets_per_list_entry", [0, 3, 256])
@given(databases)
def test_every_itemset_has_its_count_and_closure(sets_per_list_entry, table):
    baskets, min_count = table
    items = sorted({item for basket in baskets for item in basket})
    queries = [set(subset) for length in range(5) for subset in combinations(items, length)]
    lattice = build_lattice(baskets, min_count, sort=False)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(closure_index, "_SETS_PER_LIST_ENTRY", sets_per_list_entry)
        counts = lattice.count_many(queries).to_numpy(object, na_value=None)
    for itemset, count in zip(queries, counts, strict=True):
        rows = [set(basket) for basket in baskets if itemset <= set(basket)]
        expected = (None, None, None)
        if len(rows) >= min_count:
            expected = (len(rows), len(rows) / len(baskets), set.intersection(*rows))
        assert (count, lattice.support(itemset), lattice.closure(itemset)) == expected


def test_counts_among_many_closed_sets_with_rare_and_common_items():
    baskets = generate_baskets(3000, np.geomspace(0.7, 0.001, 60))
    transactions, lattice = bm.Transactions(baskets), build_lattice(baskets, 2)
    queries = [basket[start::2] for basket in baskets for start in (0, 1)]
    counts = transactions.count_many(queries)
    assert len(lattice) > 30_000
    assert (
        lattice.count_many(queries).fillna(0).tolist() == np.where(counts < 2, 0, counts).tolist()
    )


@given(databases)
def test_expand_and_edges_by_brute_force(table):
    lattice = build_lattice(*table, sort=False)
    assert list_rows(lattice.expand(), "itemsets", "count") == oracle.mine_itemsets(
        "frequent", *table
    )
    closed = [itemset for itemset, _ in oracle.mine_itemsets("closed", *table)]
    assert list_rows(lattice.edges(), "subset", "superset") == list_hasse_edges(closed)
    assert lattice.to_frame()["itemsets"].tolist() == closed


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_minimal_buffers(n_jobs, monkeypatch):
    baskets = generate_baskets(40, np.full(12, 0.6))
    lattice = build_lattice(baskets, 2)
    edges = lattice.edges()
    for name, size in {
        "_ROWS_PER_TASK": 50,
        "_FACE_WORDS_PER_BATCH": 1,
        "_SUBSETS_PER_BATCH": 3,
    }.items():
        monkeypatch.setattr(hasse, name, size)
    expanded = lattice.expand(n_jobs=n_jobs)
    expected = bm.frequent_itemsets(baskets, min_count=2)
    pd.testing.assert_frame_equal(expanded, expected)
    assert expanded.attrs["bitmine"]["digest"] == expected.attrs["bitmine"]["digest"]
    pd.testing.assert_frame_equal(lattice.edges(n_jobs=n_jobs), edges)


@pytest.mark.parametrize("item_count", [63, 64, 65, 129, 300])
def test_edges_of_long_sets(item_count):
    baskets = [*generate_baskets(6, np.full(item_count, 0.9)), list(range(item_count))]
    lattice = build_lattice(baskets)
    expected = list_hasse_edges(lattice.to_frame()["itemsets"].tolist())
    assert list_rows(lattice.edges(), "subset", "superset") == expected


def test_item_ids_above_sixteen_bits():
    column = as_itemset_array([[70_000], *([item, 70_000] for item in range(70_000))])
    counts = np.array([70_000] + [1] * 70_000)
    metadata = {"family": "closed", "n_transactions": 70_000, "min_count": 1}
    closed = build_itemset_frame(
        column.flat, counts, column.labels, metadata, ExecutionContext(), sort=True, complete=True
    )
    lattice = bm.Lattice(closed)
    assert (lattice.closure(69_999), lattice.count(70_000)) == ({69_999, 70_000}, 70_000)
    assert (len(lattice.edges()), len(lattice.expand())) == (70_000, 140_001)


def test_a_resorted_or_saved_table_is_accepted(tmp_path):
    closed = bm.closed_itemsets(BASKETS, min_count=2).sort_values("itemsets", ascending=False)
    bm.save(closed, tmp_path / "closed.parquet")
    for table in (closed, bm.load(tmp_path / "closed.parquet")):
        lattice = pickle.loads(pickle.dumps(bm.Lattice(table)))
        assert [lattice.count(list(items)) for items in ("b", "cb", "ad", "bb")] == [3, 2, None, 3]


def test_later_edits_do_not_change_the_lattice():
    closed = bm.closed_itemsets(BASKETS, min_count=2)
    lattice = bm.Lattice(closed)
    for frame in (closed, lattice.to_frame()):
        frame.loc[0, "count"] = 99
        frame.at[0, "itemsets"] = frozenset("d")
    assert lattice.count("a") == 4


@pytest.mark.parametrize(
    "mine",
    [
        lambda: bm.closed_itemsets(BASKETS, min_count=2)[:-1],
        lambda: bm.closed_itemsets(BASKETS, top_k=2),
        lambda: bm.closed_itemsets(BASKETS, min_count=2, max_len=2),
        lambda: bm.closed_itemsets(BASKETS, min_count=2, min_len=2),
        lambda: bm.closed_itemsets(BASKETS, min_count=2, include="a"),
        lambda: bm.maximal_itemsets(BASKETS, min_count=2),
        lambda: bm.frequent_itemsets(BASKETS, min_count=2),
    ],
)
def test_an_incomplete_table_is_refused(mine):
    with pytest.raises(bm.IncompleteTable):
        bm.Lattice(mine())


def test_bad_arguments():
    with pytest.raises(TypeError, match="table of closed"):
        bm.Lattice(BASKETS)
    lattice = build_lattice(BASKETS)
    for query in (lattice.count, lambda item: lattice.count_many([None, {"a", item}])):
        with pytest.raises(ValueError, match="Did you mean 'b'"):
            query("B")


@pytest.mark.parametrize(
    "call",
    [
        lambda: build_lattice([list(range(40))]).expand(),
        lambda: build_lattice([list(range(70))]).expand(max_results=None, max_memory=2**80),
        lambda: build_lattice([list(range(18))]).expand(max_memory=1_000_000),
        lambda: build_lattice(BASKETS, 2).expand(max_results=7),
        lambda: build_lattice(BASKETS, 2).edges(max_results=1),
    ],
)
def test_limits(call):
    with pytest.raises(bm.ResultTooLarge, match="higher threshold"):
        call()


def test_an_interrupt_leaves_nothing_running(monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    lattice, thread_count = (
        build_lattice(generate_baskets(200, np.full(16, 0.6))),
        threading.active_count(),
    )
    with monkeypatch.context() as patch:
        patch.setattr(hasse, "enumerate_classes", interrupt)
        with pytest.raises(KeyboardInterrupt):
            lattice.expand(n_jobs=2)
    assert threading.active_count() == thread_count
    assert len(lattice.expand()) > len(lattice)


@given(databases)
def test_hash_lookups_and_projections_give_the_same_counts(table):
    lattice = build_lattice([*table[0], range(8)], table[1])
    queries = [set(subset) for length in range(5) for subset in combinations(range(8), length)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(closure_index, "_PROJECTION_COST", -(10**9))
        patch.setattr(closure_index, "_HASH_COST_PER_SET", -1)
        counts = lattice.count_many(queries).to_numpy(object, na_value=None)
    assert counts.tolist() == list(map(lattice.count, queries))


def test_a_pickle_has_only_the_labels_of_its_itemsets():
    lattice = build_lattice([[*basket, f"user{i}"] for i, basket in enumerate(BASKETS)], 2)
    assert lattice.count("user0") is None
    stored = pickle.dumps(lattice)
    assert b"user" not in stored
    loaded = pickle.loads(stored)
    for restored in loaded, bm.Lattice(loaded.to_frame()):
        assert (restored.count("b"), restored.count(["a", "user0"])) == (3, None)
        assert restored.count_many([{"b"}, {"a", "user0"}, {"user0"}]).tolist() == [3, pd.NA, pd.NA]
        assert restored.expand().equals(lattice.expand())


def test_a_pickle_of_version_0_1_0_with_its_index_loads():
    lattice = pickle.loads((Path(__file__).parent / "lattice_0.1.0.pickle").read_bytes())
    baskets = [*BASKETS[:-1], ["d", "e"]]
    assert (lattice.count("b"), lattice.closure("c"), lattice.count("e")) == (3, set("abc"), None)
    assert lattice.expand().equals(bm.frequent_itemsets(baskets, min_count=2))
    assert bm.Lattice(lattice.to_frame()).edges().equals(build_lattice(baskets, 2).edges())
