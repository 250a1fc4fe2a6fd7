"""The public entry points, and the assembly of the report's HTML."""

from __future__ import annotations

import base64
import hashlib
import html
import json
import os
import re
from importlib import resources
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bitmine.errors import ResultTooLarge
from bitmine.explorer.pattern_table import PatternTable
from bitmine.io.results.files import get_suffix, open_atomically
from bitmine.transactions.frames import as_frame

if TYPE_CHECKING:
    from bitmine.explorer.widget import PatternExplorer

MAX_REPORT_ROWS = 100_000
_INTERFACE_MODULES = ("dom.js", "charts.js", "details.js", "explorer.js")  # In import order.
_REPORT_TEMPLATE = """<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-{script_hash}'">
<title>{title}</title>
<style>{style}</style>
</head>
<body class="bitmine-report">
<h1>{title}</h1>
<main><noscript>This report requires JavaScript.</noscript></main>
<script type="application/json" id="result">{data}</script>
<script type="module">{script}</script>
</body>
</html>
"""


def explore_patterns(result: Any, data: Any = None, *, target: Any = None) -> PatternExplorer:
    """Return a Jupyter widget to search, filter, sort and inspect a result.

    Queries are evaluated in Python over all rows. Requires the `explore` extra.

    Parameters
    ----------
    result : DataFrame
        Itemsets, rules, subgroups, a group comparison or sequential patterns. Further numeric and
        categorical columns are shown too.
    data : optional
        The input of the miner, or other rows in its format. The widget then lists the selected
        pattern's matching rows and counterexamples.
    target : optional
        The `target` of `find_subgroups` or the `by` of `compare_groups`, for the rows of `data`.
        Their counterexamples require it.

    Returns
    -------
    anywidget.AnyWidget
        Its attribute `selection` is the filtered and sorted DataFrame.

    Examples
    --------
    >>> import bitmine as bm
    >>> baskets = [["tea", "jam"], ["tea", "jam"], ["tea"], ["egg"]]
    >>> explorer = explore_patterns(bm.association_rules(baskets, min_count=2), baskets)
    >>> len(explorer.selection)
    2
    """
    from bitmine.explorer.widget import PatternExplorer

    if data is None and target is not None:
        raise ValueError("target requires data.")
    assets = {"_esm": bundle_modules(), "_css": read_asset("explorer.css")}
    return PatternExplorer(PatternTable(as_frame(result)), data, target, assets)


def save_report(result: Any, path: str | os.PathLike[str], *, title: str | None = None) -> None:
    """Write the explorer as one HTML file that requires neither Python nor a network.

    The file contains the cells of `result`, and no transactions, index or other labels.

    Parameters
    ----------
    result : DataFrame
        As for `explore_patterns`, with at most 100,000 rows.
    path : str or path-like
        The output file, with the extension .html or .htm. It is replaced atomically.
    title : str, optional
        The page's heading. By default, the file name without its extension.

    Raises
    ------
    ResultTooLarge
        If `result` has more than 100,000 rows.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> import bitmine as bm
    >>> rules = bm.association_rules([["tea", "jam"], ["tea", "jam"], ["egg"]], min_count=2)
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     save_report(rules, path := pathlib.Path(directory, "rules.html"))
    ...     "<h1>rules</h1>" in path.read_text("utf-8")
    True
    """
    frame, path = as_frame(result), Path(path).expanduser()
    get_suffix(path, [".html", ".htm"])
    if len(frame) > MAX_REPORT_ROWS:
        raise ResultTooLarge(
            f"A report has at most {MAX_REPORT_ROWS:,} rows, and this result has {len(frame):,}. "
            f"Mine with top_k={MAX_REPORT_ROWS} or less, or filter the result."
        )
    data = json.dumps(PatternTable(frame).export_data(), allow_nan=False, separators=(",", ":"))
    script = bundle_modules("report.js")
    page = _REPORT_TEMPLATE.format(
        title=html.escape(path.stem if title is None else title),
        style=read_asset("explorer.css"),
        data=data.replace("<", r"\u003c"),  # A label could otherwise end the script element.
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    with open_atomically(path) as file:
        file.write(page.encode())


def read_asset(name: str) -> str:
    return (resources.files("bitmine.explorer") / "static" / name).read_text("utf-8")


def bundle_modules(*extra_modules: str) -> str:
    """Concatenate the ES modules without their imports. Their top-level names must be distinct."""
    source = "\n".join(map(read_asset, (*_INTERFACE_MODULES, *extra_modules)))
    return re.sub(r"^import [^;]*;$", "", source, flags=re.MULTILINE)
