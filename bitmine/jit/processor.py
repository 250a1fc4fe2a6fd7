"""The vector instructions of the processor that kernels are compiled for."""

import functools
from typing import NamedTuple

from numba.core import config
from numba.core.codegen import get_host_cpu_features


class VectorUnit(NamedTuple):
    register_bits: int  # LLVM splits each vector of `VECTOR_BITS` into registers of this width.
    has_popcount: bool  # Otherwise LLVM emulates a lane's popcount with several instructions.


@functools.cache
def get_vector_unit() -> VectorUnit:
    """Return the vector unit of the host, or of `NUMBA_CPU_FEATURES` if that is set.

    Numba sets it to no features if `NUMBA_CPU_NAME` is "generic".
    """
    features = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
    names = set(features.split(","))
    register_bits = 512 if "+avx512f" in names else 256 if "+avx2" in names else 128
    return VectorUnit(register_bits, bool(names & {"+avx512vpopcntdq", "+neon"}))
