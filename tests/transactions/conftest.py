import pytest

from bitmine.transactions import baskets, onehot


@pytest.fixture(autouse=True)
def _small_chunks(monkeypatch):
    """Make small inputs cross chunk boundaries."""
    monkeypatch.setattr("bitmine.primitives.ranges.CHUNK_COST", 300)
    monkeypatch.setattr(baskets, "_BATCH_SIZE", 50)
    monkeypatch.setattr(onehot, "_MAX_COPIED_CELLS", 5)
    monkeypatch.setattr(onehot, "_MAX_COPIED_ROWS", 3)


@pytest.fixture
def default_chunks(_small_chunks, monkeypatch):
    monkeypatch.undo()
