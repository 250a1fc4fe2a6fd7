import subprocess
import sys

# In a new process, so that only `bitmine compile` has called kernels.
SCRIPT = """
import ast, importlib, pathlib
import bitmine
from bitmine.cli import main

assert main(["compile"]) == 0
package = pathlib.Path(bitmine.__file__).parent
kernels, called_by_kernels = {}, set()
for path in package.rglob("*.py"):
    module = ".".join(path.relative_to(package.parent).with_suffix("").parts)
    for node in ast.parse(path.read_text("utf-8")).body:
        decorators = set(map(ast.unparse, getattr(node, "decorator_list", [])))
        if decorators & {"kernel", "short_loops_kernel"}:
            kernels[module, node.name] = getattr(importlib.import_module(module), node.name)
        if decorators & {"kernel", "short_loops_kernel", "inline_function", "macro"}:
            calls = (call for call in ast.walk(node) if isinstance(call, ast.Call))
            called_by_kernels.update(ast.unparse(call.func) for call in calls)
assert len(kernels) > 20
for (module, name), kernel in kernels.items():
    # A cached kernel includes the code of its callees, which are then never loaded.
    needs_gpu = module == "bitmine.algorithms.levelwise.kernels.tiling"
    if not kernel.signatures and name not in called_by_kernels and not needs_gpu:
        print(f"{module}.{name}")
"""


def test_compile_calls_every_kernel():
    missed_kernels = subprocess.check_output([sys.executable, "-c", SCRIPT], text=True).split()
    assert not missed_kernels, f"no query in cli/warmup.py calls {missed_kernels}"
