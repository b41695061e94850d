"""How every kernel is compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from llvmlite import binding

from edgepose.kernels.cache import KernelCache
from edgepose.kernels.linking import PrivateCompiler

Function = TypeVar("Function", bound=Callable[..., Any])

# Sums may be reordered, so that they vectorise, but NaN and infinity keep their meaning.
_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract", "arcp", "nsz", "afn"}}

# A vectorised loop falls back to a scalar one, which rounds differently, if its arrays overlap. From version 18, LLVM
# tests that once for a whole nest of loops, with bounds so wide that it depends on where the allocator put the arrays.
if binding.llvm_version_info >= (18,):
    binding.set_option("edgepose", "-hoist-runtime-checks=false")

# Inside a kernel, arithmetic stays in single precision only if every operand is.
f32 = cast(Callable[[Any], float], np.float32)


def kernel(function: Function) -> Function:
    """Compile on first use, and keep the result on disk."""
    compiled = numba.njit(pipeline_class=PrivateCompiler, no_cfunc_wrapper=True, **_OPTIONS)(function)
    compiled._cache = KernelCache(function)
    return compiled


def inline(function: Function) -> Function:
    """A part of a kernel. It has no wrapper, which saves compile time and memory, so Python must never call it."""
    return numba.njit(forceinline=True, no_cfunc_wrapper=True, no_cpython_wrapper=True, **_OPTIONS)(function)
