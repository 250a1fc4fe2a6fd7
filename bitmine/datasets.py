"""Small example data sets. All are generated, so nothing is downloaded."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from bitmine.runtime.arguments import validate_integer

__all__ = [
    "PLANTED",
    "charm_example",
    "hash_close_example",
    "synthetic_baskets",
    "synthetic_onehot",
    "synthetic_order_lines",
    "tic_tac_toe",
]

# The patterns planted in the synthetic baskets, each with the fraction of baskets that draw it.
PLANTED: dict[tuple[str, ...], float] = {
    ("bread", "butter", "jam"): 0.12,
    ("cereal", "milk"): 0.11,
    ("parmesan", "pasta", "tomato sauce"): 0.09,
    ("beer", "crisps"): 0.07,
    ("butter", "eggs", "flour", "sugar"): 0.05,
    ("avocados", "limes", "salsa", "tortillas"): 0.04,
    ("baby wipes", "nappies"): 0.03,
    ("gin", "limes", "tonic"): 0.02,
}
_ITEM_KEEP_PROBABILITY = 0.85

# By descending frequency. These and the planted items also occur independently.
_COMMON_PRODUCTS = (
    "milk, bread, bananas, eggs, apples, coffee, cheese, yoghurt, chicken, potatoes, onions, "
    "tomatoes, water, chocolate, tea, rice, carrots, orange juice, ham, lettuce, biscuits, wine, "
    "soap, salmon, mushrooms, ice cream, olive oil, honey, garlic, batteries"
)

_ROWS, _COLUMNS = ("top", "middle", "bottom"), ("left", "middle", "right")
_LINES = ((0, 1, 2), (3, 4, 5), (6, 7, 8), (0, 3, 6), (1, 4, 7), (2, 5, 8), (0, 4, 8), (2, 4, 6))


def charm_example() -> list[list[str]]:
    """Return the six transactions of the bookstore example in Zaki and Hsiao's CHARM paper.

    Returns
    -------
    list of lists of str
        The letters are the authors Austen, Christie, Doyle, Twain and Wodehouse.

    Examples
    --------
    >>> charm_example()[:2]
    [['A', 'C', 'T', 'W'], ['C', 'D', 'W']]
    """
    return [list(basket) for basket in ("ACTW", "CDW", "ACTW", "ACDW", "ACDTW", "CDT")]


def hash_close_example() -> list[list[str]]:
    """Return the four transactions of Table I in Shekofteh's Hash-Close paper.

    Returns
    -------
    list of lists of str

    Examples
    --------
    >>> hash_close_example()[:2]
    [['A', 'C', 'D'], ['B', 'C', 'E']]
    """
    return [list(basket) for basket in ("ACD", "BCE", "ABCE", "BE")]


def tic_tac_toe() -> pd.DataFrame:
    """Return the 958 final boards of tic-tac-toe in which x moves first, as a categorical table.

    Returns
    -------
    DataFrame
        Nine columns with "x", "o" or "blank", and `winner` with "x", "o" or "nobody".

    Examples
    --------
    >>> tic_tac_toe()["winner"].value_counts().to_dict()
    {'x': 626, 'o': 316, 'nobody': 16}
    """
    squares = [f"{row}_{column}" for row in _ROWS for column in _COLUMNS]
    return pd.DataFrame(sorted(_generate_endgames(), reverse=True), columns=[*squares, "winner"])


def _generate_endgames() -> Iterator[tuple[str, ...]]:
    boards: set[tuple[str, ...]] = {("blank",) * 9}
    for player in "xoxoxoxox":
        boards = {
            (*board[:square], player, *board[square + 1 :])
            for board in boards
            for square in range(9)
            if board[square] == "blank"
        }
        finished = {b for b in boards if any(b[i] == b[j] == b[k] == player for i, j, k in _LINES)}
        yield from ((*board, player) for board in finished)
        boards -= finished
    yield from ((*board, "nobody") for board in boards)


def synthetic_onehot(n_baskets: int = 10_000, *, seed: int = 0) -> pd.DataFrame:
    """Generate shopping baskets as a one-hot table of 48 products.

    Each basket has independent random products, and may have patterns of `PLANTED`, each item of
    which is kept with probability 0.85. No basket is empty. Equal arguments give equal baskets,
    here and in the other two layouts.

    Parameters
    ----------
    n_baskets : int
        The number of transactions.
    seed : int
        The seed of the random number generator.

    Returns
    -------
    DataFrame of bool

    Examples
    --------
    >>> synthetic_onehot(1000).shape
    (1000, 48)
    """
    n_baskets = validate_integer("n_baskets", n_baskets)
    generator = np.random.default_rng(seed)

    def draw_mask(probability: float) -> np.ndarray:
        return generator.random(n_baskets, dtype=np.float32) < probability

    products = dict.fromkeys(
        [*_COMMON_PRODUCTS.split(", "), *(item for pattern in PLANTED for item in pattern)]
    )
    columns = {product: draw_mask(1 / (rank + 4)) for rank, product in enumerate(products)}
    for pattern, probability in PLANTED.items():
        has_pattern = draw_mask(probability)
        for product in pattern:
            columns[product] |= has_pattern & draw_mask(_ITEM_KEEP_PROBABILITY)
    columns["water"] |= ~np.any(list(columns.values()), axis=0)
    return pd.DataFrame({product: columns[product] for product in sorted(columns)})


def synthetic_order_lines(n_baskets: int = 10_000, *, seed: int = 0) -> pd.DataFrame:
    """Generate the baskets of `synthetic_onehot` as a long table.

    Parameters
    ----------
    n_baskets : int
        The number of transactions.
    seed : int
        The seed of the random number generator.

    Returns
    -------
    DataFrame
        One line for each `product` of each `order`.

    Examples
    --------
    >>> lines = synthetic_order_lines(1000)
    >>> list(lines.columns), lines["order"].nunique()
    (['order', 'product'], 1000)
    """
    onehot = synthetic_onehot(n_baskets, seed=seed)
    rows, columns = onehot.to_numpy().nonzero()
    return pd.DataFrame({"order": rows + 1, "product": onehot.columns.take(columns)})


def synthetic_baskets(n_baskets: int = 10_000, *, seed: int = 0) -> list[list[str]]:
    """Generate the baskets of `synthetic_onehot` as lists of product names.

    Parameters
    ----------
    n_baskets : int
        The number of transactions.
    seed : int
        The seed of the random number generator.

    Returns
    -------
    list of lists of str

    Examples
    --------
    >>> len(synthetic_baskets(1000))
    1000
    """
    onehot = synthetic_onehot(n_baskets, seed=seed)
    table = onehot.to_numpy()
    products = onehot.columns.to_numpy(object)[table.nonzero()[1]].tolist()
    ends = table.sum(axis=1).cumsum().tolist()
    return [products[start:end] for start, end in zip([0, *ends], ends, strict=False)]
