"""The Jupyter widget."""

from typing import Any

import pandas as pd

from bitmine.explorer.examples import create_example_finder
from bitmine.explorer.pattern_table import PatternTable

try:
    import anywidget
    import traitlets
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "explore_patterns requires anywidget: pip install anywidget, or bitmine's explore extra."
    ) from error


class PatternExplorer(anywidget.AnyWidget):
    """The browser sets `query` and `selected_row`, and Python updates `view` and `details`."""

    schema = traitlets.Dict().tag(sync=True)
    query = traitlets.Dict().tag(sync=True)
    view = traitlets.Dict().tag(sync=True)
    selected_row = traitlets.Int(None, allow_none=True).tag(sync=True)
    details = traitlets.Dict().tag(sync=True)

    def __init__(self, table: PatternTable, data: Any, target: Any, assets: dict[str, str]) -> None:
        self._table = table
        self._find_examples = (
            None
            if data is None
            else create_example_finder(table.frame, data, target, table.is_sequential)
        )
        self._esm, self._css = assets["_esm"], assets["_css"]
        query = table.initial_query
        super().__init__(schema=table.schema, query=query, view=table.compute_view(query))
        self.observe(self._update_view, "query")
        self.observe(self._update_details, "selected_row")

    @property
    def selection(self) -> pd.DataFrame:
        """The rows of the result that pass the current filters, in the current order."""
        rows = self._table.filter_rows(self.query)
        return self._table.frame.iloc[self._table.sort_rows(rows, self.query, len(rows))]

    def _update_view(self, _change: object) -> None:
        self.view = self._table.compute_view(self.query)

    def _update_details(self, _change: object) -> None:
        if (row := self.selected_row) is None:
            self.details = {}
        else:
            examples = self._find_examples(row) if self._find_examples else []
            self.details = self._table.compute_details(row) | {"examples": examples}

    def __repr__(self) -> str:
        return f"<PatternExplorer of {self._table.schema['title']}>"
