"""Run the notebooks and save them with their output: python notebooks/refresh.py"""

import base64
import io
import re
from pathlib import Path

import nbclient
import nbformat
from PIL import Image

NOTEBOOKS = sorted(Path(__file__).parent.glob("*.ipynb"))
# Progress bars, and the messages of the first run on a machine.
_TRANSIENT_OUTPUT = re.compile(
    r"^.*\r|^(bitmine: compiling|Matplotlib is building).*\n", re.MULTILINE
)


def read_notebook(path: Path) -> nbformat.NotebookNode:
    return nbformat.read(path, as_version=4)


def get_outputs(notebook: nbformat.NotebookNode) -> list[nbformat.NotebookNode]:
    return [output for cell in notebook.cells for output in cell.get("outputs", [])]


def execute_notebook(notebook: nbformat.NotebookNode) -> nbformat.NotebookNode:
    """Execute `notebook`, and remove machine-specific output: timings and transient messages."""
    nbclient.NotebookClient(notebook, record_timing=False, coalesce_streams=True).execute()
    notebook.metadata.language_info = {"name": "python"}
    for output in get_outputs(notebook):
        if output.output_type == "stream":
            output.text = _TRANSIENT_OUTPUT.sub("", output.text)
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.outputs = [output for output in cell.outputs if output.get("text") != ""]
    return notebook


def _quantize_png(png: str) -> str:
    buffer = io.BytesIO()
    image = Image.open(io.BytesIO(base64.b64decode(png))).convert("RGB")
    image.quantize(method=Image.Quantize.MAXCOVERAGE).save(buffer, "png", optimize=True)
    return base64.b64encode(buffer.getvalue()).decode()


if __name__ == "__main__":
    for path in NOTEBOOKS:
        notebook = execute_notebook(read_notebook(path))
        for output in get_outputs(notebook):
            if "image/png" in output.get("data", {}):
                output.data["image/png"] = _quantize_png(output.data["image/png"])
        nbformat.write(notebook, path)
