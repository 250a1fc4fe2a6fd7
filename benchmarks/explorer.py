"""The explorer's latency and message size on a million rules, and the report at its row limit."""

import json
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

import bitmine as bm
from benchmarks.harness import TableRow, format_seconds, measure_time, read_baskets
from bitmine.explorer.api import MAX_REPORT_ROWS

RULE_COUNT = 1_000_000
MAX_EXCESS_SECONDS, MAX_MESSAGE_BYTES = 0.1, 100_000


def mine_rules() -> pd.DataFrame:
    return bm.association_rules(read_baskets("retail"), min_count=5).head(RULE_COUNT)


def measure_queries() -> Iterator[TableRow]:
    rules = mine_rules()
    index = rules.columns.get_loc
    # Each query, and the column that sort_values sorts for comparison.
    queries: dict[str, tuple[dict[str, Any], str]] = {
        "sort by lift": ({"sortColumn": index("lift")}, "lift"),
        "sort by count": ({"sortColumn": index("count"), "isDescending": False}, "count"),
        "sort by lift, last page": ({"sortColumn": index("lift"), "page": len(rules)}, "lift"),
        "sort by antecedents": ({"sortColumn": index("antecedents")}, "antecedents"),
        "range of confidence": ({"ranges": {str(index("confidence")): [0.1, None]}}, "confidence"),
        "search two items, sort by lift": (
            {"searches": {"any": "3, 4"}, "sortColumn": index("lift")},
            "lift",
        ),
    }
    for name, (changes, column) in queries.items():
        # A new widget for each run, so that the time includes any cache that the query fills.
        explorers = [bm.explore_patterns(rules) for _ in range(4)]

        def run_query(explorers: list[Any] = explorers, changes: dict[str, Any] = changes) -> str:
            explorer = explorers.pop()
            explorer.query = explorer.query | changes
            return json.dumps(explorer.view)

        seconds, message = measure_time(run_query, 3)
        sort_seconds = measure_time(partial(rules.sort_values, column), 3).seconds
        is_met = seconds <= sort_seconds + MAX_EXCESS_SECONDS and len(message) < MAX_MESSAGE_BYTES
        yield {
            f"query on {len(rules):,} rules": name,
            "explorer, s": format_seconds(seconds),
            "`sort_values`, s": format_seconds(sort_seconds),
            "sent, kB": f"{len(message) / 1000:.0f}",
            "within target": "yes" if is_met else "no",
        }


def measure_setup() -> Iterator[TableRow]:
    rules = mine_rules()
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "report.html")
        report = measure_time(partial(bm.save_report, rules.head(MAX_REPORT_ROWS), path), 1)
        yield {
            f"open {len(rules):,} rules, s": format_seconds(
                measure_time(partial(bm.explore_patterns, rules), 3).seconds
            ),
            f"save a report of {MAX_REPORT_ROWS:,}, s": format_seconds(report.seconds),
            "its size, MB": f"{path.stat().st_size / 1e6:.0f}",
        }


TABLES = {"queries": measure_queries, "setup": measure_setup}
