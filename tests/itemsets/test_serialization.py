"""Stored results contain only the labels of their rows, and complete ones stay complete."""

import copy
import io
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bitmine as bm
from bitmine.itemsets import ItemsetArray, as_itemset_array
from bitmine.itemsets.frame import get_complete_sets

# Written by version 0.1 with to_pickle and to_parquet. They must never be regenerated.
RELEASED = Path(__file__).parent / "released"
BASKETS = [["bread", "jam", f"a-secret{n}", "coupon-secret"] for n in range(4)] + [["tea"]] * 2


def round_trip_pickle(frame):
    content = pickle.dumps(frame)
    return content, pickle.loads(content)


def round_trip_parquet(frame):
    content = frame.to_parquet(compression=None)
    return content, pd.read_parquet(io.BytesIO(content))


def round_trip_arrow(frame):
    table = pa.Table.from_pandas(frame)
    with pa.ipc.new_stream(sink := io.BytesIO(), table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue(), table.to_pandas()


every_method = pytest.mark.parametrize(
    "round_trip", [round_trip_pickle, round_trip_parquet, round_trip_arrow]
)


@every_method
@pytest.mark.parametrize("miner", [bm.closed_itemsets, bm.generators, bm.association_rules])
def test_only_shown_labels_are_stored(round_trip, miner):
    result = miner(BASKETS, min_count=2, exclude=["coupon-secret"])
    for frame in (result, result.head(1), result.head(0)):
        content, loaded = round_trip(frame)
        assert b"secret" not in content
        assert (b"bread" in content) == ("bread" in frame.to_csv())
        assert loaded.to_dict("list") == frame.to_dict("list")


def test_polars_gets_only_shown_labels():
    polars = pytest.importorskip("polars")
    frame = polars.from_pandas(bm.closed_itemsets(BASKETS, min_count=2).head(1))
    content = frame.write_ipc(None).getvalue()
    assert b"bread" in content
    assert b"a-secret" not in content


@pytest.mark.parametrize("dtype", ["category", "str", object])
def test_a_pickled_label_index_has_no_hidden_values(dtype):
    labels = pd.Index(["tea", "secret"], dtype=dtype)
    array = ItemsetArray(as_itemset_array([{"tea"}]).flat, labels)
    for value in (array, pd.Index(array), pd.Series(array).sets.to_onehot()):
        assert b"secret" not in pickle.dumps(value)


@pytest.mark.parametrize("round_trip", [round_trip_pickle, round_trip_parquet])
@pytest.mark.parametrize("item_count", [20, 70_000])
@pytest.mark.parametrize("convert", [int, str])
def test_a_complete_result_stays_complete(round_trip, item_count, convert):
    baskets = [[3, 9, item_count - 1], [3, item_count - 1], [9]] * 2
    baskets += [[item] for item in range(10, item_count - 1)]
    closed = bm.closed_itemsets([list(map(convert, basket)) for basket in baskets], min_count=2)
    loaded = round_trip(round_trip(closed)[1])[1]
    _, counts, labels, _ = get_complete_sets(loaded, ["closed"])
    assert (counts.tolist(), len(labels)) == (closed["count"].tolist(), 3)
    swapped = loaded.assign(itemsets=loaded["itemsets"].array[::-1])
    for edited in (round_trip(closed[1:])[1], round_trip(closed[:1])[1], swapped):
        with pytest.raises(bm.IncompleteTable):
            get_complete_sets(edited, ["closed"])


@pytest.mark.parametrize("family", ["closed", "frequent", "maximal", "generators"])
@given(st.lists(st.sets(st.sampled_from("abcdef")), min_size=1), st.integers(1, 3))
def test_each_family_is_complete_after_pickling(family, baskets, min_count):
    miner = getattr(bm, family if family == "generators" else f"{family}_itemsets")
    baskets = [{*basket, "always", "excluded"} for basket in baskets]
    result = miner(baskets, min_count=min_count, exclude="excluded")
    counts = get_complete_sets(round_trip_pickle(result)[1], [family])[1]
    assert counts.tolist() == result["count"].tolist()


@every_method
def test_an_omitted_label_is_absent_after_loading(round_trip):
    closed = bm.closed_itemsets(BASKETS, min_count=2)
    assert not round_trip(closed)[1]["itemsets"].sets.contains("a-secret1").any()
    with pytest.raises(ValueError, match="no item"):
        closed["itemsets"].sets.contains("unknown")


def test_copies_keep_all_labels():
    array = bm.closed_itemsets(BASKETS, min_count=2)["itemsets"].array
    assert copy.deepcopy(array).labels is copy.copy(array).labels is array.labels


@pytest.mark.parametrize("file_format", ["pickle", "parquet"])
def test_released_frames_open(file_format):
    read = getattr(pd, f"read_{file_format}")
    closed, rules = (read(RELEASED / f"{name}.{file_format}") for name in ("closed", "rules"))
    counts = dict(zip(closed["itemsets"].sets.join(""), closed["count"], strict=True))
    assert counts == {"a": 4, "ab": 3, "d": 2, "abc": 2}
    expected = bm.association_rules(closed, min_confidence=0, kind="all")
    assert len(rules) == 12
    assert rules[["antecedents", "consequents"]].equals(expected[["antecedents", "consequents"]])
    np.testing.assert_allclose(rules["lift"], expected["lift"])


def test_a_released_pickle_with_unused_labels_is_complete():
    closed = pd.read_pickle(RELEASED / "unused_labels.pickle")
    _, counts, labels, _ = get_complete_sets(closed, ["closed"])
    assert (counts.tolist(), len(labels)) == ([7, 5, 2], 8)
