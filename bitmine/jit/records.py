"""Mutable records for kernels, declared as annotated classes."""

import inspect

import numpy as np

_FIELD_DTYPES = {int: np.int64, float: np.float64, bool: np.bool_}


def create_record_dtype(record_class: type) -> np.dtype:
    """Return the structured dtype with the `int`, `float` and `bool` fields of `record_class`.

    A kernel accesses the fields of an array element as attributes, so the class is the static type
    of such an element. It is never instantiated.
    """
    fields = inspect.get_annotations(record_class).items()
    return np.dtype([(name, _FIELD_DTYPES[field_type]) for name, field_type in fields], align=True)
