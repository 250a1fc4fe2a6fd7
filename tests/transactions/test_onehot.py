import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

from bitmine import Transactions
from tests.transactions.checks import EXAMPLE_BASKETS, get_baskets, to_sets


def make_random_flags(shape):
    return np.random.default_rng(0).random(shape) < 0.3


def get_expected_baskets(flags):
    return [set(np.flatnonzero(row).tolist()) for row in flags]


@pytest.mark.parametrize("shape", [(0, 2), (3, 0), (1, 1), (63, 65), (64, 1), (65, 64), (700, 131)])
@pytest.mark.parametrize("dtype", [bool, "u1", "f4"])
@pytest.mark.parametrize("order", "CF")
def test_arrays_in_any_layout(shape, dtype, order):
    array = make_random_flags(shape).astype(dtype, order)
    for view in (array, array[::-2, 1:]):
        assert get_baskets(Transactions(view)) == get_expected_baskets(view)
        assert get_baskets(Transactions(pd.DataFrame(view, copy=False))) == get_expected_baskets(
            view
        )


DTYPES = [
    *("float64", "float16", "object", "category", "boolean", "Int8", "UInt64", "Float32"),
    *("bool[pyarrow]", "int16[pyarrow]", "double[pyarrow]", "Sparse[float]"),
    *(pd.SparseDtype(float, 0), pd.SparseDtype(float, 1), pd.SparseDtype(object, np.nan)),
]


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_dtype_with_missing_values(dtype):
    values = np.random.default_rng(0).choice([0, 1, np.nan], (403, 3))
    frame = pd.DataFrame(values)
    if dtype == "bool[pyarrow]":
        frame = frame.astype("boolean")
    frame = frame.astype(dtype)
    frame[3] = True
    rows = [row | {3} for row in get_expected_baskets(values == 1)]
    assert get_baskets(Transactions(frame)) == rows
    assert get_baskets(Transactions(frame.iloc[3:-3])) == rows[3:-3]
    assert get_baskets(Transactions(pd.concat([frame[:5], frame[5:]]))) == rows
    assert get_baskets(Transactions(frame[:0])) == []


def test_object_columns_of_booleans():
    flags = make_random_flags((70, 3))
    frame = pd.DataFrame(flags).astype(object).where(flags)
    for table in (frame, frame.fillna(False)):
        assert get_baskets(Transactions(table)) == get_expected_baskets(flags)


@pytest.mark.parametrize("row_count", [5, 1001])
def test_columns_of_many_types(row_count):
    flags, types = make_random_flags((row_count, 8)), [bool, int, "boolean", float] * 2
    frame = pd.concat(
        [pd.Series(flags[:, index]).astype(types[index]) for index in range(8)], axis=1
    )
    assert get_baskets(Transactions(frame)) == get_expected_baskets(flags)


@pytest.mark.parametrize("make", [pa.table, pa.record_batch, pl.DataFrame])
def test_arrow_and_polars(make):
    tx = Transactions(make({"b": [True, None, False], "a": [1, 1, None], "c": [None] * 3}))
    assert (tx.items.tolist(), get_baskets(tx)) == (["b", "a", "c"], to_sets("ab", "a", ""))


@pytest.mark.parametrize("dtype", ["boolean", "Int8", "UInt64", "Float32", "Float64"])
@pytest.mark.parametrize(
    "convert",
    [
        pl.from_pandas,
        pa.RecordBatch.from_pandas,
        lambda frame: pa.concat_tables([pa.table(frame[:3]), pa.table(frame)[3:]]),
    ],
)
def test_short_tables_of_one_type(convert, dtype):
    flags = make_random_flags((13, 5))
    frame = pd.DataFrame(flags, columns=list("edcba")).astype(dtype).mask(~flags & flags[::-1])
    transactions = Transactions(convert(frame))
    assert transactions.items.equals(frame.columns)
    assert get_baskets(transactions) == [set(frame.columns[row]) for row in flags]


@pytest.mark.parametrize("labels", [{"index": [7, 8]}, {"index": range(1, 3)}, {"columns": [5, 6]}])
def test_arrow_keeps_the_labels_of_pandas(labels):
    frame = pd.DataFrame(np.eye(2, dtype=int), **{"columns": ["a", "b"]} | labels)
    transactions = Transactions(pa.table(frame))
    assert transactions.items.tolist() == frame.columns.tolist()
    assert transactions.index.tolist() == frame.index.tolist()


@pytest.mark.parametrize("make", [pa.table, pl.DataFrame])
def test_invalid_cells_of_arrow_and_polars_are_reported(make):
    with pytest.raises(ValueError, match="Column 'b' contains 2,"):
        Transactions(make({"a": [1, 0], "b": [None, 2]}))
    with pytest.raises(ValueError, match="weights"):
        Transactions(make({"a": [1, 0], "b": [None, 2]}), weights="b")


