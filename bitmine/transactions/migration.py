"""Loading of `Transactions` that version 0.1.0 pickled, under that version's class names."""

import sys
from types import ModuleType
from typing import Any

from bitmine.primitives.csr import CsrArrays
from bitmine.transactions.database import HorizontalDatabase, VerticalBitmap
from bitmine.transactions.labeled import InputLayout, LabeledDatabase, normalize_items
from bitmine.transactions.transactions import Transactions

_RENAMED_FIELDS = {
    "n_rows": "row_count",
    "n_items": "item_count",
    "item_counts": "support_counts",
    "item_rows": "occurrence_counts",
}


class _ReleasedDatabase:
    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({_RENAMED_FIELDS.get(name, name): state[name] for name in state})
        self.__class__ = VerticalBitmap if "bits" in state else HorizontalDatabase  # type: ignore[assignment]


class _ReleasedTransactions:
    def __setstate__(self, state: dict[str, Any]) -> None:
        self._data = normalize_items(state["_table"])
        options, labels = self._data.layout.options, set(self._data.items)
        if columns := options.get("edges"):  # That version did not record the value types.
            booleans = [name for name in columns if {f"{name}=True", f"{name}=False"} & labels]
            options["dtypes"] = dict.fromkeys(booleans, "bool")
        self.__class__ = Transactions  # type: ignore[assignment]


def register_released_modules() -> None:
    """Add the modules that those pickles name to `sys.modules`."""
    classes_by_module: dict[str, dict[str, type]] = {
        "core": {"Transactions": _ReleasedTransactions},
        "table": {"Table": LabeledDatabase, "Layout": InputLayout},
        "stores": {"BitColumns": _ReleasedDatabase, "SparseRows": _ReleasedDatabase},
        "incidence": {"RowLists": CsrArrays},
    }
    for name, classes in classes_by_module.items():
        module = sys.modules[f"{__package__}.{name}"] = ModuleType(f"{__package__}.{name}")
        vars(module).update(classes)
