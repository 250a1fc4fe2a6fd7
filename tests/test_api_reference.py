"""The public docstrings, and the reference that is generated from them."""

import inspect

from numpydoc.docscrape import NumpyDocString

from docs import generate_api


def test_every_public_docstring_has_its_parameters_and_an_example():
    incomplete = {}
    for name, value in generate_api.list_public_objects():
        docstring = NumpyDocString(inspect.getdoc(value) or "")
        fields = [*docstring["Parameters"], *docstring["Other Parameters"]]
        documented = {part.strip(" *") for field in fields for part in field.name.split(",")}
        missing = {parameter.name for parameter in generate_api.get_parameters(value)} - documented
        if not any(">>>" in line for line in docstring["Examples"]):
            missing.add("Examples")
        if missing:
            incomplete[name] = sorted(missing)
    assert incomplete == {}


def test_the_reference_is_up_to_date():
    assert generate_api.OUTPUT_PATH.read_text("utf-8") == generate_api.generate_reference()
