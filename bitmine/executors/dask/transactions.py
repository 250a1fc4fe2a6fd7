"""`DaskTransactions`: a Dask frame, read by the workers that store its partitions."""

import copy
import datetime
import numbers
import pickle
import sys
import uuid
import zlib
from collections.abc import Callable, Hashable
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd

from bitmine.executors.dask.database import PartitionedDatabase, aggregate_item_statistics
from bitmine.executors.dask.partitions import Partition
from bitmine.executors.dask.workers import SerializedPayload, WorkerPool
from bitmine.runtime import ExecutionContext
from bitmine.transactions import Transactions
from bitmine.transactions.database import MAX_TOTAL_WEIGHT

type PartitionReader = Callable[[Any], Transactions]


class DaskTransactions:
    """Transactions that are read once and kept on the workers, for any number of searches.

    The miners accept this wherever they accept `data`.

    Parameters
    ----------
    data : dask.dataframe.DataFrame or dask.dataframe.Series
        A one-hot frame, or a Series of lists.
    weights : str, optional
        The column with the number of times that each row occurs.
    client : dask.distributed.Client, optional
        Dask's current client by default.
    progress : bool, optional
        Whether to show a progress bar while reading.

    Attributes
    ----------
    items : pandas.Index
        The item labels.

    Examples
    --------
    >>> baskets = DaskTransactions(dd.read_parquet("baskets/")["items"])  # doctest: +SKIP
    >>> bm.closed_itemsets(baskets, min_support=0.01)  # doctest: +SKIP
    """

    def __init__(
        self,
        data: Any,
        *,
        weights: str | None = None,
        client: Any = None,
        progress: bool | None = None,
    ) -> None:
        _validate_frame(data, weights)
        if data.ndim == 1 and weights is not None:
            raise ValueError("weights names a column, and a Series of baskets has no other.")
        if data.ndim == 1 and isinstance(data.dtype, pd.StringDtype):
            raise TypeError(
                'A basket is a list of items, not text. Split it, as in series.str.split(","). If '
                "these were lists, Dask converted them to text: create the Series under "
                'dask.config.set({"dataframe.convert-string": False}).'
            )
        reader = partial(Transactions, weights=weights)
        columns = reader(data._meta).items if data.ndim == 2 else None
        self._read_frame(data, reader, columns, client, progress)

    @classmethod
    def from_long(
        cls,
        frame: Any,
        transaction: Any,
        item: Hashable,
        *,
        weights: str | None = None,
        client: Any = None,
        progress: bool | None = None,
    ) -> Self:
        """Read a Dask DataFrame with one row per item, as `Transactions.from_long` does.

        Parameters
        ----------
        frame : dask.dataframe.DataFrame
            The rows of one transaction may be in any partitions.
        transaction : label or list of labels
            The column or columns of the transaction key.
        item : label
            The column of the items.
        weights, client, progress
            As in `DaskTransactions`.

        Returns
        -------
        DaskTransactions

        Examples
        --------
        >>> DaskTransactions.from_long(lines, "order", "product")  # doctest: +SKIP
        """
        _validate_frame(frame, weights)
        reader: PartitionReader = partial(
            Transactions.from_long, transaction=transaction, item=item, weights=weights
        )
        keys = list(reader(frame._meta).index.names)
        frame = frame[[name for name in frame.columns if name in (*keys, item, weights)]]
        if (bucket_count := frame.npartitions) > 1:
            # Dask's own shuffle hashes keys by their dtype, and casts values to the frame's
            # dtypes. Partitions may differ in both, so they are shuffled as opaque bytes.
            reader = partial(_read_bucket, reader, frame._meta)
            meta = {"bucket": np.int64, "payload": "large_binary[pyarrow]"}
            frame = frame.map_partitions(_split_into_buckets, keys, bucket_count, meta=meta)
            frame = frame.set_index("bucket", divisions=list(range(bucket_count + 1)))
        transactions = cls.__new__(cls)
        transactions._read_frame(frame, reader, None, client, progress)
        return transactions

    def _read_frame(
        self,
        frame: Any,
        reader: PartitionReader,
        columns: pd.Index | None,
        client: Any,
        progress: bool | None,
    ) -> None:
        pool, read = WorkerPool(client), partial(_read_partition, reader, columns)
        # Dask fuses this with its own reading, so no raw partition is stored or transferred.
        encoded = frame.map_partitions(
            read, uuid.uuid4().hex, meta=(None, object), enforce_metadata=False
        )
        try:
            futures = list(map(pool.track_future, pool.client.compute(encoded.to_delayed())))
            with ExecutionContext(progress=progress, result_name="partitions") as context:
                statistics = aggregate_item_statistics(pool, futures, context)
            if statistics.total_weight > MAX_TOTAL_WEIGHT:
                raise ValueError(f"The sum of the weights exceeds {MAX_TOTAL_WEIGHT:,}.")
        except BaseException:
            pool.cancel_tasks()
            raise
        self.database = PartitionedDatabase(pool, futures, statistics)
        self.items: pd.Index = statistics.keys if columns is None else columns

    def _bind_to_pool(self, pool: WorkerPool) -> Self:
        """Return a copy for one public call, whose tasks `pool` tracks."""
        if pool.client is not self.database.pool.client:
            raise ValueError("These DaskTransactions were read with another client.")
        bound = copy.copy(self)
        bound.database = PartitionedDatabase(pool, self.database.futures, self.database.statistics)
        return bound

    @property
    def n_transactions(self) -> int:
        """The number of rows, or the sum of their weights."""
        return self.database.total_weight

    item_counts = Transactions.item_counts

    def __repr__(self) -> str:
        return (
            f"DaskTransactions: {self.n_transactions:,} transactions, {len(self.items):,} items, "
            f"{len(self.database.futures):,} partitions"
        )


