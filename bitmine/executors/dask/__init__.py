"""Mining on a Dask cluster. Dask is imported only when a client or a Dask frame is given."""

from bitmine.executors.dask.transactions import DaskTransactions

__all__ = ["DaskTransactions"]
