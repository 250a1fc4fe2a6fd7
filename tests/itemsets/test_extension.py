"""pandas' own tests of extension arrays."""

import operator

import numpy as np
import pandas as pd
import pytest
from pandas.tests.extension import base
from pandas.tests.extension.conftest import *  # noqa: F403

from bitmine.itemsets import ItemsetArray, ItemsetDtype, as_itemset_array

LOW, MIDDLE, HIGH = {"z"}, {"a", "b"}, {"a", "c"}

# These fail before they reach the array, as they do for a column of plain frozensets.
SET_AS_SCALAR = {
    "test_fillna_copy_frame",
    "test_fillna_copy_series",
    "test_fillna_frame",
    "test_fillna_limit_frame",
    "test_fillna_limit_series",
    "test_fillna_series",
    "test_from_dtype",
    "test_loc_setitem_with_expansion_preserves_ea_index_dtype",
    "test_series_constructor_scalar_with_index",
    "test_setitem_iloc_scalar_mixed",
    "test_setitem_iloc_scalar_multiple_homogoneous",
    "test_setitem_loc_iloc_slice",
    "test_setitem_loc_scalar_mixed",
    "test_setitem_loc_scalar_multiple_homogoneous",
    "test_setitem_mask_broadcast",
}
SET_AS_SCALAR_IN_SERIES = {
    "test_setitem_integer_array",
    "test_setitem_mask",
    "test_setitem_mask_boolean_array_with_na",
    "test_setitem_slice",
}


@pytest.fixture
def dtype():
    return ItemsetDtype()


@pytest.fixture
def data():
    return as_itemset_array([{f"item {i}", f"item {i % 3}", "tea"} for i in range(10)])


@pytest.fixture
def data_missing():
    return as_itemset_array([None, MIDDLE])


@pytest.fixture
def data_for_sorting():
    return as_itemset_array([MIDDLE, HIGH, LOW])


@pytest.fixture
def data_missing_for_sorting():
    return as_itemset_array([MIDDLE, None, LOW])


@pytest.fixture
def data_for_grouping():
    return as_itemset_array([MIDDLE, MIDDLE, None, None, LOW, LOW, MIDDLE, HIGH])


@pytest.fixture
def na_cmp():
    return lambda left, right: np.isnan(left) and np.isnan(right)


def define_fixture(name, *values):
    return pytest.fixture(name=name, params=values)(lambda request: request.param)


_comparison_op = define_fixture(
    "comparison_op", *(getattr(operator, n) for n in ("eq", "ne", "le", "gt"))
)
_sort_by_key = define_fixture("sort_by_key", None, lambda column: column)
_no_infer_string = define_fixture("using_infer_string", True)


@pytest.fixture(autouse=True)
def _expect_pandas_to_take_a_set_for_several_values(request):
    name = request.node.originalname
    is_on_series = "[True" in request.node.name
    if name in SET_AS_SCALAR or (is_on_series and name in SET_AS_SCALAR_IN_SERIES):
        request.applymarker(pytest.mark.xfail(reason="pandas never takes a set for a scalar"))


@pytest.fixture(autouse=True)
def _compare_nested_arrays_as_text(monkeypatch):
    """pandas' assertion would subscript each set of an index or a nested array."""
    compare = pd._libs.testing.assert_almost_equal

    def make_comparable(values):
        if isinstance(values, ItemsetArray):
            return np.asarray(values.astype(str), dtype=object)
        is_nested = isinstance(values, np.ndarray) and values.dtype == object and values.ndim == 1
        return (
            list(map(make_comparable, values))
            if is_nested and any(isinstance(v, ItemsetArray) for v in values)
            else values
        )

    monkeypatch.setattr(
        pd._libs.testing,
        "assert_almost_equal",
        lambda *values, **options: compare(*map(make_comparable, values), **options),
    )


class TestItemsetArray(
    base.BaseCastingTests,
    base.BaseComparisonOpsTests,
    base.BaseConstructorsTests,
    base.BaseDtypeTests,
    base.BaseGetitemTests,
    base.BaseGroupbyTests,
    base.BaseIndexTests,
    base.BaseInterfaceTests,
    base.BaseMethodsTests,
    base.BaseMissingTests,
    base.BasePrintingTests,
    base.BaseReshapingTests,
    base.BaseSetitemTests,
):
    pass
