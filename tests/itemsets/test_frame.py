import copy
import io
import json
import pickle

import numpy as np
import pandas as pd
import pytest

from bitmine import IncompleteTable, ResultTooLarge, closed_itemsets
from bitmine.itemsets import as_itemset_array
from bitmine.itemsets.flat import FlatSets
from bitmine.itemsets.frame import build_itemset_frame, get_complete_sets
from bitmine.itemsets.labels import build_label_index
from bitmine.runtime import ExecutionContext, chunks
from tests import oracle

METADATA = {"family": "closed", "n_transactions": 5, "min_count": 2}
PAIRS = oracle.mine_itemsets("closed", ["abc", "abc", "ab", "ad", "d"], 2)


def make_frame(pairs, labels="dcbae", **options):
    labels = build_label_index(labels)
    sets = as_itemset_array([itemset for itemset, _ in pairs]).positions_in(labels)[0]
    counts = np.array([count for _, count in pairs], np.int64)
    return build_itemset_frame(
        sets,
        counts,
        labels,
        METADATA,
        ExecutionContext(),
        **{"sort": True, "complete": True, **options},
    )


def test_the_table_is_sorted_and_typed():
    table = make_frame(PAIRS[::-1])
    assert table.to_numpy().tolist() == [[s, count / 5, count, len(s)] for s, count in PAIRS]
    for frame in (table, make_frame([])):
        assert frame.dtypes.astype(str).to_dict() == {
            "itemsets": "itemset",
            "support": "float64",
            "count": "int64",
            "length": "int64",
        }
        assert json.loads(json.dumps(frame.attrs)) == frame.attrs


def test_tables_share_no_mutable_state():
    first = make_frame(PAIRS)
    first.columns.name = first.index.name = "edited"
    first.loc[0, "count"] = 0
    assert make_frame(PAIRS).columns.name is make_frame(PAIRS).index.name is None


def test_an_unsorted_table_copies_nothing_and_closures_follow_their_rows():
    column, counts = as_itemset_array([{"a"}, {"b"}]), np.array([1, 2])
    closures = column[::-1].flat
    arguments = (column.flat, counts, column.labels, METADATA, ExecutionContext())
    table = build_itemset_frame(*arguments, sort=False, complete=False)
    assert np.shares_memory(table["count"], counts)
    assert table["itemsets"].array.flat is column.flat
    table = build_itemset_frame(*arguments, sort=True, complete=False, closures=closures)
    assert table[["itemsets", "closure"]].to_numpy().tolist() == [[{"b"}, {"a"}], [{"a"}, {"b"}]]


def test_every_sort_strategy_gives_the_same_large_table(monkeypatch):
    data = np.random.default_rng(0).random((300, 22)) < 0.6
    by_masks = closed_itemsets(data, min_count=10)
    monkeypatch.setattr("bitmine.mining.collection.create_packed_collector", lambda *_: None)
    by_buckets = closed_itemsets(data, min_count=10)
    monkeypatch.setattr("bitmine.itemsets.frame._MIN_BUCKET_SORT_SETS", len(by_buckets) + 1)
    by_keys = closed_itemsets(data, min_count=10)
    assert len(by_keys) > 2 * chunks.CHUNK_SIZE
    for other in (by_masks, by_buckets):
        assert by_keys.equals(other)
        assert by_keys.attrs["bitmine"]["digest"] == other.attrs["bitmine"]["digest"]


def test_sorting_counts_against_the_memory_limit():
    set_count = 100_000
    codes = np.tile(np.arange(20, dtype=np.uint16), set_count)
    sets, labels = FlatSets(20 * np.arange(set_count + 1), codes), build_label_index(range(20))

    def build(sort):
        arguments = sets, np.arange(set_count), labels, METADATA
        context = ExecutionContext(max_memory=2_000_000)
        return build_itemset_frame(*arguments, context, sort=sort, complete=True)

    assert len(build(sort=False)) == set_count
    with pytest.raises(ResultTooLarge):
        build(sort=True)


