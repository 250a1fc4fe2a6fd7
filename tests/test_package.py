"""The package's public names, and what importing it does."""

import bitmine as bm
from tests.processes import run_python

PUBLIC_NAMES = """
    DaskTransactions FileFormatError IncompleteTable Itemset ItemsetArray ItemsetDtype Lattice
    ResultTooLarge Sequences SequentialPattern Transactions
    algorithms association_rules closed_itemsets compare_groups count_itemsets cover_subgroups
    datasets deduplicate_rules evaluate_recommendations evaluate_rules evaluate_subgroups
    explore_patterns find_negative_pairs find_sequential_patterns find_sequential_rules
    find_subgroups frequent_itemsets generators load maximal_itemsets plot read_sequences
    read_transactions recommend save save_report select_rules
"""


def test_public_names():
    assert sorted(bm.__all__) == PUBLIC_NAMES.split()


def test_importing_compiles_nothing_and_changes_no_setting():
    process = run_python("""
        import os, sys, threading, warnings, numba, numpy, pandas, pyarrow
        from numba.core import event

        def get_settings():
            options = pandas.describe_option(_print_desc=False)
            config = {name: value for name, value in vars(numba.config).items() if name.isupper()}
            return repr((warnings.filters, numpy.geterr(), options, config, dict(os.environ)))

        before = get_settings()
        with event.install_recorder("numba:compile") as compiled:
            import bitmine
        print(get_settings() == before, compiled.buffer, threading.active_count())
        print({"dask", "cupy", "matplotlib", "sklearn", "polars", "mlxtend"} & set(sys.modules))
    """)
    assert (process.stdout, process.stderr) == ("True [] 1\nset()\n", "")
