import pickle
import zipfile

import pandas as pd
import pytest

import bitmine as bm

for_each_format = pytest.mark.parametrize("suffix", ["parquet", "csv", "xlsx"])
BASKETS = [["tea", "jam"]] * 10 + [["coffee", "jam"]] * 10


def create_results():
    """Return one result of each kind. No row shows a label that starts with "secret"."""
    lines = pd.DataFrame({"item": [*BASKETS, ["secret item"]]})
    lines["shop"] = pd.Categorical(["Ayr"] * 10 + ["Ely"] * 10 + ["secret shop"])
    lines = lines.explode("item").reset_index().assign(paid=0.1)
    tx = bm.Transactions.from_long(lines, "index", "item", value="paid", attributes="shop")
    return {
        "subgroups": bm.find_subgroups(tx.attributes, tx.index < 10, alpha=0.05),
        "groups": bm.compare_groups(tx, "shop", min_count=5),
        "values": bm.closed_itemsets(tx, min_count=5, by="value"),
    }


def read_content(path):
    if path.suffix == ".xlsx":
        with zipfile.ZipFile(path) as archive:
            return b"".join(map(archive.read, archive.namelist()))
    return pickle.dumps(pd.read_parquet(path)) if path.suffix == ".parquet" else path.read_bytes()


@for_each_format
@pytest.mark.parametrize("kind", ["subgroups", "groups", "values"])
def test_result_is_restored_without_hidden_labels(tmp_path, kind, suffix):
    result, path = create_results()[kind], tmp_path / f"result.{suffix}"
    assert len(result)
    bm.save(result, path)
    loaded = bm.load(path)
    pd.testing.assert_frame_equal(loaded, result, rtol=1e-15)
    assert loaded.attrs == result.attrs
    assert b"secret" not in read_content(path) + path.read_bytes() + pickle.dumps(result)
    bm.save(result.head(0), path)
    assert bm.load(path).columns.equals(result.columns)


@for_each_format
@pytest.mark.parametrize(
    "labels",
    [
        pd.Index(["=1+1", "NA"]),
        pd.Index([False, True]),
        pd.Index([7, "7"]),
        pd.Index([("UK", 1), ("UK", 2)], tupleize_cols=False),
        pd.period_range("2011Q1", periods=2, freq="Q"),
        pd.date_range("2011", periods=2),
        pd.cut([10, 50], [0, 18, 65]),
    ],
    ids=lambda labels: str(labels[0]),
)
def test_group_labels_keep_their_type(tmp_path, labels, suffix):
    result = bm.compare_groups(BASKETS, labels.repeat(10), min_count=5)
    bm.save(result, tmp_path / f"result.{suffix}")
    loaded = bm.load(tmp_path / f"result.{suffix}")
    assert loaded["group"].tolist() == result["group"].tolist() == labels.tolist()