@pytest.mark.parametrize(
    "change",
    [
        lambda t: t.sort_values("itemsets"),
        lambda t: t.sample(frac=1, random_state=0).reset_index(drop=True),
        lambda t: t.assign(note=1).drop(columns="length"),
        lambda t: t.astype({"count": float}),
        lambda t: t.assign(itemsets=t["itemsets"].sets.rename(str.upper)),
        lambda t: pd.concat([t[2:], t[:2]]),
        lambda t: pickle.loads(pickle.dumps(t)),
        lambda t: pd.read_parquet(io.BytesIO(t.to_parquet())),
        copy.deepcopy,
    ],
)
def test_an_unfiltered_table_stays_complete(change, monkeypatch):
    table = change(make_frame(PAIRS))
    monkeypatch.setattr(chunks, "CHUNK_SIZE", 3)
    sets, counts, _, metadata = get_complete_sets(table, ["closed"])
    assert (sets.set_count, sorted(counts), metadata["min_count"]) == (4, [2, 2, 3, 4], 2)


def update_metadata(table, **changes):
    table.attrs["bitmine"].update(changes)
    return table


@pytest.mark.parametrize(
    "change",
    [
        lambda t: t[1:],
        lambda t: t[:0],
        lambda t: t.iloc[[0, 0, 1, 2, 3]],
        lambda t: t.assign(count=t["count"].to_numpy()[::-1]),
        lambda t: t.assign(count=t["count"] + 0.5),
        lambda t: t.assign(count=np.nan),
        lambda t: t.assign(itemsets=t["itemsets"].sets.rename({"c": "b"})),
        lambda t: t.assign(itemsets=t["itemsets"].shift()),
        lambda t: t.assign(itemsets=t["itemsets"].astype(str)),
        lambda t: t.drop(columns="count"),
        lambda t: pd.DataFrame(t.to_dict()),
        lambda t: update_metadata(t, n_transactions=6),
        lambda t: update_metadata(t, family="maximal"),
        lambda t: update_metadata(t, family="frequent"),
        lambda t: make_frame(PAIRS, complete=False),
    ],
)
def test_any_other_table_is_incomplete(change):
    with pytest.raises(IncompleteTable):
        get_complete_sets(change(make_frame(PAIRS)), ["closed", "frequent"])


def test_every_item_of_a_long_set_is_in_the_digest():
    items = set(range(70))
    tables = (make_frame([(items - {item}, 1)], range(70)) for item in items)
    assert len({table.attrs["bitmine"]["digest"] for table in tables}) == 70


def test_the_digest_of_saved_tables_never_changes():
    table = make_frame([(set(range(length)), length) for length in range(1, 80)], range(80))
    assert table.attrs["bitmine"]["digest"] == "73c4cb0857bb5623"


@pytest.mark.parametrize("labels", [[9, 4, 7, 1], [2.5, 0.5, 3.5, 1.5], [b"z", b"q", b"b", b"c"]])
@pytest.mark.parametrize("min_count", [1, 2])
def test_a_table_with_unsorted_labels_is_complete_after_to_parquet(labels, min_count):
    rows = [[1, 0, 1, 1], [1, 0, 0, 1], [0, 1, 1, 1], [1, 0, 0, 1]]
    closed = closed_itemsets(pd.DataFrame(rows, columns=labels, dtype=bool), min_count=min_count)
    loaded = pd.read_parquet(io.BytesIO(closed.to_parquet()))
    renamed = closed.assign(itemsets=closed["itemsets"].sets.rename(repr))
    for table in (closed, renamed, loaded, pickle.loads(pickle.dumps(loaded))):
        assert get_complete_sets(table, ["closed"])[1].tolist() == closed["count"].tolist()
    with pytest.raises(IncompleteTable):
        get_complete_sets(loaded[1:], ["closed"])
