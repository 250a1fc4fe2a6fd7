"""The validated arguments of `read_transactions`, and the resolution of column references."""

import codecs
import difflib
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from bitmine.errors import FileFormatError
from bitmine.itemsets.labels import normalize_name
from bitmine.transactions.long import ItemSeparator

LAYOUTS = ("fimi", "baskets", "onehot", "quantities", "long", "categorical")


@dataclass(frozen=True)
class LineNumberColumn:
    """As `attributes`, it requests each transaction's first line. It then names that attribute."""

    unit: str = "line"  # What messages call a line.


@dataclass(frozen=True)
class ReadOptions:
    layout: str | None
    transaction: list[Hashable]
    item: Hashable
    item_sep: ItemSeparator
    quantity: Hashable
    value: Hashable
    attributes: list[Hashable]
    keeps_line_numbers: bool
    header: bool | None
    ignore: list[Hashable]
    are_all_items: bool  # `ignore=False`: no cell of a basket is a key, a size or padding.
    na_values: list[str]
    bins: Any
    sep: str | None
    encoding: str
    sheet: int | str | None
    skiprows: int
    skipfooter: int | None

    def validate(self) -> Self:
        """Return these options with the layout that they imply, or raise if they conflict."""
        is_long = bool(self.get_long_columns())
        implied_layout = "long" if is_long else None if self.bins is None else "categorical"
        layout = self.layout or implied_layout
        if layout not in (None, *LAYOUTS):
            raise ValueError(f"layout must be one of {', '.join(LAYOUTS)}, not {layout!r}")
        if is_long and layout != "long":
            raise ValueError(f"item and transaction are for the layout 'long', not {layout!r}")
        if self.bins is not None and layout != "categorical":
            raise ValueError(f"bins are for the layout 'categorical', not {layout!r}")
        if self.item_sep == "" or (self.item_sep and layout not in (None, "baskets", "long")):
            raise ValueError("item_sep must be a non-empty string, for baskets or a long table")
        if self.header is not None and not isinstance(self.header, bool):
            raise TypeError("header must be True, False or None; skiprows skips lines")
        if self.sep is not None and (len(self.sep.encode()) != 1 or self.sep in '"\r\n'):
            raise ValueError(f"sep must be one ASCII character, not {self.sep!r}")
        try:
            codecs.lookup(self.encoding)
        except LookupError:
            raise ValueError(f"there is no encoding called {self.encoding!r}") from None
        return replace(self, layout=layout)

    def get_long_columns(self) -> list[Hashable]:
        """Return the references to the columns of a long table, keys first."""
        columns = *self.transaction, self.item, self.quantity, self.value, *self.attributes
        return [column for column in columns if column is not None]

    def get_column_names(self) -> list[str]:
        """Return the column references that are names and not positions."""
        binned = self.bins if isinstance(self.bins, dict) else ()
        columns = *self.get_long_columns(), *self.ignore, *binned
        return [c for c in columns if isinstance(c, str) and not c.removeprefix("-").isdecimal()]

    def resolve_long_columns(self, names: Sequence[Hashable]) -> dict[str, Any]:
        """Return the arguments of `from_long`, with the columns as `names` spells them."""
        resolved = {column: names[find_column(column, names)] for column in self.get_long_columns()}
        keys = [resolved[column] for column in self.transaction]
        if len({*keys, resolved[self.item]}) <= len(keys):
            raise FileFormatError("transaction and item must be columns with different names.")
        arguments: dict[str, Any]
        arguments = {key: resolved.get(getattr(self, key)) for key in ("item", "quantity", "value")}
        arguments |= {"transaction": keys or None, "item_sep": self.item_sep}
        return arguments | {"attributes": [*dict.fromkeys(map(resolved.get, self.attributes))]}

    def resolve_bins(self, names: Sequence[Hashable]) -> Any:
        if not isinstance(self.bins, dict):
            return self.bins
        return {names[find_column(column, names)]: edges for column, edges in self.bins.items()}


def match_name(name: Hashable, names: Sequence[Hashable]) -> int | None:
    """Return the position of the column `name`, ignoring letter case if there is no exact match."""
    if not isinstance(name, str):
        return None
    texts = [normalize_name(str(other)) for other in names]
    for fold in (str, str.casefold):
        key = fold(normalize_name(name))
        positions = [position for position, text in enumerate(texts) if fold(text) == key]
        if len(positions) > 1:
            raise FileFormatError(
                f"the columns {positions} are all called {name!r}; pass a position."
            )
        if positions:
            return positions[0]
    return None


def find_column(reference: Hashable, names: Sequence[Hashable]) -> int:
    """Return the position of a column that is given by name, or by position from 0."""
    if (position := match_name(reference, names)) is not None:
        return position
    if str(reference).isdecimal() and int(str(reference)) < len(names):
        return int(str(reference))
    texts = [str(name) for name in names]
    similar = difflib.get_close_matches(str(reference), texts) if len(texts) > 12 else texts
    raise FileFormatError(
        f"there is no column {reference!r}, but there are {similar or texts[:12]}."
    )
