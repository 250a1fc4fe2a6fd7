"""The CUDA back end: errors, compilation, and results on simulated warps and on a GPU."""

import importlib
import threading
from unittest import mock

import numpy as np
import pytest

import bitmine as bm
from bitmine.algorithms import AClose, HashClose
from bitmine.algorithms.levelwise import cuda as backend_module
from bitmine.cli import main
from bitmine.runtime import ExecutionContext
from tests.levelwise.helpers import MINERS, force_options, get_level_stats, get_stats, make_onehot
from tests.levelwise.warp_simulator import (
    KERNEL_MODULE,
    SimulatedDeviceArray,
    replace_module,
    simulate_cuda,
)

CUDA = AClose(device="cuda")
BASKETS = bm.datasets.hash_close_example()


@pytest.fixture
def simulator(monkeypatch):
    """A simulated device with short stripes, which counts as having passed the self-check."""
    monkeypatch.setattr(backend_module, "_verified_device_ids", {0})
    monkeypatch.setattr(backend_module, "MIN_GRID_WIDTH", 1)
    monkeypatch.setattr(backend_module, "MIN_STRIPE_WORDS", 16)
    with simulate_cuda() as cuda:
        yield cuda


@pytest.fixture(scope="module")
def gpu():
    try:
        return backend_module.load_kernel_module().cuda
    except (ImportError, ValueError) as error:
        pytest.skip(str(error))


def make_transactions(row_count, item_count, density, max_weight=1):
    weights = np.random.default_rng(1).integers(1, max_weight + 1, row_count)
    return bm.Transactions(make_onehot(row_count, item_count, density), weights=weights)


def assert_equals_cpu(data, family="closed", algorithm=CUDA, **query):
    actual = MINERS[family](data, algorithm=algorithm, **query)
    assert get_stats(actual)["backend"] == "cuda"
    assert len(actual) > 0
    assert actual.equals(MINERS[family](data, algorithm=AClose(), **query))
    return actual


def test_missing_extra_is_named():
    with replace_module(KERNEL_MODULE, None), pytest.raises(ImportError, match=r"bitmine\[cuda\]"):
        bm.closed_itemsets(BASKETS, min_count=2, algorithm=CUDA)


def test_missing_gpu_is_named(simulator):
    simulator.is_available, simulator.cuda_error = lambda: False, lambda: "no driver"
    with pytest.raises(ValueError, match=r"NVIDIA GPU.*bitmine\[cuda\].*no driver"):
        bm.generators(BASKETS, min_count=2, algorithm=HashClose(device="cuda"))


def test_low_compute_capability_is_named(simulator):
    simulator.device.compute_capability = 7, 5
    with pytest.raises(ValueError, match=r"capability 8\.0.*bitmine\[cuda\].*has 7\.5"):
        bm.closed_itemsets(BASKETS, min_count=2, algorithm=CUDA)


def test_exhausted_device_memory_is_refused(simulator):
    simulator.free_bytes = 100
    with pytest.raises(bm.ResultTooLarge, match="GPU has 100 bytes free"):
        bm.closed_itemsets(BASKETS, min_count=2, algorithm=CUDA)


@pytest.mark.parametrize("compute_capability", [(8, 0), (9, 0)], ids=["sm_80", "sm_90"])
def test_kernel_compiles_with_its_sums_in_registers(compute_capability):
    types = pytest.importorskip("numba_cuda_mlir.types")
    module, int32, int64 = importlib.import_module(KERNEL_MODULE), types.int32, types.int64
    layout = int32[:, ::1], int32[:, :, ::1], int32[::1], int32[::1]
    signature = types.void(int64[::1], *[int64] * 5, *layout, int64[::1])
    ptx, _ = module.cuda.compile_ptx(
        module.count_tiles.py_func, signature, device=False, cc=compute_capability
    )
    assert f".target sm_{compute_capability[0]}0" in ptx
    assert ptx.count("mma.sync") == 32
    assert "ld.local" not in ptx


def test_self_check_runs_once(simulator, monkeypatch):
    monkeypatch.setattr(backend_module, "_verified_device_ids", set())
    launch_counts = []
    for _ in range(2):
        simulator.launched_grids.clear()
        assert_equals_cpu(BASKETS, min_count=2)
        launch_counts.append(len(simulator.launched_grids))
    assert launch_counts == [3, 1]  # The self-check has two weight planes.


def test_self_check_rejects_wrong_counts(simulator, monkeypatch):
    monkeypatch.setattr(backend_module, "_verified_device_ids", set())
    simulator.experimental.inline_ptx = lambda ptx, *arguments: [1, 1, 1, 1]
    for _ in range(2):
        with pytest.raises(RuntimeError, match="self-check of device='cuda' failed"):
            bm.closed_itemsets(BASKETS, min_count=2, algorithm=CUDA)


@pytest.mark.parametrize(
    ("row_count", "item_count", "max_weight", "query"),
    [
        (1, 6, 1, {"min_count": 1, "family": "frequent"}),
        (65, 9, 1, {"min_count": 2}),
        (63, 8, 5, {"min_count": 9, "family": "generators", "include": [2]}),
        (1100, 8, 1, {"min_count": 150, "family": "frequent"}),
        (130, 70, 1, {"min_count": 30, "max_len": 2}),
        (100, 8, 1, {"top_k": 12}),
        (100, 8, 1, {"min_count": 9, "algorithm": HashClose(buckets=31, device="cuda")}),
        (100, 8, 1, {"min_count": 9, "algorithm": force_options(CUDA, batch_size=9), "n_jobs": 3}),
    ],
    ids=["one row", "deep", "weights", "stripes", "tiles", "top_k", "hashing", "batches"],
)
def test_simulated_search_equals_cpu(simulator, row_count, item_count, max_weight, query):
    assert_equals_cpu(make_transactions(row_count, item_count, 0.5, max_weight), **query)
    assert simulator.launched_grids


