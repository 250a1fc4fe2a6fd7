"""The public miners. Each declares all its parameters, so that editors show them."""

from typing import Any, Literal, get_args

import pandas as pd

from bitmine.algorithms.collectors import HistogramCollector
from bitmine.algorithms.problem import Family
from bitmine.errors import ResultTooLarge
from bitmine.executors import create_executor
from bitmine.itemsets.frame import build_frame, build_itemset_frame
from bitmine.mining.collection import collect_itemsets, find_all_itemsets, find_top_itemsets
from bitmine.mining.query import ItemsetQuery, UnknownItemPolicy, parse_query
from bitmine.mining.suggestions import add_suggestions, explain_empty_result
from bitmine.mining.values import mine_by_value, validate_ranking
from bitmine.planning import Algorithm, AlgorithmChoice, parse_algorithm
from bitmine.runtime import DEFAULT_MAX_RESULTS, ExecutionContext
from bitmine.runtime.arguments import validate_choice
from bitmine.runtime.progress import is_interactive
from bitmine.transactions.database import TransactionDatabase


def closed_itemsets(
    data: Any,
    min_support: float | None = None,
    *,
    algorithm: str | Algorithm = "auto",
    min_count: int | None = None,
    top_k: int | None = None,
    by: Literal["count", "value"] = "count",
    min_len: int = 1,
    max_len: int | None = None,
    include: Any = (),
    exclude: Any = (),
    unknown: UnknownItemPolicy = "error",
    sort: bool = True,
    max_results: int | None = DEFAULT_MAX_RESULTS,
    max_memory: int | None = None,
    n_jobs: int = -1,
    progress: bool | None = None,
    client: Any = None,
) -> pd.DataFrame:
    """Find the frequent itemsets that have no proper superset with the same support.

    They are far fewer than the frequent itemsets, and determine the support of all of them.

    Parameters
    ----------
    data : Transactions, one-hot table or iterable of baskets
        The transactions, in memory or as a Dask frame.
    min_support : float, optional
        The minimum fraction of the transactions, in (0, 1].
    algorithm : {"auto", "charm", "a-close", "hash-close"} or settings, default "auto"
        "auto" runs the one with the lowest estimated cost. Settings are instances of the classes
        in `bitmine.algorithms`. The result is the same for all.
    min_count : int, optional
        The minimum number of transactions. Of two thresholds, the stricter applies.
    top_k : int, optional
        Return only the first `top_k` itemsets of the result order. It needs no threshold.
    by : {"count", "value"}, default "count"
        "value" adds the column `value`, as `Transactions.sum_values` gives it, and sorts by it
        first, whatever `sort` is. It needs `min_count`, `min_support` or `max_len`.
    min_len, max_len : int, optional
        Return only itemsets with a number of items in this range.
    include : item or iterable of items, optional
        Return only itemsets that contain all of these items.
    exclude : item or iterable of items, optional
        Items to remove from the data. The name of a categorical column stands for all its items.
    unknown : {"error", "absent"}, default "error"
        Whether a name in `include` or `exclude` that the data lacks is an error, or an item that
        occurs in no transaction.
    sort : bool, default True
        Sort by descending count, then by length, then by the items' positions.
    max_results, max_memory : int, optional
        Raise `ResultTooLarge` beyond this many itemsets or bytes. The default memory budget is
        half of what the process may still use.
    n_jobs : int, default -1
        The maximum number of threads; -1 for all cores.
    progress : bool, optional
        Whether to show a progress bar. By default, on long runs in a terminal or notebook.
    client : dask.distributed.Client, optional
        The cluster that runs the search.

    Returns
    -------
    pandas.DataFrame
        The columns `itemsets`, `support`, `count` and `length`.

    Examples
    --------
    >>> closed_itemsets([["tea", "jam"], ["tea", "jam"], ["tea"], ["egg"]], min_support=0.5)
         itemsets  support  count  length
    0       {tea}     0.75      3       1
    1  {jam, tea}     0.50      2       2
    """
    return _mine_itemsets("closed", **locals())


