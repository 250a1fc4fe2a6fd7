"""Write docs/api.md from the numpydoc docstrings: `python docs/generate_api.py`."""

import doctest
import inspect
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from numpydoc.docscrape import NumpyDocString

import bitmine
import bitmine.compat
import bitmine.sklearn
from bitmine.itemsets.accessor import SetsAccessor

OUTPUT_PATH = Path(__file__).with_name("api.md")
MODULES = (
    bitmine,
    bitmine.algorithms,
    bitmine.datasets,
    bitmine.plot,
    bitmine.sklearn,
    bitmine.compat,
)
# Their methods implement pandas' or Python's interfaces, which are documented there.
_INTERFACE_CLASSES = (Exception, bitmine.Itemset, bitmine.ItemsetArray, bitmine.ItemsetDtype)
_FIELD_SECTIONS = ("Parameters", "Attributes", "Returns", "Raises")


def list_public_objects() -> Iterator[tuple[str, Any]]:
    """Yield the qualified name and the object of every public function, class and method."""
    exported = {
        f"{module.__name__}.{name}": getattr(module, name)
        for module in MODULES
        for name in module.__all__
    }
    for name, value in (exported | {"Series.sets": SetsAccessor}).items():
        if callable(value):
            yield name, value
        if inspect.isclass(value) and not issubclass(value, _INTERFACE_CLASSES):
            for member_name in vars(value):
                member = getattr(value, member_name)
                is_public = not member_name.startswith("_") and callable(member)
                if is_public and getattr(member, "__module__", "").startswith("bitmine."):
                    yield f"{name}.{member_name}", member


def get_parameters(value: Any) -> list[inspect.Parameter]:
    if inspect.isclass(value) and (issubclass(value, Exception | tuple) or value is SetsAccessor):
        return []
    try:
        parameters = inspect.signature(value).parameters
    except ValueError:  # A subclass of a built-in type.
        return []
    return [
        parameter.replace(annotation=parameter.empty)
        for name, parameter in parameters.items()
        if name != "self"
    ]


def format_entry(name: str, value: Any) -> str:
    docstring = NumpyDocString(inspect.getdoc(value))
    signature = inspect.Signature(get_parameters(value))
    blocks = [f"## {name}", f"`{name.rpartition('.')[2]}{signature}`"]
    blocks += ["\n".join(docstring[section]) for section in ("Summary", "Extended Summary")]
    for section in _FIELD_SECTIONS:
        fields = [
            "- "
            + " ".join(
                filter(
                    None,
                    (
                        field.name and f"`{field.name}`",
                        field.type and f"({field.type})",
                        *map(str.strip, field.desc),
                    ),
                )
            )
            for field in docstring[section]
        ]
        if fields:
            blocks += [f"**{section}**", "\n".join(fields)]
    blocks.append("\n".join(docstring["Notes"]))
    if doctest.DocTestParser().get_examples(examples := "\n".join(docstring["Examples"])):
        blocks.append(f"```pycon\n{examples}\n```")
    return "\n\n".join(filter(None, blocks))


def generate_reference() -> str:
    entries = dict(list_public_objects())
    links = ", ".join(
        f"[{name.removeprefix('bitmine.')}](#{re.sub(r'[.]', '', name).lower()})"
        for name, value in entries.items()
        if name.rpartition(".")[0] not in entries
    )
    header = (
        "# API reference\n\nGenerated from the docstrings by `python docs/generate_api.py`. "
        "The examples assume that `np`, `pd` and the documented name have been imported."
    )
    return "\n\n".join([header, links, *map(format_entry, entries, entries.values())]) + "\n"


if __name__ == "__main__":
    OUTPUT_PATH.write_text(generate_reference(), "utf-8")