def test_simulated_weights_exceed_32_bits(simulator):
    data = bm.Transactions([[0, 1], [0, 1], [0], [1]], weights=[2**40, 3, 1, 1])
    assert assert_equals_cpu(data, min_count=2)["count"].tolist()[-1] == 2**40 + 3


def test_simulated_level_without_candidates_launches_nothing(simulator):
    result = assert_equals_cpu([[0, 1], [0, 2]] * 3 + [[1], [2]] * 9, min_count=2)
    assert get_level_stats(result, "candidates") == [3, 3, 0]
    assert len(simulator.launched_grids) == 1


@pytest.mark.parametrize("staging_words", [1, 40, 1 << 17])
@pytest.mark.parametrize(("block_words", "upload_count"), [(24, 1), (16, 4)])
def test_simulated_tidsets_are_uploaded_once_or_streamed_in_blocks(
    simulator, monkeypatch, block_words, upload_count, staging_words
):
    monkeypatch.setattr(backend_module, "_STAGING_WORDS", staging_words)
    simulator.free_bytes = 2 * 8 * block_words * (7 + 2)  # Seven items and two weight planes.
    upload_block = backend_module.CudaBackend._upload_block
    upload_sizes = []

    def record_upload(*arguments):
        SimulatedDeviceArray.uploaded_bytes = 0
        upload_block(*arguments)
        upload_sizes.append(SimulatedDeviceArray.uploaded_bytes)

    monkeypatch.setattr(backend_module.CudaBackend, "_upload_block", record_upload)
    assert_equals_cpu(make_transactions(1100, 7, 0.5, 3), "frequent", min_count=9, max_len=3)
    assert np.count_nonzero(upload_sizes) == upload_count


def test_simulated_search_obeys_limits_and_reports_progress(simulator):
    data = make_transactions(65, 9, 0.5)
    with pytest.raises(bm.ResultTooLarge, match="max_results"):
        bm.closed_itemsets(data, min_count=2, algorithm=CUDA, max_results=20)
    with pytest.raises(bm.ResultTooLarge, match="max_memory"):
        bm.closed_itemsets(data, min_count=2, algorithm=CUDA, max_memory=4000)
    with mock.patch.object(ExecutionContext, "add_progress") as add_progress:
        bm.closed_itemsets(data, min_count=2, algorithm=CUDA, max_len=2)
    assert sum(call.args[0] for call in add_progress.call_args_list) == pytest.approx(1)


def test_simulated_keyboard_interrupt_leaves_the_device_usable(simulator):
    with (
        mock.patch.object(simulator, "synchronize", side_effect=KeyboardInterrupt),
        pytest.raises(KeyboardInterrupt),
    ):
        bm.closed_itemsets(BASKETS, min_count=2, algorithm=CUDA, n_jobs=3)
    assert "bitmine" not in [thread.name for thread in threading.enumerate()]
    assert_equals_cpu(BASKETS, min_count=2)


def test_command_takes_a_device(simulator, tmp_path, capsys):
    (path := tmp_path / "baskets.dat").write_text("1 3 4\n2 3 5\n1 2 3 5\n2 5\n")
    command, outputs = ["closed", str(path), "--min-count", "2", "--device"], []
    for device, launch_count in (("cpu", 0), ("cuda", 1)):
        assert main([*command, device]) == 0
        assert len(simulator.launched_grids) == launch_count
        outputs.append(capsys.readouterr().out)
    assert outputs[0] == outputs[1]
    assert main([*command, "cuda", "--algorithm", "charm"]) != 0
    assert "a-close or hash-close" in capsys.readouterr().err


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("family", MINERS)
@pytest.mark.parametrize("algorithm", [CUDA, HashClose(1009, device="cuda")], ids=repr)
@pytest.mark.parametrize(
    ("row_count", "item_count", "density", "max_weight", "query"),
    [
        (1, 6, 0.5, 1, {"min_count": 1}),
        (65, 16, 0.7, 1, {"min_count": 2}),
        (1000, 300, 0.1, 5, {"min_count": 12, "include": [7]}),
        (5000, 40, 0.4, 2**35, {"top_k": 3000}),
        (300_001, 130, 0.3, 1, {"min_support": 0.027}),
    ],
)
def test_gpu_equals_cpu(gpu, row_count, item_count, density, max_weight, query, algorithm, family):
    data = make_transactions(row_count, item_count, density, max_weight)
    assert_equals_cpu(data, family, algorithm, **query)


def test_gpu_streams_blocks_that_do_not_fit(gpu):
    data = make_transactions(300_001, 70, 0.3, 9)
    with mock.patch.object(type(gpu.current_context()), "get_memory_info") as get_memory_info:
        get_memory_info.return_value.free = 1 << 20
        assert_equals_cpu(data, min_support=0.025)
    assert get_memory_info.called


def test_gpu_search_stops_at_a_limit_and_can_run_again(gpu):
    with pytest.raises(bm.ResultTooLarge, match="max_results"):
        bm.closed_itemsets(~np.eye(40, dtype=bool), min_count=1, algorithm=CUDA, max_results=10**6)
    assert_equals_cpu(BASKETS, min_count=2)
