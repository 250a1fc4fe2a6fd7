import os
import signal
from pathlib import Path

import pytest
from hypothesis import settings

# The first example of a test may compile a kernel, so there is no deadline.
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def restore_sigint_handler():
    """A process that a shell starts in the background would ignore the signal."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def public_data():
    """The directory of public data sets, which are not part of the project."""
    if "BITMINE_DATA" not in os.environ:
        pytest.skip("BITMINE_DATA is not set")
    return Path(os.environ["BITMINE_DATA"])
