import runpy
from pathlib import Path

import pytest

from bitmine import datasets

DATA = Path(__file__).parents[2] / "data"


def test_the_example_files_are_current():
    files = runpy.run_path(DATA / "make.py")["generate_example_files"]()
    assert len(files) == 4
    for name, text in files.items():
        assert (DATA / name).read_text("utf-8") == text, f"{name}: run python data/make.py"


def test_endgames_are_distinct_and_have_legal_numbers_of_moves():
    boards = datasets.tic_tac_toe()
    squares = boards.drop(columns="winner")
    excess_moves = (squares == "x").sum(axis=1) - (squares == "o").sum(axis=1)
    assert len(squares.drop_duplicates()) == 958
    assert excess_moves.tolist() == [int(winner != "o") for winner in boards["winner"]]


def test_the_three_synthetic_layouts_contain_the_same_baskets():
    baskets = datasets.synthetic_baskets(300, seed=5)
    onehot = datasets.synthetic_onehot(300, seed=5)
    lines = datasets.synthetic_order_lines(300, seed=5)
    assert baskets == [list(onehot.columns[row]) for row in onehot.to_numpy()]
    assert baskets == lines.groupby("order")["product"].agg(list).tolist()
    assert baskets != datasets.synthetic_baskets(300, seed=6)


@pytest.mark.parametrize("pattern", datasets.PLANTED)
def test_planted_patterns_are_far_more_common_than_chance(pattern):
    parts = datasets.synthetic_onehot()[list(pattern)]
    assert parts.all(axis=1).mean() > 2 * parts.mean().prod()
