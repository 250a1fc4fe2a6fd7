import pandas as pd
import pytest

from bitmine.cli import main

LINES = pd.DataFrame(
    {
        "order": [1, 1, 2, 3, 4],
        "products": ["tea|jam", "egg", "tea", "ham", "rye"],
        "units": [1, -1, 1, 1, 1],
        "Country": ["FR", "FR", "DE", "UK", None],
        "day": pd.to_datetime(["2011-01-05"] * 2 + ["2011-07-01", "2011-12-31", "2012-01-01"]),
        "size": [9, 9, 10, 100, None],
    }
)


@pytest.fixture(params=["csv", "parquet"])
def run_command(request, tmp_path):
    path = tmp_path / f"lines.{request.param}"
    getattr(LINES, f"to_{request.param}")(path, index=False)
    options = "--transaction order --item products --item-sep | --quantity units --format fimi"
    arguments = ["frequent", str(path), *options.split(), "--min-count=1", "--max-len=1"]
    return lambda conditions: main([*arguments, "--where", *conditions.split()])


@pytest.mark.parametrize(
    ("conditions", "expected"),
    [
        ("country=FR", "jam tea"),
        ("Country=DE Country=UK", "ham tea"),
        ("Country!=FR size<=10", "tea"),
        ("day>=2011-07 day<2012-01-01", "ham tea"),
    ],
)
def test_where_selects_transactions(run_command, capsys, conditions, expected):
    assert run_command(conditions) == 0
    lines = capsys.readouterr().out.splitlines()
    assert sorted(line.split()[0] for line in lines) == expected.split()


@pytest.mark.parametrize(
    ("conditions", "message"),
    [("Country=fr", "It has FR, DE, UK"), ("Country>DE", "ISO dates"), ("size>big", "compare")],
)
def test_invalid_conditions(run_command, capsys, conditions, message):
    assert run_command(conditions) != 0
    assert message in capsys.readouterr().err
