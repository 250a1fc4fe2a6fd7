import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bitmine.itemsets import ordering
from bitmine.itemsets.flat import FlatSets, concat_sets, get_code_dtype, recode_items, take_sets
from bitmine.itemsets.ordering import compute_prefix_order, compute_result_order
from bitmine.primitives.csr import compute_offsets
from bitmine.runtime import ExecutionContext, chunks


def create_sets(rows, item_count=1 << 16):
    codes = np.array([code for row in rows for code in row], get_code_dtype(item_count))
    return FlatSets(compute_offsets(np.array([len(row) for row in rows], np.int64)), codes)


def list_rows(sets):
    return [row.tolist() for row in np.split(sets.codes, sets.offsets[1:])[:-1]]


def check_order(rows, counts, item_count=1 << 16):
    expected = sorted(range(len(rows)), key=lambda i: (-counts[i], len(rows[i]), rows[i]))
    order = compute_result_order(
        create_sets(rows, item_count), np.array(counts, np.int64), ExecutionContext(n_jobs=2)
    )
    assert order.tolist() == expected
    if rows:
        sets, sorted_counts = create_sets(rows, item_count), np.array(counts, np.int64)
        is_sorted = ordering.sort_by_buckets(sets, sorted_counts, ExecutionContext(n_jobs=3))
        assert is_sorted == (max(counts) - min(counts) < 1 << 30)
        after = expected if is_sorted else range(len(rows))
        assert list_rows(sets) == [rows[i] for i in after]
        assert sorted_counts.tolist() == [counts[i] for i in after]
    expected = sorted(range(len(rows)), key=lambda i: [*rows[i], item_count])
    assert (
        compute_prefix_order(create_sets(rows, item_count), ExecutionContext(n_jobs=2)).tolist()
        == expected
    )


@pytest.fixture(autouse=True)
def _allow_buckets_for_few_sets(monkeypatch):
    monkeypatch.setattr(ordering, "_MAX_RANKS_PER_SET", 1 << 20)


@pytest.fixture(params=[8, 1 << 15])
def _use_each_chunk_size(request, monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_SIZE", request.param)
    monkeypatch.setattr(ordering, "CHUNK_SIZE", request.param)
    monkeypatch.setattr(ordering, "MAX_KEYS_PER_SORT", 4 * request.param)


code_lists = st.lists(st.sets(st.integers(0, 40)).map(sorted), max_size=30)


@given(code_lists, st.data())
def test_order_is_by_count_length_and_positions(rows, data):
    check_order(rows, [data.draw(st.sampled_from([1, 2, 2**53])) for _ in rows])


@pytest.mark.usefixtures("_use_each_chunk_size")
@pytest.mark.parametrize("item_count", [3, 70, 5_000, 1 << 16, 2**31 - 1])
@pytest.mark.parametrize("shared_count", [0, 9, 150])
@pytest.mark.parametrize("max_count", [1, 5, 2**53])
def test_order_with_long_ties_and_repeats(item_count, shared_count, max_count):
    random = np.random.default_rng(item_count + shared_count)
    items = np.unique(random.integers(item_count, size=shared_count + 7)).tolist()
    shared, free = items[:-7], items[-7:]
    rows = [shared + [item for item in free if random.random() < 0.5] for _ in range(400)]
    check_order(rows, random.choice([1, max_count], len(rows)).tolist(), item_count)


@pytest.mark.parametrize(
    ("item_count", "length"), [(12, 4), (200, 45), (1 << 16, 9), (1 << 20, 20)]
)
def test_order_with_repeated_ties(item_count, length):
    random = np.random.default_rng(length)
    rows = [sorted(random.choice(item_count, length, replace=False).tolist()) for _ in range(20)]
    for _ in range(1500):
        row = rows[random.integers(len(rows))]
        kept = row[: random.integers(length)]
        free = range(kept[-1] + 1 if kept else 0, item_count)
        more = random.choice(len(free), length - len(kept), replace=False)
        rows.append(kept + sorted(free[at] for at in more))
    check_order(rows, random.integers(1, 3, len(rows)).tolist(), item_count)


@pytest.mark.usefixtures("_use_each_chunk_size")
@pytest.mark.parametrize("sets_per_bucket", [1, 30, 1 << 13])
@pytest.mark.parametrize("max_count", [40, 100_000])
def test_order_with_buckets_of_every_width(monkeypatch, max_count, sets_per_bucket):
    monkeypatch.setattr(ordering, "_SETS_PER_OCTAVE_BUCKET", sets_per_bucket)
    random = np.random.default_rng(max_count)
    rows = [np.flatnonzero(row).tolist() for row in random.random((3000, 9)) < 0.4]
    check_order(rows, (7 + max_count ** random.random(len(rows))).astype(int).tolist())


def test_a_bucket_too_large_for_one_task_is_unchanged(monkeypatch):
    monkeypatch.setattr(ordering, "_MAX_BUCKET_SIZE", 2)
    sets = create_sets([[3], [2], [1]])
    assert not ordering.sort_by_buckets(sets, np.ones(3, np.int64), ExecutionContext())
    assert list_rows(sets) == [[3], [2], [1]]


@given(code_lists.filter(len), st.data())
def test_take_and_concat(rows, data):
    chosen = data.draw(st.lists(st.integers(0, len(rows) - 1)))
    taken = take_sets(create_sets(rows), np.array(chosen, int))
    assert (
        list_rows(concat_sets([taken, create_sets([]), create_sets(rows)]))
        == [rows[i] for i in chosen] + rows
    )


@pytest.mark.usefixtures("_use_each_chunk_size")
def test_take_across_chunks():
    rows = [list(range(i % 7, i % 50)) for i in range(300)]
    assert (
        list_rows(take_sets(create_sets(rows), np.arange(300)[::-1], ExecutionContext()))
        == rows[::-1]
    )


@pytest.mark.parametrize("index", [-1, 2, 2**62])
def test_take_rejects_out_of_range_indices(index):
    with pytest.raises(IndexError):
        take_sets(create_sets([[1], [2]]), np.array([0, index]))


@given(code_lists, st.lists(st.integers(-1, 50), min_size=41, max_size=41))
def test_renumbering_sorts_merges_and_drops(rows, numbers):
    expected = [sorted({numbers[code] for code in row} - {-1}) for row in rows]
    assert list_rows(recode_items(create_sets(rows), np.array(numbers), 51)) == expected
