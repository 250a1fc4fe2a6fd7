from itertools import combinations

import bitmine as bm

PLOT_NAMES = ["items", "thresholds", "itemsets", "rules", "graph", "lattice", "lift_heatmap"]
SMALL_BASKETS = ["abc", "abc", "ab", "ad", "d"]


def draw_plot(name, data, min_count=1, **options):
    """Plot `data`, after mining it if the plot takes a result."""
    if name in ("itemsets", "lattice"):
        data = bm.closed_itemsets(data, min_count=min_count)
    elif name in ("rules", "graph"):
        data = bm.association_rules(data, min_count=min_count)
    return getattr(bm.plot, name)(data, **options)


def get_tick_labels(ax):
    return [label.get_text() for label in ax.get_yticklabels()]


def get_texts(ax):
    return [text for text in ax.texts if text.get_text()]


def assert_legible(ax, labels):
    """Assert that no label overlaps another or extends beyond the figure."""
    ax.figure.draw_without_rendering()
    boxes = [label.get_window_extent() for label in labels]
    assert boxes
    assert not any(
        first_box.overlaps(second_box) for first_box, second_box in combinations(boxes, 2)
    )
    for box in [*boxes, ax.title.get_window_extent()]:
        assert ax.figure.bbox.contains(*box.min)
        assert ax.figure.bbox.contains(*box.max)
