"""The drawn artists match the data."""

from contextlib import contextmanager
from itertools import permutations
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure
from matplotlib.path import Path

import bitmine as bm
from bitmine import compat
from bitmine.plot import threshold_curves
from bitmine.runtime import ExecutionContext
from bitmine.runtime.context import DeadlineExceededError
from tests.plot.helpers import SMALL_BASKETS, assert_legible, draw_plot, get_texts, get_tick_labels

BASKETS = st.lists(st.sets(st.sampled_from("abcdef"), min_size=1), min_size=1, max_size=12)


def compute_curves(baskets, timeout_seconds):
    database = bm.Transactions(baskets).database
    return threshold_curves.sweep_thresholds(database, timeout_seconds, ExecutionContext())


def test_item_bars_are_weighted_supports():
    ax = bm.plot.items(bm.Transactions([["a", "b"], ["b"], ["c"]], weights=[3, 4, 1]), 2)
    assert get_tick_labels(ax) == ["b", "a"]
    assert [bar.get_width() for bar in ax.patches] == [7 / 8, 3 / 8]
    assert [text.get_text() for text in ax.texts] == ["87.5% (7)", "37.5% (3)"]


@settings(max_examples=25)
@given(BASKETS)
def test_threshold_curves_match_the_miners(baskets):
    for family, curve in compute_curves(baskets, 1000).items():
        miner = getattr(bm, f"{family}_itemsets")
        assert curve.itemset_counts.tolist() == [
            len(miner(baskets, min_count=c)) for c in curve.min_counts
        ]
        assert curve.min_counts[-1] == 1
        assert not curve.is_timed_out


def test_thresholds_stops_on_data_with_a_trillion_closed_sets():
    ax = bm.plot.thresholds(~np.eye(40, dtype=bool), seconds=0.5)
    assert ax.get_legend().get_texts()[-1].get_text() == "timeout"
    assert [line.get_ydata()[0] for line in ax.lines] == [40, 40, 40]


def test_thresholds_excludes_compilation_from_the_timeout(monkeypatch):
    clock, collect = [0.0], threshold_curves.collect_itemsets

    def time_out_while_compiling(*arguments):
        monkeypatch.setattr(threshold_curves, "collect_itemsets", collect)
        clock[0] += 1000
        raise DeadlineExceededError

    @contextmanager
    def measure_compilation():
        start_time = clock[0]
        yield lambda: clock[0] - start_time

    monkeypatch.setattr(threshold_curves, "collect_itemsets", time_out_while_compiling)
    monkeypatch.setattr(threshold_curves, "time", SimpleNamespace(monotonic=lambda: clock[0]))
    monkeypatch.setattr(threshold_curves, "measure_compilation", measure_compilation)
    curves = compute_curves(map(list, SMALL_BASKETS), 600)
    assert [curve.min_counts[-1] for curve in curves.values()] == [1, 1, 1]


def test_thresholds_with_more_frequent_sets_than_the_float_range():
    ax = bm.plot.thresholds([range(1100)])
    ax.figure.draw_without_rendering()
    assert ax.get_ylim()[1] == threshold_curves.MAX_ITEMSET_COUNT < ax.lines[0].get_ydata()[0]


def test_matrix_has_a_dot_for_each_item_of_each_set(transactions):
    table = bm.closed_itemsets(transactions, 0.02)
    ax, longer = bm.plot.itemsets(table, 12), table[table["length"] > 1]
    drawn = [set() for _ in range(12)]
    for column, row in ax.collections[1].get_offsets().astype(int):
        drawn[column].add(get_tick_labels(ax)[row])
    assert drawn == list(longer["itemsets"][:12])
    assert ax.get_title() == (
        f"The first 12 of {len(longer)} itemsets of 2 or more items\n"
        f"{len(table) - len(longer)} single items left out"
    )


@pytest.mark.parametrize(("name", "note"), [("itemsets", "+270"), ("lattice", "more")])
def test_long_itemset_shows_the_omitted_item_count(name, note):
    ax = draw_plot(name, [range(300)])
    assert any(note in text.get_text() for text in ax.texts)
    assert_legible(ax, get_texts(ax))


