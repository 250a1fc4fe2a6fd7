"""An interactive view of any result, as a Jupyter widget or as a self-contained HTML file.

The user interface in static/ renders a *query* (filters, sort order, page) and its *view*.
`PatternTable` evaluates queries for the widget, and static/report.js does the same in the report.
"""

from bitmine.explorer.api import explore_patterns, save_report

__all__ = ["explore_patterns", "save_report"]
