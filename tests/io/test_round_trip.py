"""Known transactions, written in any layout and variation, are read exactly or refused."""

import csv
import io
import random
from typing import NamedTuple

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from bitmine import FileFormatError, read_transactions
from tests.transactions.checks import get_baskets

VOCABULARIES = {
    "words": ["tea", "jam", "egg", "oat milk", "crème", "rye bread", "salt", "rice"],
    "delimiters": ["tea", "jam", "egg", "beans, baked", "salt; fine", '12" pizza', "rice", "ham"],
    "integers": list(range(1, 9)),
    "codes": [f"A{number}" for number in range(100, 400)],
}
LAYOUTS = ["baskets", "fimi", "prefix", "joined", "lists", "onehot", "quantities", "long"]


class FileStyle(NamedTuple):
    layout: str
    vocabulary: str
    row_count: int
    key_format: str | None
    delimiter: str
    quoting: int
    padding: str | None
    has_header: bool
    title: str
    footer: str
    seed: int


STYLES = st.builds(
    FileStyle,
    st.sampled_from(LAYOUTS),
    st.sampled_from(list(VOCABULARIES)),
    st.sampled_from([3, 4, 6, 12, 25, 100, 3000]),
    st.sampled_from([None, "{}", "T{}", "5363{:04}"]),
    st.sampled_from(",;\t|"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from([None, "", "NA"]),
    st.booleans(),
    st.sampled_from(["", "Sales report\n\n", "Exported from the till on Monday\n"]),
    st.sampled_from(["", "\nThank you\n", "17 rows exported\n"]),
    st.integers(0, 999),
)


def generate_baskets(style):
    """Return baskets of unequal sizes. The first shares an item, or it would equal a header."""
    generator = random.Random(style.seed)
    is_fimi = style.layout == "fimi"
    items = VOCABULARIES["integers" if is_fimi else style.vocabulary]
    if style.layout in ("prefix", "joined") and style.vocabulary == "delimiters":
        items = VOCABULARIES["words"]  # These layouts cannot quote an item.
    items = items[:20] if style.layout in ("onehot", "quantities") else items
    first, second, third = generator.sample(items, 3)
    others = [generator.sample(items, generator.randint(1, 5)) for _ in range(style.row_count - 3)]
    return [[first, second], [first], [second, third, first], *others]


def format_file(style, baskets):
    """Return the text, and the arguments that name the columns of a long table."""
    layout, delimiter = style.layout, style.delimiter
    keys = [(style.key_format or "{}").format(row + 1) for row in range(len(baskets))]
    has_key = style.key_format is not None
    header, options = None, {}
    if layout == "prefix":
        rows = [f"{key}: {', '.join(map(str, b))}" for key, b in zip(keys, baskets, strict=True)]
        return style.title + "\n".join(rows) + "\n" + style.footer, options
    if layout == "long":
        header, options = ["order", "product"], {"transaction": "order", "item": "product"}
        rows = [[key, item] for key, basket in zip(keys, baskets, strict=True) for item in basket]
        has_key = False
    elif layout in ("onehot", "quantities"):
        header = sorted({item for basket in baskets for item in basket}, key=str)
        absent = 0 if style.padding is None else style.padding
        rows = [
            [(1 + (layout == "quantities") * (n % 3)) if i in basket else absent for i in header]
            for n, basket in enumerate(baskets)
        ]
    elif layout in ("joined", "lists"):
        header = ["products"] if style.has_header else None
        rows = [[repr(b) if layout == "lists" else ",".join(map(str, b))] for b in baskets]
    elif layout == "fimi":
        rows = [[key] * has_key + basket for key, basket in zip(keys, baskets, strict=True)]
        lines = (" ".join(map(str, row)) + "\n" for row in rows)
        return style.title + "".join(lines) + style.footer, options
    else:
        width = max(map(len, baskets))
        header = [f"Item {n + 1}" for n in range(width)] if style.has_header else None
        rows = [
            b + [style.padding] * (width - len(b)) * (style.padding is not None) for b in baskets
        ]
    if has_key:
        header = header and ["order", *header]
        rows = [[key, *row] for key, row in zip(keys, rows, strict=True)]
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter, quoting=style.quoting, lineterminator="\n")
    writer.writerows([header, *rows] if header else rows)
    return style.title + text.getvalue() + style.footer, options


def follow_suggestions(text, options):
    """Follow each first suggestion. Return the baskets, or None after a refusal without one."""
    for _ in range(8):
        try:
            return get_baskets(read_transactions(io.StringIO(text), **options))
        except FileFormatError as error:
            reason, suggestions = error.reason, error.suggestions
        assert any(word in reason for word in ("line", "column", "Cells", "row"))
        if not suggestions:
            return None
        options = options | suggestions[0][0]
    pytest.fail(f"The suggestions do not converge: {options}")


@settings(max_examples=250, derandomize=True, deadline=None)
@given(STYLES, st.booleans())
@example(FileStyle("fimi", "integers", 3000, "{}", ",", 0, None, False, "", "", 0), False)
def test_a_file_is_read_exactly_or_refused(style, passes_columns):
    baskets = generate_baskets(style)
    text, options = format_file(style, baskets)
    actual = follow_suggestions(text, options if passes_columns else {})
    if style.layout in ("onehot", "quantities"):  # Column names stay text.
        baskets = [map(str, basket) for basket in baskets]
    assert actual is None or actual == list(map(set, baskets))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("row_count", [3, 3000])
def test_the_suggestions_for_a_report_lead_to_its_transactions(layout, row_count):
    title, footer = "Sales report\n\n", "17 rows exported\n"
    style = FileStyle(layout, "words", row_count, "{}", ";", 0, None, True, title, footer, 0)
    baskets = generate_baskets(style)
    assert follow_suggestions(format_file(style, baskets)[0], {}) == list(map(set, baskets))
