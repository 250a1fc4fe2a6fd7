"""Run suites, print their tables, and put each into the page of docs/ that shows it.

A suite is a module here with `TABLES`, a dict from a table's name to a function that yields its
rows. A page shows a table between the lines `<!-- table NAME -->` and `<!-- end -->`.
"""

import argparse
import importlib
import pkgutil
import re
from collections.abc import Callable, Iterable
from pathlib import Path

from benchmarks.harness import TableRow

DOCS = Path(__file__).parent.parent / "docs"


def find_tables() -> dict[str, Callable[[], Iterable[TableRow]]]:
    tables = {}
    for module in pkgutil.iter_modules([str(Path(__file__).parent)]):
        suite = importlib.import_module(f"benchmarks.{module.name}")
        for name, rows in getattr(suite, "TABLES", {}).items():
            tables[f"{module.name}.{name}"] = rows
    return tables


def print_table(rows: Iterable[TableRow]) -> str:
    """Print each row as it is measured, and return the Markdown table."""
    lines: list[str] = []
    for row in rows:
        heading = [] if lines else [list(row), ["---"] * len(row)]
        for cells in (*heading, row.values()):
            lines.append(f"| {' | '.join(cells)} |")
            print(lines[-1], flush=True)
    return "\n".join(lines)


def write_table_to_docs(name: str, table: str) -> None:
    pattern = re.compile(rf"(<!-- table {re.escape(name)} -->\n).*?(<!-- end -->)", re.DOTALL)
    for page in DOCS.glob("*.md"):
        text, match_count = pattern.subn(
            lambda m: f"{m[1]}{table}\n{m[2]}", page.read_text("utf-8")
        )
        if match_count:
            page.write_text(text, "utf-8")


def main() -> None:
    tables = find_tables()
    valid_names = sorted({*tables, *(name.partition(".")[0] for name in tables)})
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "names", nargs="*", help=f"all by default, or some of: {', '.join(valid_names)}"
    )
    parser.add_argument("--write", action="store_true", help="update the tables in docs/")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(valid_names):
        parser.error(f"no suite or table is called {', '.join(sorted(unknown))}")
    for name, rows in tables.items():
        if not arguments.names or {name, name.partition(".")[0]} & set(arguments.names):
            print(f"\n{name}\n")
            table = print_table(rows())
            if arguments.write and table:  # A suite that cannot run here yields no rows.
                write_table_to_docs(name, table)


if __name__ == "__main__":
    main()
