"""Fisher's exact test, one-sided, on 2 x 2 tables of float64 cells."""

import math

import numpy as np

from bitmine.jit import inline_function, kernel, pointer

# A tail takes about 9 standard deviations of terms. Beyond this variance the saddlepoint formula
# takes over, whose relative error falls as 1 / variance.
_MAX_SUMMED_VARIANCE = 1e8
_TERMS_PER_CALL = 2_000_000


@inline_function
def _compute_stirling_remainder(count: float) -> float:
    """Return log(count!) - (count * log(count) - count). The subtracted terms cancel elsewhere."""
    if count < 30:
        return math.lgamma(count + 1) - count * math.log(max(count, 1.0)) + count
    inverse_square = 1 / (count * count)
    series = (
        1 / 12 - inverse_square * (1 / 360 - inverse_square * (1 / 1260 - inverse_square / 1680))
    ) / count
    return 0.5 * math.log(2 * math.pi * count) + series


@inline_function
def _compute_divergence(cell: float, expected: float) -> float:
    if cell == 0:
        return expected
    return cell * math.log1p((cell - expected) / expected) - (cell - expected)


@inline_function
def _compute_deviance(a: float, b: float, c: float, d: float) -> float:
    """Return half the G statistic."""
    top, bottom = (a + b) / (a + b + c + d), (c + d) / (a + b + c + d)
    top_deviance = _compute_divergence(a, top * (a + c)) + _compute_divergence(b, top * (b + d))
    return (
        top_deviance
        + _compute_divergence(c, bottom * (a + c))
        + _compute_divergence(d, bottom * (b + d))
    )


@inline_function
def _approximate_tail(a: float, b: float, c: float, d: float) -> float:
    """Return Skovgaard's saddlepoint approximation, with the second continuity correction."""
    a, b, c, d = a - 0.5, b + 0.5, c + 0.5, d - 0.5
    log_odds = math.log(a * d / (b * c))
    root = math.copysign(math.sqrt(2 * max(_compute_deviance(a, b, c, d), 0.0)), log_odds)
    if abs(root) > 0.03:  # Nearer to 0, rounding outweighs the correction.
        margins = (a + b) * (c + d) * (a + c) * (b + d)
        score = 2 * math.sinh(log_odds / 2) * math.sqrt(a * b * c * d * (a + b + c + d) / margins)
        variance_ratio = margins / (
            a * b * c * d * (a + b + c + d) * (1 / a + 1 / b + 1 / c + 1 / d)
        )
        root += math.log(score * math.sqrt(variance_ratio) / root) / root
    return 0.5 * math.erfc(root / math.sqrt(2.0))


@inline_function
def _sum_tail(a: float, b: float, c: float, d: float) -> tuple[float, int]:
    """Return the hypergeometric probability of at least `a`, and the number of terms summed."""
    log_probability = -_compute_deviance(a, b, c, d) - _compute_stirling_remainder(a + b + c + d)
    for cell, margin in ((a, a + b), (b, b + d), (c, a + c), (d, c + d)):
        log_probability += _compute_stirling_remainder(margin) - _compute_stirling_remainder(cell)
    term, total, term_count = 1.0, 1.0, 0
    while term > 1e-17 * total:
        term *= (b - term_count) * (c - term_count) / ((a + term_count + 1) * (d + term_count + 1))
        total += term
        term_count += 1
    return math.exp(log_probability + math.log(total)), term_count


@kernel
def compute_upper_tails(cells: np.ndarray, out: np.ndarray, start: int) -> int:
    """Write to `out` the p-value of at least `a` for each row (a, b, c, d) of `cells[start:]`.

    Return the index of the first row that this time slice did not reach.
    """
    row, step_count = start, 0
    while row < len(out) and step_count < _TERMS_PER_CALL:
        cell = pointer(cells) + 4 * row
        a, b, c, d = cell[0], cell[1], cell[2], cell[3]
        probability, term_count = 1.0, 0
        if a > 0 and d > 0:
            # Terms decrease only away from the mean, so below it the other tail is summed.
            is_below_mean = a * d < b * c
            if is_below_mean:
                a, b, c, d = b + 1, a - 1, d - 1, c + 1
            if 1 / a + 1 / b + 1 / c + 1 / d < 1 / _MAX_SUMMED_VARIANCE:
                probability = _approximate_tail(a, b, c, d)
            else:
                probability, term_count = _sum_tail(a, b, c, d)
            if is_below_mean:
                probability = 1 - probability
        pointer(out)[row] = min(probability, 1.0)
        step_count += 50 + term_count
        row += 1
    return row
