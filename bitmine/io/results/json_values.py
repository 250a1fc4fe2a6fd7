"""Python values as JSON. A value of a type that JSON lacks is `{"$type": content}`."""

import datetime
import decimal
import math
import uuid
import zoneinfo
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bitmine.itemsets.labels import sort_labels


class _TypeTag(NamedTuple):
    type: type
    encode: Callable[[Any], Any]
    decode: Callable[[Any], Any]


def _encode_datetime(value: datetime.datetime) -> list[str | None]:
    return [value.isoformat(), getattr(value.tzinfo, "key", getattr(value.tzinfo, "zone", None))]


def _convert_time_zone(value: Any, zone: str | None) -> Any:
    return value if zone is None else value.astimezone(zoneinfo.ZoneInfo(zone))


# A subclass precedes its base class.
_TAGS = {
    "$float": _TypeTag(float, repr, float),
    "$tuple": _TypeTag(tuple, list, tuple),
    "$frozenset": _TypeTag(frozenset, sort_labels, frozenset),
    "$set": _TypeTag(set, sort_labels, set),
    "$dict": _TypeTag(dict, lambda mapping: [[*pair] for pair in mapping.items()], dict),
    "$array": _TypeTag(np.ndarray, np.ndarray.tolist, np.array),
    "$bytes": _TypeTag(bytes, bytes.hex, bytes.fromhex),
    "$decimal": _TypeTag(decimal.Decimal, str, decimal.Decimal),
    "$uuid": _TypeTag(uuid.UUID, str, uuid.UUID),
    "$na": _TypeTag(type(pd.NA), lambda _: None, lambda _: pd.NA),
    "$nat": _TypeTag(type(pd.NaT), lambda _: None, lambda _: pd.NaT),
    "$timestamp": _TypeTag(
        pd.Timestamp,
        _encode_datetime,
        lambda parts: _convert_time_zone(pd.Timestamp(parts[0]), parts[1]),
    ),
    "$datetime": _TypeTag(
        datetime.datetime,
        _encode_datetime,
        lambda parts: _convert_time_zone(datetime.datetime.fromisoformat(parts[0]), parts[1]),
    ),
    "$date": _TypeTag(datetime.date, datetime.date.isoformat, datetime.date.fromisoformat),
    "$time": _TypeTag(datetime.time, datetime.time.isoformat, datetime.time.fromisoformat),
    "$duration": _TypeTag(pd.Timedelta, str, pd.Timedelta),
    "$timedelta": _TypeTag(
        datetime.timedelta,
        lambda span: [span.days, span.seconds, span.microseconds],
        lambda parts: datetime.timedelta(*parts),
    ),
    "$period": _TypeTag(
        pd.Period, lambda period: [str(period), period.freqstr], lambda parts: pd.Period(*parts)
    ),
    "$interval": _TypeTag(
        pd.Interval,
        lambda interval: [interval.left, interval.right, interval.closed],
        lambda parts: pd.Interval(*parts),
    ),
}


def encode_value(value: Any) -> Any:
    """Convert `value` to the types that `json.dumps` accepts. NumPy scalars become Python's."""
    if type(value) in (str, int, bool, type(None)):
        return value
    if isinstance(value, np.datetime64 | np.timedelta64):
        return encode_value(pd.Index([value])[0])
    if isinstance(value, np.generic) and not isinstance(value.item(), np.generic):
        return encode_value(value.item())
    if isinstance(value, float) and math.isfinite(value):
        return value
    if isinstance(value, list):
        return [encode_value(part) for part in value]
    if isinstance(value, dict) and all(type(key) is str and key[:1] != "$" for key in value):
        return {key: encode_value(part) for key, part in value.items()}
    for name, tag in _TAGS.items():
        if isinstance(value, tag.type):
            return {name: encode_value(tag.encode(value))}
    raise TypeError(
        f"{value!r:.80} is a {type(value).__name__}, which cannot be saved. "
        "Convert it to a string first; for items, `.sets.rename(str)` does that."
    )


def decode_value(value: Any) -> Any:
    if isinstance(value, list):
        return [decode_value(part) for part in value]
    if not isinstance(value, dict):
        return value
    for name, content in value.items():
        if name.startswith("$"):
            return _TAGS[name].decode(decode_value(content))
    return {key: decode_value(part) for key, part in value.items()}
