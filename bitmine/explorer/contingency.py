"""The 2 x 2 contingency table of each row of a result, derived from its columns."""

from typing import NamedTuple

import numpy as np
import pandas as pd


class ContingencyTables(NamedTuple):
    headers: list[str]  # Of the two rows, then of the two columns.
    counts: np.ndarray  # For each row of the result, its four cells in row-major order.


@np.errstate(invalid="ignore", divide="ignore")
def compute_contingency_tables(frame: pd.DataFrame) -> ContingencyTables | None:
    """Return the tables of rules, group comparisons or subgroups.

    Return None for other results, or if a cell is not a non-negative integer, as for most numeric
    targets. Totals are derived per row, since `frame` may concatenate results of different data.
    """
    columns = {
        name: series.to_numpy(np.float64, na_value=np.nan)
        for name, series in frame.items()
        if series.dtype.kind in "iuf"
    }
    if not {"count", "support"} <= columns.keys():
        return None
    count, metadata = columns["count"], frame.attrs.get("bitmine", {})
    total = count / columns["support"]
    if {"antecedent_count", "consequent_count"} <= columns.keys():
        headers = ["antecedent", "no antecedent", "consequent", "no consequent"]
        both, row_sum, column_sum = count, columns["antecedent_count"], columns["consequent_count"]
    elif {"other_count", "other_support"} <= columns.keys():
        headers = ["itemset", "no itemset", "in the group", "other groups"]
        both, row_sum, column_sum = count, count + columns["other_count"], total
        total = total + columns["other_count"] / columns["other_support"]
    elif "mean" in columns and "overall_mean" in metadata:
        # The cells are sums of the target and its complement, which count a Boolean target's rows.
        headers = ["in the subgroup", "outside", "target", "1 - target"]
        both, row_sum = np.nan_to_num(count * columns["mean"]), count
        column_sum = np.full(len(count), metadata["n_transactions"] * metadata["overall_mean"])
    else:
        return None
    if (is_unknown := np.isnan(total)).any():  # A count of 0 does not determine the total.
        known_totals = np.unique(total[~is_unknown].round())
        default = known_totals[0] if len(known_totals) == 1 else np.nan
        total = np.where(is_unknown, metadata.get("n_transactions", default), total)
    neither = total - row_sum - column_sum + both
    cells = np.column_stack([both, row_sum - both, column_sum - both, neither])
    counts = cells.round()
    if not (np.allclose(cells, counts, rtol=1e-9, atol=1e-3) and (counts >= 0).all()):
        return None
    return ContingencyTables(headers, counts.astype(np.int64))