@pytest.mark.parametrize("kind", ["csr", "csc", "coo", "lil", "dok", "bsr"])
@pytest.mark.parametrize("base", [sparse.csr_array, sparse.csr_matrix])
def test_scipy(kind, base):
    flags = make_random_flags((200, 70))
    assert get_baskets(Transactions(base(flags).asformat(kind))) == get_expected_baskets(flags)


def test_stored_zeros_and_repeats_count_by_value():
    matrix = sparse.csr_array(([1, 0, np.nan, 1, -1], [2, 0, 1, 0, 0], [0, 3, 5]), (2, 3))
    assert get_baskets(Transactions(matrix)) == [{2}, set()]
    assert matrix.indices.tolist() == [2, 0, 1, 0, 0]
    column = pd.arrays.SparseArray.from_spmatrix(sparse.csc_array(([0, 1], [0, 1], [0, 2]), (3, 1)))
    assert get_baskets(Transactions(pd.DataFrame({10: column}))) == [set(), {10}, set()]


def test_masked_values_are_absent():
    assert get_baskets(Transactions(np.ma.array([[1, 1]], mask=[[1, 0]]))) == [{1}]


@pytest.mark.parametrize(
    "dtype", [int, float, object, "Int64", "category", "int64[pyarrow]", "Sparse[int]"]
)
def test_a_quantity_is_an_error(dtype):
    frame = pd.DataFrame({"z": [1, 0, 1], "a": [2, 0, 1]}).astype(dtype)
    with pytest.raises(ValueError, match=r"Column 'a' contains 2.*frame > 0"):
        Transactions(frame)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (np.array([[0, 1], [1, -1]]), "Column 1 contains -1"),
        (sparse.csc_array([[0, 0.5]]), "Column 1 contains 0.5"),
        (pd.DataFrame({"a": pd.arrays.SparseArray([2, 1], fill_value=2)}), "'a' contains 2"),
        (pd.DataFrame({"a": ["1"]}), "'a' contains '1'.*from_categorical"),
        (np.array([["tea", "jam"]]), "contains 'tea'.*tolist"),
        (pd.DataFrame({"a": pd.to_datetime([1])}), "'a' contains Timestamp"),
        (pd.DataFrame({"a": [["tea"]]}), r"frame\['a'\]"),
        (pl.DataFrame({"a": [["tea"]]}), r"frame\['a'\]"),
        (pd.DataFrame([[1, 0, 1]], columns=["a", "a", "b"]), "called 'a'"),
        (pa.table([[1], [0]], ["a", "a"]), "called 'a'"),
    ],
)
def test_what_is_not_one_hot_is_refused(data, message):
    with pytest.raises((ValueError, TypeError), match=message):
        Transactions(data)


def test_column_labels_are_kept():
    frame = pd.DataFrame([[1, 0, 1, 0]], columns=[40, 20, 30, 10]).astype("Sparse[int]")
    assert Transactions(frame).item_counts().to_dict() == {40: 1, 20: 0, 30: 1, 10: 0}
    frame = pd.DataFrame([[1, 0]], columns=pd.MultiIndex.from_tuples([("a", 1), ("a", 2)]))
    assert Transactions(frame).count(("a", 1)) == 1


@pytest.mark.usefixtures("default_chunks")
@pytest.mark.parametrize(("wrap", "item_count"), [(lambda m: m, 100_000), (None, 3_000)])
def test_sparse_input_is_never_made_dense(wrap, item_count):
    rows, items = zip(
        *((r, "abcd".index(i)) for r in range(5) for i in EXAMPLE_BASKETS[r]), strict=True
    )
    matrix = sparse.coo_array((np.ones(len(rows), int), (rows, items)), (200_000, item_count))
    data = (wrap or pd.DataFrame.sparse.from_spmatrix)(matrix)
    Transactions(data).closure(0)  # Compiles.
    tracemalloc.start()
    tx = Transactions(data)
    assert (tx.count([0, 1]), tx.closure(2)) == (3, {0, 1, 2})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (np.broadcast_to(True, (2**31, 2)), "2,147,483,648 rows"),
        (np.broadcast_to(True, (2, 2**31)), "2,147,483,648 items"),
        (sparse.coo_array((2**40, 2)), "rows"),
        (pd.DataFrame(index=range(2**31)), "rows"),
        (range(2**31), "rows"),
    ],
    ids=range(5),
)
def test_oversized_input_is_rejected_immediately(data, message):
    with pytest.raises(ValueError, match=f"{message}, and the limit is 2,147,483,647"):
        Transactions(data)