def frequent_itemsets(
    data: Any,
    min_support: float | None = None,
    *,
    algorithm: str | Algorithm = "auto",
    min_count: int | None = None,
    top_k: int | None = None,
    by: Literal["count", "value"] = "count",
    min_len: int = 1,
    max_len: int | None = None,
    include: Any = (),
    exclude: Any = (),
    unknown: UnknownItemPolicy = "error",
    sort: bool = True,
    max_results: int | None = DEFAULT_MAX_RESULTS,
    max_memory: int | None = None,
    n_jobs: int = -1,
    progress: bool | None = None,
    client: Any = None,
) -> pd.DataFrame:
    """Find every itemset whose support reaches the threshold.

    Parameters
    ----------
    data, min_support, min_count, top_k, by, min_len, max_len, include, exclude, unknown
        The input and the constraints, as in `closed_itemsets`.
    algorithm, sort, max_results, max_memory, n_jobs, progress, client
        The execution settings, as in `closed_itemsets`.

    Returns
    -------
    pandas.DataFrame
        The columns `itemsets`, `support`, `count` and `length`.

    Examples
    --------
    >>> frequent_itemsets([["tea", "jam"], ["tea", "jam"], ["tea"], ["egg"]], min_support=0.5)
         itemsets  support  count  length
    0       {tea}     0.75      3       1
    1       {jam}     0.50      2       1
    2  {jam, tea}     0.50      2       2
    """
    return _mine_itemsets("frequent", **locals())


def maximal_itemsets(
    data: Any,
    min_support: float | None = None,
    *,
    algorithm: str | Algorithm = "auto",
    min_count: int | None = None,
    top_k: int | None = None,
    min_len: int = 1,
    max_len: int | None = None,
    include: Any = (),
    exclude: Any = (),
    unknown: UnknownItemPolicy = "error",
    sort: bool = True,
    max_results: int | None = DEFAULT_MAX_RESULTS,
    max_memory: int | None = None,
    n_jobs: int = -1,
    progress: bool | None = None,
    client: Any = None,
) -> pd.DataFrame:
    """Find the frequent itemsets that have no frequent proper superset.

    Maximality depends on the threshold, so `top_k` requires one too. The algorithm is CHARM.

    Parameters
    ----------
    data, min_support, min_count, top_k, min_len, max_len, include, exclude, unknown
        The input and the constraints, as in `closed_itemsets`.
    algorithm, sort, max_results, max_memory, n_jobs, progress, client
        The execution settings, as in `closed_itemsets`.

    Returns
    -------
    pandas.DataFrame
        The columns `itemsets`, `support`, `count` and `length`.

    Examples
    --------
    >>> maximal_itemsets([["tea", "jam"], ["tea", "jam"], ["tea"], ["egg"]], min_support=0.5)
         itemsets  support  count  length
    0  {jam, tea}      0.5      2       2
    """
    return _mine_itemsets("maximal", **locals())


def generators(
    data: Any,
    min_support: float | None = None,
    *,
    algorithm: str | Algorithm = "auto",
    min_count: int | None = None,
    top_k: int | None = None,
    min_len: int = 1,
    max_len: int | None = None,
    include: Any = (),
    exclude: Any = (),
    unknown: UnknownItemPolicy = "error",
    sort: bool = True,
    max_results: int | None = DEFAULT_MAX_RESULTS,
    max_memory: int | None = None,
    n_jobs: int = -1,
    progress: bool | None = None,
    client: Any = None,
) -> pd.DataFrame:
    """Find the minimal generators: frequent itemsets whose proper subsets all have more support.

    The algorithm is A-Close or Hash-Close.

    Parameters
    ----------
    data, min_support, min_count, top_k, min_len, max_len, include, exclude, unknown
        The input and the constraints, as in `closed_itemsets`.
    algorithm, sort, max_results, max_memory, n_jobs, progress, client
        The execution settings, as in `closed_itemsets`.

    Returns
    -------
    pandas.DataFrame
        The columns `itemsets`, `support`, `count`, `length` and `closure`.

    Examples
    --------
    >>> generators([["tea", "jam"], ["tea", "jam"], ["tea"], ["egg"]], min_support=0.5)
      itemsets  support  count  length     closure
    0    {tea}     0.75      3       1       {tea}
    1    {jam}     0.50      2       1  {jam, tea}
    """
    return _mine_itemsets("generators", **locals())


