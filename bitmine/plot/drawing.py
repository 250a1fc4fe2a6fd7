"""Utilities shared by the plots: figures, scales, colors and label formatting."""

from __future__ import annotations

from collections.abc import Collection, Hashable
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis
    from matplotlib.cm import ScalarMappable
    from matplotlib.colorbar import Colorbar
    from matplotlib.colors import Colormap
    from matplotlib.text import Text

BLUE, ORANGE, GREEN, GRAY, DARK_GRAY = "#2a6fb0", "#d9730d", "#1b8a6b", "#8a939b", "#1f2933"
# Required for every Text that contains a label: Matplotlib would typeset "$5 off $20" as mathtext.
PLAIN_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}
_BOX_STYLE = {"boxstyle": "round,pad=0.3", "facecolor": "#e8f0f8", "edgecolor": BLUE, "lw": 0.6}
_MIN_LOG_SCALE_RATIO = 10


def ensure_axes(ax: Axes | None, width_inches: float, height_inches: float) -> Axes:
    """Return `ax`, or the Axes of a new figure of the given size if it is None."""
    if ax is not None:
        return ax
    try:
        from matplotlib import pyplot
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            "bitmine.plot requires matplotlib: pip install matplotlib, or bitmine's plot extra."
        ) from error
    return pyplot.subplots(figsize=(width_inches, height_inches), layout="constrained")[1]


def set_title(ax: Axes, *lines: str) -> Axes:
    """Set the title to the non-empty `lines`, and return `ax`."""
    ax.set_title("\n".join(filter(None, lines)), fontsize=10, **PLAIN_TEXT)
    return ax


def draw_empty_plot(ax: Axes | None, title: str) -> Axes:
    ax = ensure_axes(ax, 5, 1)
    ax.set_axis_off()
    return set_title(ax, title)


def draw_text_box(ax: Axes, center: Any, text: str) -> Text:
    x, y = center
    return ax.text(
        x, y, text, ha="center", va="center", size=8, c=DARK_GRAY, bbox=_BOX_STYLE, **PLAIN_TEXT
    )


def draw_polylines(ax: Axes, polylines: Collection[np.ndarray], **style: Any) -> None:
    """Draw polylines, each an array of (x, y) vertices, as one artist."""
    separator = np.full((1, 2), np.nan)
    parts = [part for polyline in polylines for part in (polyline, separator)]
    ax.plot(*np.concatenate(parts or [separator]).T, **style)


def apply_layout(ax: Axes) -> None:
    """Compute the Axes' final position, which Matplotlib otherwise defers until rendering."""
    if layout_engine := ax.figure.figure.get_layout_engine():
        layout_engine.execute(ax.figure.figure)


def get_size_inches(ax: Axes) -> np.ndarray:
    return np.array(ax.bbox.size) / ax.figure.dpi


def get_numeric_columns(frame: Any, *names: str) -> list[np.ndarray]:
    """Validate that `frame` has these numeric columns, and return them as float64."""
    if not isinstance(frame, pd.DataFrame):
        raise TypeError(f"Expected a DataFrame of results, not {type(frame).__name__}.")
    numeric = [name for name, dtype in frame.dtypes.items() if pd.api.types.is_numeric_dtype(dtype)]
    for name in names:
        if name not in (numeric if len(frame) else frame.columns):
            available = ", ".join(map(str, numeric[:20])) or "none"
            raise ValueError(f"The table has no numeric column {name!r}. It has: {available}.")
    return [frame[name].to_numpy(np.float64, na_value=np.nan) for name in names]


def choose_scale(values: np.ndarray, column_name: str = "") -> str:
    has_wide_range = len(values) and 0 < _MIN_LOG_SCALE_RATIO * values.min() < values.max()
    return "log" if has_wide_range and column_name != "confidence" else "linear"


def set_decimal_ticks(axis: Axis) -> None:
    """Label a logarithmic axis in decimal notation: 0.005 instead of 5 x 10^-3."""
    from matplotlib import ticker

    if axis.get_scale() != "log":
        return
    low, high = sorted(axis.get_view_interval())
    multiples = (1, 2, 5) if high < 300 * low else (1,)
    axis.set_major_locator(ticker.LogLocator(subs=multiples, numticks=12))
    axis.set_major_formatter(lambda value, _: format_decimal(value))
    axis.set_minor_formatter(ticker.NullFormatter())


def create_colormap() -> Colormap:
    """Return reversed viridis without its yellow end, which has low contrast on white."""
    from matplotlib import colormaps, colors

    return colors.ListedColormap(colormaps["viridis"](np.linspace(0.86, 0, 256)))


def draw_colorbar(ax: Axes, mappable: ScalarMappable, label: str, **options: Any) -> Colorbar:
    colorbar = ax.figure.colorbar(mappable, ax=ax, aspect=35, pad=0.02, **options)
    colorbar.set_label(label, **PLAIN_TEXT)
    colorbar.ax.spines[:].set_visible(False)
    set_decimal_ticks(colorbar.ax.yaxis)
    return colorbar


def format_label(label: Hashable, max_length: int = 40) -> str:
    """Return one printable line. The middle is elided, since similar labels differ at the ends."""
    text = " ".join(str(label).split())
    if len(text) > max_length:
        text = f"{text[: max_length // 2]}…{text[len(text) - (max_length - 1) // 2 :]}"
    return "".join(char if char.isprintable() else "\ufffd" for char in text) or '""'


def format_items(items: Collection[Hashable], line_length: int, max_lines: int = 1) -> str:
    """Wrap `items` into at most `max_lines` lines, followed by the number of omitted items."""
    lines: list[str] = []
    for shown_count, item in enumerate(items):
        text = format_label(item, line_length)
        if lines and len(lines[-1]) + 2 + len(text) <= line_length:
            lines[-1] += f", {text}"
        elif len(lines) < max_lines:
            lines.append(text)
        else:
            separator = " " if max_lines == 1 else "\n"
            lines[-1] += f"{separator}+{len(items) - shown_count:,} more"
            break
    return ",\n".join(lines)


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_partial_count(template: str, shown_count: int, total_count: int, noun: str) -> str:
    """Return text such as "The first 20 of 1,000 rules", for the `template` "first {}"."""
    total = format_count(total_count, noun)
    if shown_count == total_count:
        return total
    return f"The {template.format(f'{shown_count:,}')} of {total}"


def format_decimal(value: float) -> str:
    if not 1e-7 < value < 1e13:
        return f"{value:g}"
    return f"{value:,.7f}".rstrip("0").rstrip(".")


def format_percent(fraction: float) -> str:
    if fraction >= 0.01:
        return "100%" if fraction == 1 else f"{min(fraction, 0.999):.1%}"
    return f"{np.format_float_positional(100 * fraction, 2, False, False, '-')}%"
