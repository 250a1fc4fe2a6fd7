"""The public classes of the two level-wise algorithms."""

from dataclasses import dataclass
from typing import Any, get_args

from bitmine.algorithms.levelwise.backends import CountingBackend, Device, create_backend
from bitmine.algorithms.levelwise.candidates import MAX_BUCKET_COUNT, HashFilter
from bitmine.algorithms.levelwise.driver import LevelwiseSearch
from bitmine.algorithms.levelwise.ranked_database import RankedDatabase
from bitmine.algorithms.problem import Collector, Problem, Representation
from bitmine.runtime import ExecutionContext
from bitmine.runtime.arguments import validate_choice, validate_optional_integer


class _LevelwiseAlgorithm:
    device: Device

    def __post_init__(self) -> None:
        validate_choice("device", self.device, get_args(Device))

    def search(
        self,
        problem: Problem,
        collector: Collector,
        context: ExecutionContext,
        *,
        closures: bool = True,
        representation: Representation = "dense",
        batch_size: int | None = None,
    ) -> dict[str, Any]:
        """Pass the itemsets of `problem` to `collector`, and return statistics. For executors.

        With `closures=False`, generators are reported without their closures. `representation`
        selects the back end, and `batch_size` overrides its number of candidates per batch.
        """
        if problem.family == "maximal":
            raise ValueError(
                f"{type(self).__name__} finds closed sets, generators and frequent sets, "
                "not maximal sets"
            )

        def create_configured_backend(database: RankedDatabase) -> CountingBackend:
            backend = create_backend(database, self.device, representation)
            backend.batch_size = batch_size or backend.batch_size
            return backend

        # Pairs that are counted in item order need no sort but that by count.
        keeps_item_order = self._needs_no_projection(problem)
        search = LevelwiseSearch(
            problem, collector, context, create_configured_backend, closures, keeps_item_order
        )
        return search.run_levels(self._create_hash_filter(search.database))

    def _create_hash_filter(self, database: RankedDatabase) -> HashFilter | None:
        return None

    def _needs_no_projection(self, problem: Problem) -> bool:
        return False


@dataclass(frozen=True)
class AClose(_LevelwiseAlgorithm):
    """A-Close: find the minimal generators level by level, and compute their closures.

    For frequent itemsets, the same search keeps every frequent candidate, which is Apriori.

    Parameters
    ----------
    device : {"cpu", "cuda"}, default "cpu"
        Where candidates are counted. "cuda" needs the extra ``bitmine[cuda]`` and an NVIDIA GPU
        of compute capability 8.0 or later, and raises an error without them.

    Examples
    --------
    >>> import bitmine as bm
    >>> baskets = bm.datasets.hash_close_example()
    >>> bm.closed_itemsets(baskets, min_count=2, algorithm=AClose())["count"].tolist()
    [3, 3, 2, 2]
    """

    device: Device = "cpu"


@dataclass(frozen=True)
class HashClose(_LevelwiseAlgorithm):
    """Hash-Close: A-Close that generates no candidate whose hash bucket is infrequent.

    By default a level is hashed only if that is estimated to save time. With `buckets` or `large`,
    pairs are always hashed.

    Parameters
    ----------
    buckets : int, optional
        The size of the hash table, at most 2**30. By default every pair has its own bucket, and
        the table for longer itemsets is sized to the data.
    large : int, optional
        Stop hashing after a level with at most this many frequent buckets.
    device : {"cpu", "cuda"}, default "cpu"
        Where candidates are counted, as for `AClose`.

    Examples
    --------
    >>> import bitmine as bm
    >>> baskets = bm.datasets.hash_close_example()
    >>> closed = bm.closed_itemsets(baskets, min_count=2, algorithm=HashClose(buckets=7))
    >>> closed.attrs["bitmine"]["stats"]["levels"][1]["filtered"]
    2
    """

    buckets: int | None = None
    large: int | None = None
    device: Device = "cpu"

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "buckets", validate_optional_integer("buckets", self.buckets))
        object.__setattr__(self, "large", validate_optional_integer("large", self.large, minimum=0))
        if (self.buckets or 0) > MAX_BUCKET_COUNT:
            raise ValueError(f"buckets must be at most {MAX_BUCKET_COUNT:,}, not {self.buckets:,}")

    def _create_hash_filter(self, database: RankedDatabase) -> HashFilter:
        return HashFilter(database, self.buckets, self.large)

    def _needs_no_projection(self, problem: Problem) -> bool:
        ends_with_pairs = problem.max_len - len(problem.include) <= 2
        return problem.family == "frequent" and ends_with_pairs and self.buckets is None
