"""Results that other miners have published."""

import gzip

import pandas as pd
import pytest

import bitmine as bm
from bitmine.algorithms import Charm
from tests.random_queries import MINERS, get_pairs


def read_fimi_file(public_data, name):
    return bm.read_transactions(public_data / "fimi" / f"{name}.dat.gz")


def test_published_numbers_of_closed_sets(public_data):
    published = pd.read_csv(public_data / "expected" / "closed_counts.csv")
    assert len(published) > 30
    for name, cases in published.groupby("dataset"):
        data = read_fimi_file(public_data, name)
        result = [len(bm.closed_itemsets(data, min_count=count)) for count in cases["min_count"]]
        assert result == cases["closed_itemsets"].tolist(), name


@pytest.mark.parametrize("family", ["closed", "frequent", "maximal"])
def test_published_sets(public_data, family):
    with gzip.open(public_data / "expected" / f"T10I4D100K_{family}_100.txt.gz", "rt") as file:
        lines = [line.split() for line in file]
    published = {frozenset(map(int, line[:-1])): int(line[-1].strip("()")) for line in lines}
    result = get_pairs(MINERS[family](read_fimi_file(public_data, "T10I4D100K"), min_count=100))
    assert len(result) == len(published)
    assert dict(result) == published


@pytest.mark.parametrize(
    ("name", "count"), [("mushroom", 100), ("BMS-WebView-1", 36), ("colon", 24), ("adult", 300)]
)
def test_the_papers_settings_agree_with_the_default(public_data, name, count):
    data, as_published = read_fimi_file(public_data, name), Charm("diffset", "hash", "pair-weight")
    expected = bm.closed_itemsets(data, min_count=count, algorithm=as_published)
    pd.testing.assert_frame_equal(bm.closed_itemsets(data, min_count=count), expected)
