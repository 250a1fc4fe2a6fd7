"""The progress bar, which is created only when it is first shown."""

import functools
import sys
import time
from collections.abc import Callable
from typing import Any

_DELAY_SECONDS = 2.0
_MAX_PREDICTION_RATIO = 8  # The cost model can be too high by far more than the rate is too low.


def is_interactive() -> bool:
    """Return whether output goes to a terminal or a notebook."""
    return _is_notebook() or (sys.stderr is not None and sys.stderr.isatty())


def _is_notebook() -> bool:
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return hasattr(shell, "kernel")


def estimate_remaining_seconds(
    expected_seconds: float, elapsed_seconds: float, fraction: float
) -> float | None:
    """Interpolate from the cost model's estimate to the observed rate as `fraction` grows.

    Return None while there is no progress and the elapsed time has exceeded `expected_seconds`.
    """
    predicted_seconds = expected_seconds - elapsed_seconds
    if fraction <= 0:
        return predicted_seconds if predicted_seconds > 0 else None
    extrapolated_seconds = elapsed_seconds * max(0.0, 1 - fraction) / fraction
    if predicted_seconds <= extrapolated_seconds:  # The first subtrees tend to be small.
        return extrapolated_seconds
    predicted_seconds = min(predicted_seconds, _MAX_PREDICTION_RATIO * extrapolated_seconds)
    weight = min(1.0, fraction)
    return extrapolated_seconds**weight * predicted_seconds ** (1 - weight)


class ProgressBar:
    """Shown at once if `show` is true, never if false, and otherwise on long interactive runs."""

    def __init__(self, show: bool | None, result_name: str) -> None:
        self._show = show
        self._result_name = result_name
        self._started = time.monotonic()
        self._bar: Any = None
        self._estimate_duration: Callable[[], float] = float

    def set_duration_estimator(self, estimate_seconds: Callable[[], float]) -> None:
        """Set the planner's estimate for the whole call. Only a visible bar computes it."""
        self._estimate_duration = functools.cache(estimate_seconds)

    def update(self, fraction: float, result_count: int) -> None:
        if self._show is None and time.monotonic() - self._started > _DELAY_SECONDS:
            self._show = is_interactive()
        if not self._show:
            return
        if self._bar is None:
            # The text bar works in notebooks too, with or without ipywidgets.
            from tqdm import tqdm

            class UnmonitoredBar(tqdm):
                monitor_interval = 0  # Its monitor thread would outlive the call.

            layout = "bitmine {percentage:3.0f}%|{bar:24}| {elapsed}{desc}{postfix}"
            # A notebook gives stderr a red background, which remains after the bar is cleared.
            stream = sys.stdout if _is_notebook() else sys.stderr
            self._bar = UnmonitoredBar(
                total=1.0, bar_format=layout, leave=False, miniters=0, file=stream
            )
            self._bar.start_t -= time.monotonic() - self._started
        elapsed_seconds = time.monotonic() - self._started
        seconds = estimate_remaining_seconds(self._estimate_duration(), elapsed_seconds, fraction)
        remaining = "" if seconds is None else f", about {self._bar.format_interval(seconds)} left"
        self._bar.set_description_str(remaining, refresh=False)
        if result_count:
            self._bar.set_postfix_str(f"{result_count:,} {self._result_name}", refresh=False)
        self._bar.update(max(0.0, min(fraction, 1.0) - self._bar.n))

    def close(self) -> None:
        self._show, self._estimate_duration = False, float  # The estimator refers to the data.
        if self._bar is not None:
            self._bar.close()
