import pytest

from tests.cluster.helpers import start_local_cluster


@pytest.fixture(scope="package")
def client():
    with start_local_cluster() as client:
        yield client
