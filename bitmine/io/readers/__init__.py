"""Reading of transactions from files, in three stages.

1. Parsing: a library turns bytes into a `Grid` of text cells (text.py, and workbooks in
   formats.py) or into a typed DataFrame (the other formats in formats.py).
2. Inference: `infer_schema` chooses the layout, the header and the role of each column from the
   first and last rows (inference.py), and refuses rows and columns that are not data (checks.py).
3. Conversion: cells become labels, marks or numbers (values.py, conversion.py), and pass through
   the converters and the validation of `bitmine.transactions`, as in-memory data does.
"""

from bitmine.io.readers.options import LAYOUTS
from bitmine.io.readers.reader import read_transactions
from bitmine.io.readers.sequences import read_sequences

__all__ = ["LAYOUTS", "read_sequences", "read_transactions"]
