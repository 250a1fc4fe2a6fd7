"""`save` and `load`. docs/saving.md specifies the file format.

`table_codec` converts between a frame and Arrow columns with JSON metadata. `formats` stores those
as Parquet, CSV or xlsx.
"""

from bitmine.io.results.files import load, save

__all__ = ["load", "save"]
