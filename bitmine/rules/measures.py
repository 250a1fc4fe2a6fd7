"""Interest measures of rules, from four counts. Throughout, 0/0 is NaN and x/0 is infinite."""

import sys
from collections.abc import Callable, Iterable
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from bitmine.rules.kernels.fisher import compute_upper_tails
from bitmine.runtime import ExecutionContext
from bitmine.runtime.arguments import validate_choice
from bitmine.runtime.chunks import allocate_array, map_chunks

COUNT_COLUMNS = ("count", "antecedent_count", "consequent_count")
DEFAULT_MEASURES = ("support", "confidence", "lift", "leverage")
TEST_COLUMNS = ("p_value", "p_adjusted")
# A smaller p-value is subnormal or 0, and a correction factor could not restore it.
MIN_P_VALUE = sys.float_info.min
_MAX_EXACT_FLOAT = 2**53


class ContingencyTable:
    """The 2 x 2 table of each of many rules, as float64, which represents every count exactly."""

    def __init__(
        self,
        count: ArrayLike,
        antecedent_count: ArrayLike,
        consequent_count: ArrayLike,
        total: ArrayLike,
        context: ExecutionContext | None = None,
    ) -> None:
        self.both = np.asarray(count, np.float64)
        self.antecedent = np.asarray(antecedent_count, np.float64)
        self.consequent = np.asarray(consequent_count, np.float64)
        self.total = np.asarray(total, np.float64)
        self.context = context

    @property
    def antecedent_only(self) -> np.ndarray:
        return self.antecedent - self.both

    @property
    def consequent_only(self) -> np.ndarray:
        return self.consequent - self.both

    @property
    def no_antecedent(self) -> np.ndarray:
        return self.total - self.antecedent

    @property
    def no_consequent(self) -> np.ndarray:
        return self.total - self.consequent

    @property
    def neither(self) -> np.ndarray:
        return self.no_antecedent - self.consequent_only

    @cached_property
    def products(self) -> tuple[np.ndarray, np.ndarray]:
        """`both * total` and `antecedent * consequent`; Python integers if floats would round."""
        factors = [self.both, self.total, self.antecedent, self.consequent]
        if self.total.max(initial=0) ** 2 > _MAX_EXACT_FLOAT:
            factors = [factor.astype(np.int64).astype(object) for factor in factors]
        return factors[0] * factors[1], factors[2] * factors[3]

    @cached_property
    def determinant(self) -> np.ndarray:
        """The determinant of the table, which is the leverage times `total ** 2`."""
        return np.asarray(np.subtract(*self.products), np.float64)


def _compute_lift(table: ContingencyTable) -> np.ndarray:
    observed, expected = table.products
    lift = np.full(len(expected), np.nan)
    return np.divide(observed, expected, out=lift, where=expected != 0, casting="unsafe")


def _compute_leverage(table: ContingencyTable) -> np.ndarray:
    if table.products[0].dtype != object:
        return table.determinant / table.total**2
    return (np.subtract(*table.products) / int(table.total) ** 2).astype(np.float64)  # Rounds once.


def _compute_phi(table: ContingencyTable) -> np.ndarray:
    variances = table.antecedent * table.no_antecedent * (table.consequent * table.no_consequent)
    return table.determinant / np.sqrt(variances)


def _compute_mutual_information(table: ContingencyTable) -> np.ndarray:
    cells = (
        (table.both, table.antecedent * table.consequent),
        (table.antecedent_only, -table.antecedent * table.no_consequent),
        (table.consequent_only, -table.no_antecedent * table.consequent),
        (table.neither, table.no_antecedent * table.no_consequent),
    )
    terms = [
        np.where(cell > 0, cell * np.log1p(table.determinant / signed_margins), 0)
        for cell, signed_margins in cells
    ]
    return np.maximum((terms[0] + terms[3]) + (terms[1] + terms[2]), 0) / table.total


