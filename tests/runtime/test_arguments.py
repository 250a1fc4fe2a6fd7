"""The validation of named options."""

import pytest

from bitmine.runtime.arguments import validate_choice


@pytest.mark.parametrize(
    ("value", "choices", "message"),
    [
        (None, ["cpu"], "device must be 'cpu', not None."),
        (["cpu"], ["cpu", "cuda"], "device must be 'cpu' or 'cuda', not ['cpu']."),
        (
            "cud",
            ["a", "b", "cuda"],
            "device must be 'a', 'b' or 'cuda', not 'cud'. Did you mean 'cuda'?",
        ),
    ],
)
def test_an_invalid_choice_lists_the_valid_ones(value, choices, message):
    assert validate_choice("device", choices[-1], iter(choices)) == choices[-1]
    with pytest.raises(ValueError, match="must be") as caught:
        validate_choice("device", value, choices)
    assert str(caught.value) == message
