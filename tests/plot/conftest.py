import matplotlib
import pytest
from matplotlib import pyplot

import bitmine as bm

matplotlib.use("agg")


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


@pytest.fixture(scope="session")
def transactions():
    return bm.Transactions(bm.datasets.synthetic_onehot(2000))