def test_each_rule_is_a_point_and_the_first_are_labeled():
    rules = bm.association_rules(map(list, SMALL_BASKETS), min_count=2, kind="all")
    ax = bm.plot.rules(rules, 2)
    (points,) = ax.collections
    drawn = np.column_stack([points.get_offsets(), points.get_array()])
    assert sorted(drawn.tolist()) == sorted(
        rules[["support", "confidence", "lift"]].values.tolist()
    )
    first = rules.iloc[0]
    assert list(ax.texts[1].xy) == [first["support"], first["confidence"]]
    left, right = map(", ".join, first[["antecedents", "consequents"]])
    assert ax.texts[0].get_text().startswith(f"1  {left}  →  {right}\n2  ")


@pytest.mark.parametrize("k", [8, 40])
def test_labels_of_nearby_rules_do_not_overlap(k):
    rules = bm.association_rules(map(list, SMALL_BASKETS), min_count=2).iloc[[0] * 41]
    jitter = np.r_[np.random.default_rng(0).uniform(0, 0.1, 40), 1]
    ax = bm.plot.rules(rules.assign(support=0.06 + jitter / 5, confidence=1 - jitter / 2), k)
    ax.figure.draw_without_rendering()
    badges = [
        text.get_bbox_patch().get_window_extent() for text in get_texts(ax) if text.arrow_patch
    ]
    assert len(badges) == k
    for first_box, second_box in permutations(badges, 2):
        assert (
            np.hypot(*(first_box.min + first_box.max - second_box.min - second_box.max) / 2)
            > 0.9 * first_box.width
        )


def test_decimation_keeps_the_maximum_of_each_cell():
    rules = bm.association_rules(map(list, SMALL_BASKETS), min_count=2).iloc[[0] * 200_000]
    values = np.random.default_rng(0).uniform(0.2, 1, (3, len(rules)))
    ax = bm.plot.rules(rules.assign(support=values[0], confidence=values[1], lift=values[2]))
    assert len(ax.collections[0].get_offsets()) <= 40_000
    assert ax.collections[0].get_array()[-1] == values[2].max()
    assert "only the highest lift" in ax.get_title()


@pytest.mark.filterwarnings("error")
def test_non_finite_values_are_omitted():
    rules = bm.association_rules(
        map(list, SMALL_BASKETS), min_count=2, kind="all", measures="conviction"
    )
    assert "6 with a missing or infinite" in bm.plot.rules(rules, y="conviction").get_title()
    undefined = rules.assign(support=0.0, confidence=np.nan, lift=np.nan)
    assert bm.plot.rules(undefined).get_title().startswith("No rules with a finite")
    bm.plot.graph(undefined).figure.draw_without_rendering()


def test_mirror_rules_are_not_labeled(transactions):
    rules = bm.association_rules(transactions, 0.02, min_confidence=0.3)
    itemsets = rules["antecedents"] | rules["consequents"]
    expected_rows = np.flatnonzero(~itemsets.duplicated())[:8]
    assert expected_rows[-1] > 8
    ax = bm.plot.rules(rules)
    assert [int(text.get_text()) - 1 for text in ax.texts[1:]] == expected_rows.tolist()
    assert "Mirror rules" in ax.texts[0].get_text()


def mine_graph_rules(name):
    if name == "baskets":
        return bm.association_rules(bm.datasets.synthetic_onehot(2000), 0.01, min_confidence=0.3)
    boards = bm.Transactions.from_categorical(bm.datasets.tic_tac_toe())
    consequent = {"consequent": "winner=x"} if name == "single consequent" else {}
    return bm.association_rules(boards, min_count=40, max_len=3, **consequent)


