import gzip

import pytest

from bitmine import read_transactions

RETAIL = {"transaction": "InvoiceNo", "item": "StockCode"}
BAKERY = {"transaction": "Transaction", "item": "Item", "na_values": ["NONE"]}
MEMBERS = {"transaction": ["Member_number", "Date"], "item": "itemDescription"}
FILES = {
    "groceries.csv": ({}, 9835, 169, "whole milk", 2513),
    "groceries_padded.csv": ({"ignore": ["Item(s)"]}, 9835, 169, "whole milk", 2513),
    "Market_Basket_Optimisation.csv": ({}, 7501, 119, "mineral water", 1788),
    "Groceries_dataset.csv": (MEMBERS, 14963, 167, "whole milk", 2363),
    "BreadBasket_DMS.csv": (BAKERY, 9531, 94, "Coffee", 4528),
    "online_retail.csv.gz": (RETAIL, 25900, 4070, "85123A", 2246),
    "basket_analysis.csv": ({}, 999, 16, "Chocolate", 421),
    "mushrooms.csv": ({"layout": "categorical"}, 8124, 119, "veil_type=p", 8124),
    "contextPasquierWithNames.txt": ({}, 5, 5, "bread", 4),
}


@pytest.mark.filterwarnings("ignore:.*look alike")
@pytest.mark.parametrize("name", FILES)
def test_published_sizes(public_data, name):
    options, n_transactions, item_count, top, count = FILES[name]
    tx = read_transactions(public_data / "real" / name, **options)
    assert (tx.n_transactions, len(tx.items)) == (n_transactions, item_count)
    assert tx.count(top) == tx.item_counts().max() == count


@pytest.mark.parametrize(
    "name",
    [
        *(name for name, (options, *_) in FILES.items() if options),
        "titanic.csv",
        "adult.data.gz",
    ],
)
def test_an_ambiguous_file_names_the_required_arguments(public_data, name):
    with pytest.raises(ValueError, match=r"(?s)Pass .*The file begins"):
        read_transactions(public_data / "real" / name)


def test_categorical_files_with_bins(public_data):
    titanic = read_transactions(
        public_data / "real" / "titanic.csv",
        bins=4,
        ignore=["PassengerId", "Name", "Ticket", "Cabin"],
    )
    assert (titanic.n_transactions, titanic.count(["Sex=female", "Survived=1"])) == (891, 233)
    adult = read_transactions(public_data / "real" / "adult.data.gz", bins=5, na_values=["?"])
    assert (adult.n_transactions, adult.count("14=>50K")) == (32561, 7841)
    assert "1=?" not in adult.items


def test_every_fimi_file_is_recognised(public_data):
    paths = sorted((public_data / "fimi").glob("*.dat.gz"))
    assert paths
    for path in paths:
        lines = gzip.decompress(path.read_bytes()).splitlines()
        tx = read_transactions(path)
        assert tx.n_transactions == len(lines)
        assert tx.count([int(word) for word in lines[-1].split()]) >= 1