def count_itemsets(
    data: Any,
    min_support: float | None = None,
    *,
    kind: Family = "closed",
    algorithm: str | Algorithm = "auto",
    min_count: int | None = None,
    min_len: int = 1,
    max_len: int | None = None,
    include: Any = (),
    exclude: Any = (),
    unknown: UnknownItemPolicy = "error",
    max_memory: int | None = None,
    n_jobs: int = -1,
    progress: bool | None = None,
    client: Any = None,
) -> pd.DataFrame:
    """Count the itemsets of each length and support count, without storing them.

    Parameters
    ----------
    data, min_support, min_count, min_len, max_len, include, exclude, unknown
        The input and the constraints, as in `closed_itemsets`.
    kind : {"closed", "frequent", "maximal", "generators"}, default "closed"
        The family of itemsets to count.
    algorithm, max_memory, n_jobs, progress, client
        The execution settings, as in `closed_itemsets`.

    Returns
    -------
    pandas.DataFrame
        The columns `length`, `count` and `n_itemsets`. The last has Python integers if int64
        would overflow.

    Examples
    --------
    >>> int(count_itemsets([range(40)], min_count=1, kind="frequent")["n_itemsets"].sum())
    1099511627775
    """
    validate_choice("kind", kind, get_args(Family))
    if min_support is None and min_count is None:
        raise ValueError("min_support or min_count is required. Example: min_support=0.01.")
    choice = parse_algorithm(algorithm, kind)
    context = ExecutionContext(max_memory=max_memory, n_jobs=n_jobs, progress=progress)
    with create_executor(data, client, max_memory, progress) as executor, context:
        transactions = executor.read_transactions(data)
        query = parse_query(
            kind,
            transactions,
            min_support,
            min_count=min_count,
            min_len=min_len,
            max_len=max_len,
            include=include,
            exclude=exclude,
            unknown=unknown,
        )
        database = executor.distribute_database(transactions.database)
        histogram = HistogramCollector(
            query.min_count, query.min_len, query.max_len or database.item_count, context
        )
        statistics = collect_itemsets(query, database, choice, histogram, context, closures=False)
        columns = histogram.build_result()
    frame = build_frame(dict(zip(("length", "count", "n_itemsets"), columns, strict=True)))
    frame.attrs["bitmine"] = query.to_metadata(database.total_weight) | {"stats": statistics}
    return frame


def _mine_itemsets(
    family: Family,
    data: Any,
    algorithm: object,
    sort: bool,
    max_results: int | None,
    max_memory: int | None,
    n_jobs: int,
    progress: bool | None,
    client: Any,
    by: object = "count",
    **constraints: Any,
) -> pd.DataFrame:
    validate_ranking(by, constraints)
    choice = parse_algorithm(algorithm, family)
    limits: dict[str, Any] = {"max_results": max_results, "max_memory": max_memory}
    context = ExecutionContext(**limits, n_jobs=n_jobs, progress=progress)
    with create_executor(data, client, max_memory, progress) as executor:
        transactions = executor.read_transactions(data)
        query = parse_query(family, transactions, **constraints)
        database = executor.distribute_database(transactions.database)
        try:
            with context:
                if by == "value":
                    frame = mine_by_value(query, transactions, database, choice, context)
                else:
                    frame = _mine_frame(query, database, transactions.items, choice, sort, context)
        except ResultTooLarge as error:
            # Leaving this block frees the traceback, and with it the buffers of the search.
            message = str(error)
        else:
            if not len(frame) and progress is not False and is_interactive():
                explain_empty_result(query, database, context)
            return frame
        # The failed search never released its reservations, so the suggestions get a new context.
        context = ExecutionContext(**limits, n_jobs=n_jobs, progress=False)
        raise add_suggestions(message, query, database, context)


def _mine_frame(
    query: ItemsetQuery,
    database: TransactionDatabase,
    labels: pd.Index,
    algorithm: AlgorithmChoice,
    sort: bool,
    context: ExecutionContext,
) -> pd.DataFrame:
    if query.top_k is None:
        result, statistics, is_sorted = find_all_itemsets(query, database, algorithm, sort, context)
    else:
        result, statistics = find_top_itemsets(query, database, algorithm, context)
        is_sorted = True
    itemsets, counts, closures = result
    if query.family == "generators" and closures is None:  # The result is empty.
        closures = itemsets
    metadata = query.to_metadata(database.total_weight)
    return build_itemset_frame(
        itemsets,
        counts,
        labels,
        metadata | {"algorithm": str(algorithm), "stats": statistics},
        context,
        sort=sort and not is_sorted,
        complete=query.top_k is None and not query.has_constraints,
        closures=closures,
        # An item that is in every transaction is in no generator.
        is_used_item=None if query.family == "generators" else query.find_frequent_items(database),
    )
