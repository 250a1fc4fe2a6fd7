"""Stepwise least-squares feature selection, computed from tidset intersection sizes."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from bitmine.runtime import ExecutionContext
from bitmine.sklearn.tidsets import FeatureTidsets

_MAX_INTEGER_CLASSES = 20
_MAX_CLASSES = 100  # Each class costs the same, and rare classes contribute little error.
_QUANTIZATION_LEVELS = 2**12 - 1  # Numeric targets are summed one bit plane at a time.
_TOLERANCE = 1e-9
_MIN_RELATIVE_IMPROVEMENT = 1e-3
_MAX_SWAPS = 50
_PAIR_POOL_SIZE = 128


def _encode_targets(y: np.ndarray) -> Iterator[tuple[np.ndarray, float]]:
    """Yield (integers, scale) for each class indicator and each numeric target scaled to [0, 1]."""
    for column in y.reshape(len(y), -1).T:
        codes, classes = pd.factorize(column)
        if (codes < 0).any():
            raise ValueError("y has missing values. Drop those rows first.")
        values = pd.Series(classes).infer_objects().to_numpy()
        if values.dtype.kind in "iuf" and (
            len(values) > _MAX_INTEGER_CLASSES or (values % 1).any()
        ):
            values = values.astype(np.float64)
            levels = (values - values.min()) * (_QUANTIZATION_LEVELS / (np.ptp(values) or 1))
            yield levels.round().astype(np.int64)[codes], 1 / _QUANTIZATION_LEVELS
        else:
            frequent_classes = np.argsort(-np.bincount(codes), kind="stable")
            # With two classes, one indicator determines the other.
            for code in frequent_classes[: 1 if len(frequent_classes) == 2 else _MAX_CLASSES]:
                yield (codes == code).astype(np.int64), 1.0


def select_features(
    tidsets: FeatureTidsets, y: np.ndarray, feature_count: int, context: ExecutionContext
) -> list[int]:
    """Return up to `feature_count` candidate indices, in descending order of importance for `y`.

    Forward selection is followed by a local search that exchanges one feature, or the two least
    important, since an early selection often only approximates several later ones.
    """
    model = _StepwiseRegression(tidsets, y, min(feature_count, len(tidsets.counts)), context)
    for _ in range(feature_count + _MAX_SWAPS):
        best, gain = model.find_best_candidate()
        if len(model.selected) < feature_count and gain >= _TOLERANCE:
            model.add_feature(best)
        elif not (_swap_one_feature(model) or _swap_two_features(model)):
            break
    losses = np.round(model.compute_losses() / len(y), 9)
    return [model.selected[index] for index in np.lexsort((model.selected, -losses))]


def _swap_one_feature(model: "_StepwiseRegression") -> bool:
    """Replace the least important feature that can be improved on, or remove a redundant one."""
    losses = model.compute_losses()
    for index in losses.argsort(kind="stable"):
        best, gain = model.find_best_candidate(excluded_index=index)
        is_better = gain > max(losses[index] * (1 + _MIN_RELATIVE_IMPROVEMENT), _TOLERANCE)
        if is_better or losses[index] < _TOLERANCE:
            model.remove_feature(index)
            if is_better:
                model.add_feature(best)
            return True
    return False


def _swap_two_features(model: "_StepwiseRegression") -> bool:
    if len(model.selected) < 2:
        return False
    removed, loss = [], 0.0
    for _ in range(2):
        index = int(model.compute_losses().argmin())
        removed.append(model.selected[index])
        loss += model.compute_losses()[index]
        model.remove_feature(index)
    pair, gain = model.find_best_pair()
    is_better = gain > loss * (1 + _MIN_RELATIVE_IMPROVEMENT)
    for candidate in pair if is_better else removed:
        model.add_feature(candidate)
    return is_better


class _StepwiseRegression:
    """The regression of `y`, and of every candidate, on the selected features and an intercept.

    Adding or removing a feature is a rank-one update that needs only its dot products with the
    candidates, which are tidset intersection sizes.
    """

    def __init__(
        self, tidsets: FeatureTidsets, y: np.ndarray, feature_count: int, context: ExecutionContext
    ) -> None:
        self._tidsets, self._counts, self._row_count = tidsets, tidsets.counts, len(y)
        self._means = self._counts / len(y)
        self.selected: list[int] = []
        # The squared norm of each candidate's residual, and its dot products with the targets.
        self._norms = self._counts * (1 - self._means)
        self._products = np.array(
            [
                (tidsets.sum_values(values) - self._means * values.sum()) * unit
                for values, unit in _encode_targets(y)
            ]
        )
        # One row per selected feature: its coefficients for the candidates and for the targets, and
        # the inverse Gram matrix.
        self._slope_buffer = context.allocate((feature_count, len(self._counts)), np.float64)
        self._slopes = self._slope_buffer[:0]
        self._y_slopes = np.empty((0, len(self._products)))
        self._inverse_gram = np.empty((0, 0))

    def compute_losses(self) -> np.ndarray:
        """Return the increase in squared error from removing each selected feature."""
        return (self._y_slopes**2).sum(axis=1) / self._inverse_gram.diagonal()

    def find_best_candidate(self, excluded_index: int | None = None) -> tuple[int, float]:
        """Return the first candidate that reduces the squared error most, and the reduction."""
        norms, products = (
            (self._norms, self._products)
            if excluded_index is None
            else self._compute_residuals_without(excluded_index)
        )
        gains = self._compute_gains(norms, products)
        return _find_first_maximum(gains), gains.max()

    def find_best_pair(self) -> tuple[list[int], float]:
        """Return the best pair among the individually best candidates, and its error reduction."""
        single_gains = self._compute_gains(self._norms, self._products)
        pool = np.sort(np.argsort(-single_gains.round(6), kind="stable")[:_PAIR_POOL_SIZE])
        pool = pool[single_gains[pool] > 0]
        norms, products = self._norms[pool], self._products[:, pool]
        rows = [*pool, *self.selected]
        covariances = self._tidsets.count_pairwise_intersections(rows, pool.tolist())
        covariances = covariances - np.outer(self._counts[rows], self._means[pool])
        covariances = covariances[: len(pool)] - covariances[len(pool) :].T @ self._slopes[:, pool]
        gains = [
            single_gains[candidate]
            + self._compute_gains(norms - row**2 / norm, products - np.outer(product, row / norm))
            for candidate, row, norm, product in zip(
                pool, covariances, norms, products.T, strict=True
            )
        ]
        first, second = divmod(_find_first_maximum(np.ravel(gains)), len(pool))
        gain = gains[first][second]
        is_second_redundant = gain - single_gains[pool[first]] < _TOLERANCE
        return pool[[first] if is_second_redundant else [first, second]].tolist(), gain

    def _compute_gains(self, norms: np.ndarray, products: np.ndarray) -> np.ndarray:
        is_independent = norms > _TOLERANCE * self._row_count
        return (products**2).sum(axis=0) / np.where(is_independent, norms, np.inf)

    def add_feature(self, candidate: int) -> None:
        covariances = (
            self._tidsets.count_intersections(candidate) - self._means * self._counts[candidate]
        )
        norm, coefficients = self._norms[candidate], np.append(self._slopes[:, candidate], -1)
        slopes = (covariances - covariances[self.selected] @ self._slopes) / norm
        y_slopes = self._products[:, candidate] / norm
        self._norms -= norm * slopes**2
        self._products -= norm * np.outer(y_slopes, slopes)
        self._slopes = self._slope_buffer[: len(coefficients)]
        self._slopes[-1] = 0
        _subtract_outer(self._slopes, coefficients, slopes)
        self._y_slopes = np.pad(self._y_slopes, ((0, 1), (0, 0))) - np.outer(coefficients, y_slopes)
        self._inverse_gram = (
            np.pad(self._inverse_gram, (0, 1)) + np.outer(coefficients, coefficients) / norm
        )
        self.selected.append(candidate)

    def remove_feature(self, index: int) -> None:
        self._norms, self._products = self._compute_residuals_without(index)
        ratios = self._inverse_gram[index] / self._inverse_gram[index, index]
        for rows in (self._slopes, self._y_slopes, self._inverse_gram):
            _subtract_outer(rows, ratios, rows[index].copy())
            rows[index] = rows[-1]
        self._inverse_gram[:, index] = self._inverse_gram[:, -1]
        self.selected[index] = self.selected[-1]
        self._slopes, self._y_slopes = self._slopes[:-1], self._y_slopes[:-1]
        self._inverse_gram = self._inverse_gram[:-1, :-1]
        self.selected.pop()

    def _compute_residuals_without(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the residual norms and products without the selected feature at `index`."""
        scaled = self._slopes[index] / self._inverse_gram[index, index]
        restored = np.outer(self._y_slopes[index], scaled)
        return self._norms + self._slopes[index] * scaled, self._products + restored


def _subtract_outer(rows: np.ndarray, factors: np.ndarray, row: np.ndarray) -> None:
    """Update row by row, for cache locality. SciPy's BLAS threads would contend with NumPy's."""
    for target_row, factor in zip(rows, factors, strict=True):
        target_row -= factor * row


def _find_first_maximum(gains: np.ndarray) -> int:
    """Break near-ties by index, since an earlier itemset is more frequent or shorter."""
    return int(np.argmax(gains >= gains.max() * (1 - _TOLERANCE)))
