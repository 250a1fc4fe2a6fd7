"""Validation of integer arguments and named options."""

import difflib
import numbers
from collections.abc import Iterable


def validate_integer(name: str, value: object, minimum: int = 1) -> int:
    """Return the argument `name` as an int. An integral float such as 1e6 is accepted."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    if not float(value).is_integer() or value < minimum:
        raise ValueError(f"{name} must be an integer of at least {minimum}, not {value!r}")
    return int(value)  # type: ignore[call-overload]


def validate_optional_integer(name: str, value: object, minimum: int = 1) -> int | None:
    return None if value is None else validate_integer(name, value, minimum)


def validate_choice(name: str, value: object, choices: Iterable[str]) -> str:
    """Return the argument `name` if it is one of `choices`, or raise with the closest match."""
    choices = list(choices)
    if isinstance(value, str) and value in choices:
        return value
    allowed = " or ".join(filter(None, (", ".join(map(repr, choices[:-1])), repr(choices[-1]))))
    matches = difflib.get_close_matches(value, choices, 1) if isinstance(value, str) else []
    hint = f" Did you mean {matches[0]!r}?" if matches else ""
    raise ValueError(f"{name} must be {allowed}, not {value!r}.{hint}")
