"""Every kernel package gives the same results with bounds checks, and on a generic processor."""

import os
import sys

import pytest

from tests.processes import ROOT, run_python

# At least one comparison with brute force per kernel package. Each kernel that these reach is
# compiled again for each build, which is most of the time.
TESTS = [
    "tests/charm/test_brute_force.py::test_every_representation_equals_brute_force",
    "tests/charm/test_long_transactions.py::test_few_long_transactions_among_short_ones",
    "tests/charm/test_strategies.py",
    "tests/levelwise/test_search.py::test_equals_brute_force",
    "tests/mining/test_histogram.py",
    "tests/itemsets/test_ordering.py::test_order_is_by_count_length_and_positions",
    "tests/rules/test_kinds.py::test_known_rules",
    "tests/sequences/test_brute_force.py::test_patterns_equal_brute_force",
    "tests/subgroups/test_discovery.py::test_both_searches_equal_brute_force",
    "tests/test_lattice.py::test_expand_and_edges_by_brute_force",
]


def get_kernel_package(module_name):
    return module_name.partition(".kernels")[0]


def run_tests_and_list_packages():
    """Run `TESTS`, and print the packages whose kernels were called on the last line."""
    assert pytest.main(["-qx", "-p", "no:cacheprovider", *TESTS]) == 0
    kernels = [
        value
        for name, module in list(sys.modules.items())
        if name.startswith("bitmine.") and ".kernels" in name
        for value in vars(module).values()
        if hasattr(value, "py_func") and value.signatures
    ]
    print(*{get_kernel_package(kernel.py_func.__module__) for kernel in kernels})


@pytest.mark.parametrize("variable", ["NUMBA_BOUNDSCHECK=1", "NUMBA_CPU_NAME=generic"])
def test_another_build_equals_brute_force(variable):
    code = f"import {__name__} as builds; builds.run_tests_and_list_packages()"
    output = run_python(code, **dict([variable.split("=")])).stdout
    paths = [path.relative_to(ROOT) for path in (ROOT / "bitmine").rglob("kernels*")]
    expected = {
        str(path.parent).replace(os.sep, ".") for path in paths if "__pycache__" not in path.parts
    }
    assert expected - set(output.splitlines()[-1].split()) == set()


def test_the_bounds_checked_build_detects_an_overrun(tmp_path):
    (tmp_path / "overrun.py").write_text(
        "from bitmine.jit import kernel, load_vector, pointer, sum_lanes\n"
        "sum_vector = kernel(lambda words, index: sum_lanes(load_vector(pointer(words), index)))\n"
    )
    code = """
        import numpy, overrun, pytest
        print(overrun.sum_vector(numpy.arange(9), 1))
        pytest.raises(IndexError, overrun.sum_vector, numpy.arange(9), 2)
    """
    assert run_python(code, NUMBA_BOUNDSCHECK=1, PYTHONPATH=tmp_path).stdout == "36\n"
