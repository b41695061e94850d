"""How every kernel is compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np

Function = TypeVar("Function", bound=Callable[..., Any])

# Sums may be reordered, so that they vectorise, but NaN and infinity keep their meaning.
_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract", "arcp", "nsz", "afn"}}

# Inside a kernel, arithmetic stays in single precision only if every operand is.
f32 = cast(Callable[[Any], float], np.float32)


def kernel(function: Function) -> Function:
    """Compile on first use, and keep the result on disk."""
    return numba.njit(cache=True, **_OPTIONS)(function)


def inline(function: Function) -> Function:
    """A small part of a kernel's inner loop."""
    return numba.njit(forceinline=True, **_OPTIONS)(function)
