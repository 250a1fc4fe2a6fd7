"""Reading files beside pyarrow's CSV reader, and saving and loading a million itemsets."""

import gzip
import tempfile
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow.csv

import bitmine as bm
from benchmarks.harness import (
    TableRow,
    check_equal,
    format_ratio,
    format_seconds,
    get_data_directory,
    measure_time,
)

MEGABYTES = 50
# Each file is repeated to that size: its directory, its header lines, and how it is read.
SAMPLES: dict[str, tuple[str, int, dict[str, Any]]] = {
    "retail.dat.gz": ("fimi", 0, {}),
    "connect.dat.gz": ("fimi", 0, {}),
    "groceries.csv": ("real", 0, {}),
    "groceries_padded.csv": ("real", 1, {"ignore": ["Item(s)"]}),
    "basket_analysis.csv": ("real", 1, {}),
    "mushrooms.csv": ("real", 1, {"layout": "categorical"}),
    "adult.data.gz": ("real", 0, {"bins": 5}),
    "online_retail.csv.gz": ("real", 1, {"transaction": "InvoiceNo", "item": "StockCode"}),
}


def write_enlarged_file(name: str, directory: Path) -> Path:
    source, header_line_count, _ = SAMPLES[name]
    content = (get_data_directory() / source / name).read_bytes()
    lines = (gzip.decompress(content) if name.endswith(".gz") else content).strip().splitlines(True)
    body = b"".join(lines[header_line_count:]) + b"\n"
    path = directory / name.removesuffix(".gz")
    path.write_bytes(
        b"".join(lines[:header_line_count]) + body * round(MEGABYTES * 1e6 / len(body))
    )
    return path


def measure_pyarrow(path: Path) -> float | None:
    """None for rows of different lengths, which pyarrow cannot read."""
    parsing = pyarrow.csv.ParseOptions(delimiter=" " if path.suffix == ".dat" else ",")
    reading = pyarrow.csv.ReadOptions(autogenerate_column_names=path.suffix != ".csv")
    try:
        return measure_time(partial(pyarrow.csv.read_csv, path, reading, parsing), 3).seconds
    except pyarrow.ArrowInvalid:
        return None


def measure_reading() -> Iterator[TableRow]:
    for name, (_, _, options) in SAMPLES.items():
        with tempfile.TemporaryDirectory() as directory, warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Stock codes such as 85123A and 85123a look alike.
            path = write_enlarged_file(name, Path(directory))
            own_seconds = measure_time(partial(bm.read_transactions, path, **options), 3).seconds
            peer_seconds = measure_pyarrow(path)
            yield {
                "lines of": path.name,
                "bitmine, s": format_seconds(own_seconds),
                "MB/s": f"{path.stat().st_size / own_seconds / 1e6:.0f}",
                "pyarrow, s": "cannot read it"
                if peer_seconds is None
                else format_seconds(peer_seconds),
                "times pyarrow's time": ""
                if peer_seconds is None
                else format_ratio(own_seconds / peer_seconds),
            }


def measure_saving() -> Iterator[TableRow]:
    baskets = bm.datasets.synthetic_onehot(300_000)
    million = bm.frequent_itemsets(baskets, top_k=1_000_000)
    for extension, table in (
        ("parquet", million),
        ("csv", million),
        ("xlsx", million.head(50_000)),
    ):
        with tempfile.TemporaryDirectory() as directory:
            path = Path(directory, f"sets.{extension}")
            saved = measure_time(partial(bm.save, table, path), 3)
            loaded = measure_time(partial(bm.load, path), 3)
            check_equal("the loaded table is the saved one", loaded.result.equals(table), True)
            yield {
                "format": extension,
                "itemsets": f"{len(table):,}",
                "save, s": format_seconds(saved.seconds),
                "load, s": format_seconds(loaded.seconds),
                "MB": f"{path.stat().st_size / 1e6:.1f}",
            }


TABLES = {"reading": measure_reading, "saving": measure_saving}