def is_dask_frame(data: Any) -> bool:
    module = sys.modules.get("dask.dataframe")
    return module is not None and isinstance(data, module.DataFrame | module.Series)


def _validate_frame(data: Any, weights: object) -> None:
    if not is_dask_frame(data):
        raise TypeError(f"Expected a Dask DataFrame or Series, not {type(data).__name__}.")
    if not isinstance(weights, str | None):
        raise TypeError("With a Dask frame, weights must be the name of a column.")


def _read_partition(
    reader: PartitionReader, columns: pd.Index | None, partition: Any, call_id: str
) -> SerializedPayload:
    """`call_id` makes the task key unique, so that cancelling one call does not affect another."""
    transactions = reader(partition)
    if columns is not None and not transactions.items.equals(columns):
        raise ValueError("A partition's columns differ from those of its Dask DataFrame.")
    keys = transactions.items if columns is None else pd.RangeIndex(len(columns))
    return SerializedPayload(Partition(transactions.database, keys))


def _split_into_buckets(lines: pd.DataFrame, keys: list[Any], bucket_count: int) -> pd.DataFrame:
    """Return one row per non-empty hash bucket of the keys, with that bucket's pickled lines."""
    import cloudpickle

    hashes = np.zeros(len(lines), np.uint64)
    for key in keys:
        column = lines[key] if key in lines.columns else lines.index.get_level_values(key)
        codes, values = pd.factorize(column)
        # The last hash is for missing keys, which the reader rejects.
        value_hashes = np.array([*map(_hash_key, values.tolist()), 0], np.int64).view(np.uint64)
        hashes = pd.util.hash_array(hashes ^ value_hashes[codes])
    # Otherwise every bucket would carry all the categories.
    lines = lines.astype(dict.fromkeys(lines.select_dtypes("category").columns, object))
    groups = lines.groupby((hashes % bucket_count).astype(np.int64))
    buckets = pd.DataFrame(
        [(bucket, cloudpickle.dumps(group)) for bucket, group in groups],
        columns=["bucket", "payload"],
    )
    return buckets.astype({"bucket": np.int64, "payload": "large_binary[pyarrow]"})


def _hash_key(key: Any) -> int:
    """Return a hash that is the same for equal keys, in every dtype and every process."""
    if isinstance(key, numbers.Number | uuid.UUID):
        return hash(key)
    if isinstance(key, str | bytes):
        return zlib.crc32(key if isinstance(key, bytes) else key.encode(errors="surrogatepass"))
    if isinstance(key, datetime.date | np.datetime64):
        return hash(pd.Timestamp(key).timestamp())
    if isinstance(key, datetime.timedelta):
        return hash(key.total_seconds())
    return hash(tuple(map(_hash_key, key))) if isinstance(key, tuple) else 0


def _read_bucket(
    reader: PartitionReader, empty_lines: pd.DataFrame, bucket: pd.DataFrame
) -> Transactions:
    return reader(pd.concat(list(map(pickle.loads, bucket["payload"])) or [empty_lines]))
