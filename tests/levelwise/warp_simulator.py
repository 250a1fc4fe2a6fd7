"""A test double for numba-cuda-mlir that runs a kernel's Python source on simulated warps.

It checks indexing, bounds, alignment and the register layout of `mma.m16n8k256` as the PTX manual
specifies it. It does not check the compiler or the driver.

Each warp runs twice, lane by lane. The first pass records every lane's `mma` operands. The second
pass computes each lane's results from all of them, and performs the atomic additions.
"""

import contextlib
import functools
import importlib.util
import re
import sys
from types import SimpleNamespace
from unittest import mock

import numpy as np

KERNEL_MODULE = "bitmine.algorithms.levelwise.kernels.tensor_core"
WARP_SIZE = 32


class SimulatedDeviceArray(np.ndarray):
    uploaded_bytes = 0

    def copy_to_device(self, source):
        assert (source.shape, source.dtype) == (self.shape, self.dtype)
        assert source.flags.c_contiguous
        SimulatedDeviceArray.uploaded_bytes += source.nbytes
        self[:] = source

    def copy_to_host(self, target):
        target[:] = self
        return target


class SimulatedKernel:
    def __init__(self, cuda, function):
        self._cuda, self._function = cuda, function

    def __getitem__(self, configuration):
        return functools.partial(self._launch, *configuration)

    def _launch(self, grid, block, *arguments):
        assert block[0] == WARP_SIZE
        assert all(type(argument) in (int, SimulatedDeviceArray) for argument in arguments)
        arguments = [each if type(each) is int else np.asarray(each) for each in arguments]
        cuda = self._cuda
        cuda.launched_grids.append(grid)
        for x, y, warp in np.ndindex(*grid, block[1]):
            cuda.blockIdx = SimpleNamespace(x=x, y=y)
            cuda.operands = [[] for _ in range(WARP_SIZE)]
            for is_recording in (True, False):
                for lane in range(WARP_SIZE):
                    cuda.threadIdx = SimpleNamespace(x=lane, y=warp)
                    cuda.is_recording, cuda.instruction_index = is_recording, 0
                    self._function(*arguments)
                assert len(set(map(len, cuda.operands))) == 1, "the lanes diverge at an mma"


class SimulatedCuda:
    """The parts of `numba_cuda_mlir.cuda` that bitmine uses."""

    def __init__(self):
        self.free_bytes = 1 << 30
        self.device = SimpleNamespace(id=0, compute_capability=(8, 0))
        self.gpus = [contextlib.nullcontext()]
        self.launched_grids = []
        # Like device memory, these arrays start with arbitrary contents.
        self.local = SimpleNamespace(array=lambda shape, dtype: np.full(shape, 77, dtype))
        self.atomic = SimpleNamespace(add=self._add_atomically)
        self.vector = SimpleNamespace(load=self._load_vector)
        self.experimental = SimpleNamespace(inline_ptx=self._execute_mma, unroll=iter)

    def jit(self, device=False, **options):
        return lambda function: function if device else SimulatedKernel(self, function)

    def is_available(self):
        return True

    def cuda_error(self):
        return None

    def get_current_device(self):
        return self.device

    def current_context(self):
        return SimpleNamespace(get_memory_info=lambda: SimpleNamespace(free=self.free_bytes))

    def synchronize(self):
        pass

    def device_array(self, size, dtype):
        assert size * np.dtype(dtype).itemsize <= self.free_bytes
        return np.full(size, -1, dtype).view(SimulatedDeviceArray)

    def to_device(self, array):
        assert array.flags.c_contiguous
        return array.copy().view(SimulatedDeviceArray)

    def _load_vector(self, array, index, length, alignment):
        assert 0 <= index <= len(array) - length
        assert int(index) * array.itemsize % alignment == 0
        return SimpleNamespace(x=array[index], y=array[index + 1])

    def _add_atomically(self, array, index, value):
        assert index >= 0
        if not self.is_recording:
            array[index] += value

    def _execute_mma(self, ptx, *arguments):
        values, lane = [int(value) for value in arguments[1::2]], self.threadIdx.x
        a_sources, b_sources, c_indices = _parse_mma(ptx)
        sums = [values[index] for index in c_indices]
        if self.is_recording:
            a, b = (
                [values[index] >> shift & 0xFFFFFFFF for index, shift in sources]
                for sources in (a_sources, b_sources)
            )
            # Rows `quad` and `quad + 8` of A, and column `quad` of B: 64 of their 256 bits each.
            self.operands[lane].append((a[0] | a[2] << 32, a[1] | a[3] << 32, b[0] | b[1] << 32))
            return sums
        step, (quad, quad_lane) = self.instruction_index, divmod(lane, 4)
        self.instruction_index += 1
        for index in range(4):
            column = 2 * quad_lane + index % 2
            for part in range(4):
                row_bits = self.operands[4 * quad + part][step][index // 2]
                sums[index] += (row_bits & self.operands[4 * column + part][step][2]).bit_count()
        return sums


@functools.cache
def _parse_mma(ptx):
    """Return the (operand index, bit offset) of each A and B register, and C's operand indices."""
    sources = {}
    for low, high, index in re.findall(r"mov\.b64 \{(\w+), (\w+)\}, \$(\d+);", ptx):
        sources[low], sources[high] = (int(index), 0), (int(index), 32)
    _, operands = ptx.split("mma.sync.aligned.m16n8k256.row.col.s32.b1.b1.s32.and.popc")
    d, a, b, c = (group.split(", ") for group in re.findall(r"\{([^{}]*)\}", operands))
    assert d == ["$0", "$1", "$2", "$3"]
    c_indices = [int(name.removeprefix("$")) for name in c]
    return [sources[name] for name in a], [sources[name] for name in b], c_indices


@contextlib.contextmanager
def simulate_cuda():
    """Load the kernel's module on a `SimulatedCuda`, and yield that device."""
    cuda, spec = SimulatedCuda(), importlib.util.find_spec(KERNEL_MODULE)
    module = importlib.util.module_from_spec(spec)
    package = {"numba_cuda_mlir": SimpleNamespace(cuda=cuda), "numba_cuda_mlir.cuda": cuda}
    with mock.patch.dict(sys.modules, package):
        spec.loader.exec_module(module)
    with replace_module(KERNEL_MODULE, module):
        yield cuda


@contextlib.contextmanager
def replace_module(name, module):
    """Replace one entry of `sys.modules`. `mock.patch.dict` would also undo the block's imports."""
    previous = {name: sys.modules[name]} if name in sys.modules else {}
    sys.modules[name] = module
    try:
        yield
    finally:
        del sys.modules[name]
        sys.modules.update(previous)
