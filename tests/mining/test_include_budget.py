"""`include` copies the transactions that contain its items, within `max_memory`."""

import numpy as np
import pytest

import bitmine as bm


@pytest.mark.parametrize("algorithm", ["charm", "a-close"])
def test_the_row_selection_of_include_is_charged_to_the_budget(algorithm):
    table = np.ones((1_000_000, 3), bool)
    table[100:, 0] = False  # The search itself has 100 rows.
    transactions = bm.Transactions(table)
    query = {"min_count": 1, "include": [0], "algorithm": algorithm}
    with pytest.raises(bm.ResultTooLarge):
        bm.closed_itemsets(transactions, max_memory=4 << 20, **query)
    result = bm.closed_itemsets(transactions, max_memory=32 << 20, **query)
    assert result["count"].tolist() == [100]
