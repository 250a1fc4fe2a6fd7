"""The structural rules of docs/architecture.md."""

import ast
from collections import Counter

from tests.processes import ROOT

PACKAGE = ROOT / "bitmine"
IMPORT_ORDER = """
    errors jit primitives runtime itemsets transactions algorithms planning executors mining
    lattice rules subgroups sequences io plot explorer sklearn compat datasets cli
""".split()  # noqa: SIM905


def parse_modules(directory):
    return {
        path.relative_to(directory): ast.parse(path.read_text("utf-8"), feature_version=(3, 12))
        for path in directory.rglob("*.py")
    }


MODULES = parse_modules(PACKAGE)


def list_imports(module):
    """Yield each imported name as a list of its components."""
    for node in ast.walk(module):
        if isinstance(node, ast.ImportFrom):
            yield from ([*node.module.split("."), alias.name] for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)


def test_a_package_imports_only_earlier_packages():
    violations = []
    for path, module in MODULES.items():
        if (package := path.parts[0].removesuffix(".py")) not in ("__init__", "__main__"):
            later_packages = IMPORT_ORDER[IMPORT_ORDER.index(package) + 1 :]
            violations += [
                f"{path} imports {'.'.join(name)}"
                for name in list_imports(module)
                if name[0] == "bitmine" and name[1:] and name[1] in later_packages
            ]
    assert violations == []


def test_only_jit_imports_numba_and_llvmlite():
    importers = {
        path.parts[0]
        for path, module in MODULES.items()
        for name in list_imports(module)
        if name[0] in ("numba", "llvmlite")
    }
    assert importers == {"jit"}


def test_no_two_classes_share_a_name():
    names = Counter(
        node.name.lstrip("_")
        for module in MODULES.values()
        for node in ast.walk(module)
        if isinstance(node, ast.ClassDef)
    )
    assert [name for name, count in names.items() if count > 1] == []


def test_every_test_asserts_something():
    functions = [
        node
        for module in parse_modules(ROOT / "tests").values()
        for node in ast.walk(module)
        if isinstance(node, ast.FunctionDef)
    ]
    used_names = {
        function: {
            "assert" if isinstance(node, ast.Assert) else getattr(node, "attr", None) or node.id
            for node in ast.walk(function)
            if isinstance(node, ast.Assert | ast.Name | ast.Attribute)
        }
        for function in functions
    }
    # pytest's own checks, pandas' inherited extension tests, and scikit-learn's checks.
    asserting_names = {"assert", "raises", "warns", "super", "check"}
    asserting_names |= {name for names in used_names.values() for name in names if "assert" in name}
    for _ in range(3):  # Helper functions that assert, directly or through other helpers.
        asserting_names |= {one.name for one in functions if used_names[one] & asserting_names}
    tests = [function for function in functions if function.name.startswith("test_")]
    assert [test.name for test in tests if not used_names[test] & asserting_names] == []