def compute_fisher_p(table: ContingencyTable) -> np.ndarray:
    """Return the one-sided p-value of Fisher's exact test for a positive association."""
    cells = np.column_stack(
        (table.both, table.antecedent_only, table.consequent_only, table.neither)
    )
    p_values, start = np.empty(len(cells)), 0
    while start < len(cells):
        start = compute_upper_tails(cells, p_values, start)
        if table.context is not None:
            table.context.check_cancelled()
    return p_values


MEASURES: dict[str, Callable[[ContingencyTable], np.ndarray]] = {
    "support": lambda t: t.both / t.total,
    "confidence": lambda t: t.both / t.antecedent,
    "lift": _compute_lift,
    "leverage": _compute_leverage,
    "conviction": lambda t: t.antecedent * t.no_consequent / (t.total * t.antecedent_only),
    "zhang": lambda t: (
        t.determinant / np.maximum(t.both * t.no_antecedent, t.antecedent * t.consequent_only)
    ),
    "jaccard": lambda t: t.both / (t.antecedent + t.consequent_only),
    "certainty": lambda t: t.determinant / (t.antecedent * t.no_consequent),
    "kulczynski": lambda t: (
        t.both * (t.antecedent + t.consequent) / (2 * t.antecedent * t.consequent)
    ),
    "imbalance": lambda t: abs(t.antecedent - t.consequent) / (t.antecedent + t.consequent_only),
    "cosine": lambda t: t.both / np.sqrt(t.antecedent * t.consequent),
    "all_confidence": lambda t: t.both / np.maximum(t.antecedent, t.consequent),
    "odds_ratio": lambda t: t.both * t.neither / (t.antecedent_only * t.consequent_only),
    "phi": _compute_phi,
    "chi_squared": lambda t: t.total * _compute_phi(t) ** 2,
    "mutual_information": _compute_mutual_information,
    "added_value": lambda t: t.determinant / (t.antecedent * t.total),
    "fisher_p": compute_fisher_p,
}


def compute_measure(name: str, table: ContingencyTable) -> np.ndarray:
    """Return the values of one of `MEASURES` or `COUNT_COLUMNS`."""
    if name in COUNT_COLUMNS:
        return (table.both, table.antecedent, table.consequent)[COUNT_COLUMNS.index(name)]
    with np.errstate(divide="ignore", invalid="ignore"):
        return MEASURES[name](table)


def compute_ranking_scores(name: str, values: np.ndarray) -> np.ndarray:
    """Transform the values of the column `name` so that greater is better, and NaN is worst."""
    return np.fmax(-values if name in ("fisher_p", *TEST_COLUMNS) else values, -np.inf)


def build_measure_columns(
    counts: dict[str, np.ndarray], total: int, measures: Iterable[str], context: ExecutionContext
) -> dict[str, np.ndarray]:
    """Return the default measures, the `COUNT_COLUMNS` in `counts`, and the further `measures`."""
    both, antecedent, consequent = (counts[name] for name in COUNT_COLUMNS)
    names = *DEFAULT_MEASURES, *measures
    columns = {name: allocate_array(len(both), np.float64, context) for name in names}

    def fill_chunk(rows: slice) -> None:
        table = ContingencyTable(both[rows], antecedent[rows], consequent[rows], total, context)
        for name, column in columns.items():
            column[rows] = compute_measure(name, table)

    map_chunks(fill_chunk, len(both), context)
    return {**{name: columns[name] for name in DEFAULT_MEASURES}, **counts, **columns}


def validate_measures(names: str | Iterable[str]) -> tuple[str, ...]:
    """Return the distinct names of the `measures` argument, without the `DEFAULT_MEASURES`."""
    names = [names] if isinstance(names, str) or not isinstance(names, Iterable) else names
    distinct = dict.fromkeys(validate_option_name("measures", name, MEASURES) for name in names)
    return tuple(name for name in distinct if name not in DEFAULT_MEASURES)


def validate_option_name(argument: str, name: object, choices: Iterable[str]) -> str:
    """Call `validate_choice`, but raise TypeError if `name` is not a string."""
    if not isinstance(name, str):
        raise TypeError(f"{argument} takes names such as {next(iter(choices))!r}, not {name!r}")
    return validate_choice(argument, name, choices)
