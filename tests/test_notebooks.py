import re
from pathlib import Path

import nbclient
import nbformat
import pytest

from notebooks.refresh import NOTEBOOKS, execute_notebook, get_outputs, read_notebook

# The claims in each notebook's text, as assertions.
CLAIMS = {
    "1_first_look": [
        "200 <= len(closed) < 1000",
        "lattice.count({'gin', 'tonic'}) == (onehot['gin'] & onehot['tonic']).sum()",
    ],
    "2_market_baskets": [
        "summary['rules'].is_monotonic_decreasing",
        "summary.iloc[2, 1] > 0.9 * summary.iloc[2, 0]",
        "means['the others'].diff().iloc[1] < -0.01 < means['significant'].diff().iloc[1]",
        "hits['rules'] > hits['popular']",
    ],
    "3_categorical_target": [
        "len(chosen) == 8 and chosen['covered'].max() == x_won.sum() == 626",
        "accuracy['8 itemsets'] > accuracy['all 27 single squares'] - 0.005",
        "(model.predict(squares) != x_won).equals(boards['winner'] == 'nobody')",
    ],
    "4_algorithms": [
        "by_charm == get_counts(closed) and (len(frequent), len(closed)) == (19, 7)",
        "generators == get_counts(bm.generators(table, min_count=2))",
        "levels['candidates'].xs(2, level='length').tolist() == [6, 4]",
    ],
    "6_next_purchases": [
        "sorted(curves) == ['{camera} -> {lens}', '{printer} -> {ink}', '{tent} -> {stove}']",
        "rules['confidence'][2] > 3 * rules['confidence'][3]",
        "(best['confidence'] - best['held_out']).abs().max() < 0.1",
    ],
    "5_groups_and_values": [
        "'gin' in bundles['itemsets'][0] and bundles['value'][0] > most_frequent['value'].max()",
        "((candidates['p_value'] < 0.05) & (candidates['group'] != 'Ely')).sum() > 10",
        "set(differences['group']) == {'Ely'}",
        "all({'olives', 'feta'} & set(itemset) for itemset in differences['itemsets'])",
        "subgroups['itemsets'].tolist() == [{'channel=web', 'distance>60'}]",
        "0.3 < held_out['mean'][0] < 0.5",
    ],
}
for_each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


@pytest.fixture(autouse=True)
def kernel_settings(monkeypatch, tmp_path):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent.parent))
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    monkeypatch.delenv("MPLBACKEND", raising=False)


def count_images(notebook):
    return sum("image/png" in output.get("data", {}) for output in get_outputs(notebook))


@for_each_notebook
def test_notebook_runs_without_warnings_and_its_claims_hold(path):
    notebook = read_notebook(path)
    notebook.cells += [nbformat.v4.new_code_cell(f"assert {claim}") for claim in CLAIMS[path.stem]]
    execute_notebook(notebook)
    assert [output.text for output in get_outputs(notebook) if output.get("name") == "stderr"] == []
    assert count_images(notebook) == count_images(read_notebook(path)) > 0


@for_each_notebook
def test_saved_notebook_is_small_and_from_one_clean_run(path):
    notebook = read_notebook(path)
    nbformat.validate(notebook)
    numbers = [cell.execution_count for cell in notebook.cells if cell.cell_type == "code"]
    assert numbers == list(range(1, len(numbers) + 1))
    assert path.stat().st_size < 300_000
    for output in get_outputs(notebook):
        assert output.output_type != "error"
        assert output.get("name") != "stderr"
        text = output.get("text") or output.data["text/plain"]
        assert not re.search(r"/\w+/\w+/|\w:\\| at 0x", text)


def test_progress_bar_is_written_to_stdout_and_cleared():
    cells = [
        "import bitmine as bm\nbm.closed_itemsets([['<b>']], 1.0, progress=False)",
        "bm.runtime.progress._DELAY_SECONDS = -1\nclosed = bm.closed_itemsets([['<b>']], 1.0)",
    ]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    table, bar = (cell.outputs for cell in nbclient.execute(notebook).cells)
    assert "<td>{&lt;b&gt;}</td>" in table[-1].data["text/html"]
    assert {output.name for output in bar} == {"stdout"}
    assert re.fullmatch(r"(\rbitmine +\d+%[^\r]*)+\r +\r", "".join(output.text for output in bar))
