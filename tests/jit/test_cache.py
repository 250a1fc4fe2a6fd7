"""The compile cache, on a package that has only `jit/` and one kernel."""

import compileall
import shutil

import pytest

from tests.processes import ROOT, run_python

NOTICE = "bitmine: compiling for this machine; later runs skip this.\n"
CALL = "from bitmine.probe.entry import add_offset; print(add_offset(1))"
UNTESTED_VERSION = "import numba; numba.__version__ = '99.0.0'; "


@pytest.fixture
def installation(tmp_path):
    package = tmp_path / "bitmine"
    ignore = shutil.ignore_patterns("__pycache__")
    shutil.copytree(ROOT / "bitmine" / "jit", package / "jit", ignore=ignore)
    for name in ("probe", "other"):
        (package / name).mkdir()
        (package / name / "__init__.py").touch()
    (package / "__init__.py").touch()
    (package / "probe" / "entry.py").write_text(
        "from bitmine.jit import kernel\n"
        "from bitmine.probe import callee\n"
        "add_offset = kernel(lambda number: number + callee.get_offset())\n"
    )
    (package / "probe" / "callee.py").write_text(
        "from bitmine.jit import inline_function\n"
        "from bitmine.other.constants import OFFSET\n"
        "get_offset = inline_function(lambda: OFFSET)\n"
    )
    write_offset(tmp_path, 1)
    return tmp_path


def write_offset(directory, value):
    (directory / "bitmine/other/constants.py").write_text(f"OFFSET = {value}\n")


def call_kernel(directory, code=CALL, **variables):
    defaults = {"NUMBA_CACHE_DIR": "", "XDG_CACHE_HOME": directory / "user"}
    process = run_python(code, directory, **defaults | variables)
    return process.stdout, process.stderr


def test_editing_a_transitive_import_recompiles_and_deletes_the_stale_file(installation):
    assert call_kernel(installation) == ("2\n", NOTICE)
    assert call_kernel(installation) == ("2\n", "")
    write_offset(installation, 20)
    assert call_kernel(installation) == ("21\n", NOTICE)
    assert len(list(installation.rglob("*.nbc"))) == 1


def test_a_corrupted_file_is_recompiled_whichever_block_is_damaged(installation):
    code = f"""
        import pathlib
        {CALL}
        (path,) = pathlib.Path().rglob("*.nbc")
        content, (signature,) = path.read_bytes(), add_offset.signatures
        damaged = [content[:100], b""] + [
            content[:start] + b"\\xaa" * 64 + content[start + 64 :]
            for start in range(0, len(content) - 64, 64)
        ]
        loaded_count = 0
        for damaged_content in [content, *damaged]:
            path.write_bytes(damaged_content)
            loaded = add_offset._cache.load_overload(signature, add_offset.targetctx)
            loaded_count += loaded is not None
        print(len(damaged) > 20, loaded_count)
    """
    assert call_kernel(installation, code)[0] == "2\nTrue 1\n"
    assert [call_kernel(installation) for _ in range(2)] == [("2\n", NOTICE), ("2\n", "")]


def test_a_warm_cache_is_read_when_nothing_is_writable(installation):
    call_kernel(installation)
    deny_writes = (
        "import pathlib, unittest.mock as mock; "
        "pathlib.Path.mkdir = pathlib.Path.write_bytes = mock.Mock(side_effect=PermissionError); "
    )
    assert call_kernel(installation, deny_writes + CALL) == ("2\n", "")
    empty_directory = installation / "empty"
    assert call_kernel(installation, NUMBA_CACHE_DIR=empty_directory) == ("2\n", "")


def test_a_read_only_installation_uses_the_user_cache_or_none(installation):
    # A file at a directory's path prevents even root from writing there.
    (blocked := installation / "bitmine/__pycache__").touch()
    assert call_kernel(installation, XDG_CACHE_HOME=blocked) == ("2\n", NOTICE)
    assert [call_kernel(installation)[1] for _ in range(2)] == [NOTICE, ""]


def test_an_application_without_source_files_never_loads_stale_code(installation):
    for offset in (1, 20):
        write_offset(installation, offset)
        compileall.compile_dir(installation / "bitmine", quiet=1, legacy=True, force=True)
        for source in list(installation.rglob("*.py")):
            source.unlink()
        assert call_kernel(installation) == (f"{1 + offset}\n", NOTICE)


def test_an_untested_numba_version_caches_and_never_loads_stale_code(installation):
    code = UNTESTED_VERSION + CALL + "; print(sum(add_offset.stats.cache_hits.values()))"
    assert [call_kernel(installation, code)[0] for _ in range(2)] == ["2\n0\n", "2\n1\n"]
    write_offset(installation, 20)
    assert call_kernel(installation, code)[0] == "21\n0\n"


def test_ctrl_c_is_deferred_until_the_kernel_is_compiled(installation):
    code = f"""
        import signal
        from llvmlite.binding import ModuleRef

        detach = ModuleRef.detach
        ModuleRef.detach = lambda module: (signal.raise_signal(signal.SIGINT), detach(module))
        signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            {CALL}
        except KeyboardInterrupt:
            print("stopped", len(add_offset.signatures), signal.getsignal(signal.SIGINT).__name__)
        ModuleRef.detach = detach
        {CALL}
    """
    assert call_kernel(installation, code)[0] == "stopped 1 default_int_handler\n2\n"


def test_a_child_forked_during_compilation_can_compile(installation):
    code = """
        import os, signal, threading, time
        from numba.core import event
        from bitmine.probe.entry import add_offset

        is_compiling = threading.Event()

        class Listener(event.Listener):
            def on_start(self, event):
                is_compiling.set()
                time.sleep(0.1)

            def on_end(self, event):
                pass

        event.register("numba:compile", Listener())
        threading.Thread(target=add_offset, args=(1,)).start()
        is_compiling.wait()
        if (child_id := os.fork()) == 0:
            signal.alarm(60)
            os._exit(int(add_offset(6.0)))
        print(os.waitstatus_to_exitcode(os.waitpid(child_id, 0)[1]))
    """
    assert call_kernel(installation, code)[0] == "7\n"