@pytest.mark.parametrize("name", ["baskets", "categorical", "single consequent"])
def test_graph_edges_join_their_own_nodes_and_cross_no_other_box(name):
    rules = mine_graph_rules(name).head(40)
    assert len(rules) == 40
    ax = bm.plot.graph(rules, 40)
    assert_legible(ax, get_texts(ax))
    boxes = {
        text.get_text().replace("\n", " "): text.get_bbox_patch().get_window_extent()
        for text in get_texts(ax)
    }
    dots = ax.transData.transform(ax.collections[0].get_offsets())
    vertices = ax.transData.transform(ax.lines[0].get_xydata())
    lines = [part[:-1] for part in np.split(vertices, np.isnan(vertices[:, 0]).nonzero()[0] + 1)]
    arrows = [ax.transData.transform(patch._path_original.vertices) for patch in ax.patches]
    sides = [(set(), set()) for _ in dots]
    for side, paths in enumerate([lines[:-1], [arrow[::-1] for arrow in arrows]]):
        for path in paths:
            (item,) = (item for item, box in boxes.items() if box.padded(3).contains(*path[0]))
            sides[np.linalg.norm(dots - path[-1], axis=1).argmin()][side].add(item)
            others = [box for label, box in boxes.items() if label != item]
            assert not any(Path(path).intersects_bbox(box, filled=False) for box in others)
    assert sides == list(zip(rules["antecedents"], rules["consequents"], strict=True))


def test_graph_of_a_single_consequent_has_three_columns():
    ax = bm.plot.graph(mine_graph_rules("single consequent"))
    x = {text.get_text(): text.get_position()[0] for text in get_texts(ax)}
    (dot_x,) = set(ax.collections[0].get_offsets()[:, 0])
    assert x.pop("winner=x") > dot_x > max(x.values())


@settings(max_examples=15)
@given(BASKETS.map(lambda baskets: [*baskets, {"a", "b"}]))
def test_heatmap_cells_show_lifts(baskets):
    def compute_support(*items):
        return np.mean([set(items) <= basket for basket in baskets])

    ax = bm.plot.lift_heatmap(baskets, ax=Figure().subplots())
    items = get_tick_labels(ax)
    assert len(ax.texts) == len(items) * (len(items) - 1)
    for text in ax.texts:
        first, second = (items[index] for index in text.get_position())
        lift = compute_support(first, second) / compute_support(first) / compute_support(second)
        assert float(text.get_text()) == pytest.approx(lift, abs=0.051, rel=0.05)


def test_heatmap_orders_associated_items_adjacently(transactions):
    items = get_tick_labels(bm.plot.lift_heatmap(transactions, 30))
    assert np.ptp([items.index(item) for item in ("pasta", "parmesan", "tomato sauce")]) == 2


def test_graph_stops_at_sixty_items():
    pairs = [{"antecedents": {2 * n}, "consequents": {2 * n + 1}} for n in range(50)]
    ax = bm.plot.graph(pd.DataFrame(pairs).assign(support=0.1, lift=2.0), 50)
    assert ax.get_title().startswith("The first 30 of 50 rules")
    assert_legible(ax, get_texts(ax))


@settings(max_examples=30)
@given(BASKETS, st.integers(1, 6), st.integers(1, 4), st.booleans())
def test_hasse_diagram_has_exactly_the_covering_edges(baskets, width, depth, is_focused):
    closed = bm.closed_itemsets(baskets, min_count=1)
    include = [min(baskets[0])] if is_focused else []
    options = {"include": include, "width": width, "depth": depth}
    ax = bm.plot.lattice(closed, **options, ax=Figure((20, 5)).subplots())
    sets = {box: frozenset(box.get_text().split("\n")[0].split(", ")) for box in get_texts(ax)}
    lines = {(sets[t.anncoords], sets[t.xycoords]) for t in ax.texts if not t.get_text()}
    family = [itemset for itemset in closed["itemsets"] if itemset >= set(include)]
    assert lines == {
        (low, high)
        for low, high in permutations(family, 2)
        if high in sets.values() and low < high and not any(low < mid < high for mid in family)
    }
    assert ax.get_title().startswith(f"{len(sets)} ")


def test_frozenset_columns_are_accepted():
    frequent = compat.apriori(bm.datasets.synthetic_onehot(500), 0.08, use_colnames=True)
    rules = compat.association_rules(frequent, min_threshold=0.3)
    assert "milk" in get_tick_labels(bm.plot.itemsets(frequent))
    assert bm.plot.rules(rules).get_title().startswith(f"{len(rules)} rules")
    assert "milk" in [text.get_text() for text in bm.plot.graph(rules).texts]
