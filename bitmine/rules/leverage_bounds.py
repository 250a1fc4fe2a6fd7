"""The driver of the search that `kernels.leverage_bounds` describes."""

import weakref

import numpy as np

from bitmine.rules.kernels.leverage_bounds import BoundSearchState, expand_antecedent
from bitmine.rules.query import RuleQuery
from bitmine.runtime import ExecutionContext
from bitmine.transactions.database import NO_WEIGHTS, TransactionDatabase


class AntecedentItemSearch:
    """Finds a superset of the antecedent items of the rules that reach `min_leverage`.

    `query` has one consequent item, and `items` are the candidates for its antecedent.
    """

    def __init__(
        self,
        database: TransactionDatabase,
        items: np.ndarray,
        query: RuleQuery,
        min_leverage: float,
        context: ExecutionContext,
    ) -> None:
        self._items, self._constraints, self._context = items, query.constraints, context
        consequent = np.flatnonzero(query.constraints.consequent_flags)
        positive_rows = database.to_bitsets(consequent)[0]
        context.reserve_memory(byte_count := (len(items) + 6) * positive_rows.nbytes)
        weakref.finalize(self, context.release_memory, byte_count)
        tidsets, total = database.to_bitsets(items), database.total_weight
        positive_total = int(database.support_counts[consequent[0]])
        negative_rows, (full_words, remainder) = ~positive_rows, divmod(database.row_count, 64)
        negative_rows[full_words : full_words + 1] &= np.uint64((1 << remainder) - 1)
        negative_rows[full_words + 1 :] = 0
        self._state = BoundSearchState(
            tidsets,
            class_rows=np.stack([positive_rows, negative_rows]),
            weights=NO_WEIGHTS if database.weights is None else database.weights,
            positive_total=positive_total,
            negative_total=total - positive_total,
            min_count=query.min_count,
            min_score=float(min_leverage) * total**2,
            min_confidence=max(
                query.min_confidence, (query.min_lift or 0) * positive_total / total
            ),
            is_productive=query.kind == "productive",
            is_used=np.zeros(len(items), bool),
            bitsets=np.empty((3, len(positive_rows)), np.uint64),
            counts=np.empty((len(items), 2), np.int64),
            is_result=np.empty(len(items), bool),
        )
        # Each node is an antecedent and its extensions, as indices into `items`.
        self._stack: list[tuple[list[int], np.ndarray]] = [([], np.arange(len(items)))]

    def expand_nodes(self, node_count: int) -> bool:
        """Expand up to `node_count` more nodes, and return whether the search is complete."""
        passes_bound = np.empty(len(self._items), bool)
        while self._stack and node_count:
            self._context.check_cancelled()
            antecedent, extensions = self._stack.pop()
            extensions, node_count = extensions.copy(), node_count - 1
            items = np.array(antecedent, np.int64)
            length = expand_antecedent(self._state, items, extensions, passes_bound)
            if len(antecedent) + 2 < self._constraints.max_len:
                self._stack += [
                    ([*antecedent, extensions[index]], extensions[:index])
                    for index in range(1, length)
                    if passes_bound[index]
                ]
        return not self._stack

    def flag_items(self) -> np.ndarray:
        """Flag, by item id, the items of the rules found, and those of the unexpanded nodes."""
        is_used = self._state.is_used.copy()
        for antecedent, extensions in self._stack:
            is_used[antecedent] = is_used[extensions] = True
        flags = np.zeros_like(self._constraints.antecedent_flags)
        flags[self._items[is_used]] = True
        return flags
