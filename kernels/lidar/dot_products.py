"""Vector multiply-adds as LLVM instructions: of floats, or of words that each hold four bytes.

A word of the image is multiplied with one of the map, byte by byte, and the four products go to one 32-bit sum. x86
takes the image's bytes as unsigned, so there they are offset by `IMAGE_ZERO`. That adds one constant to all of a
patch's scores. The map's bytes stay within `MAP_MOST`, or two products would overflow the 16-bit sums of AVX2.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from llvmlite import binding, ir
from numba import config
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features

MultiplyAdd = Callable[[Any, Any, Any, Any], Any]  # the builder, then vectors: the sums, the image's and the map's

_FEATURES = set((get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES).split(","))
# More would not leave a block's sums in the registers of AVX2 or NEON, and halve the speed.
LANES = 16 if "+avx512bw" in _FEATURES else 8
IMAGE_ZERO = 128 if "+avx2" in _FEATURES else 0
IMAGE_MOST, MAP_MOST = 127, 63


def of_floats(builder: Any, sums: Any, image: Any, weights: Any) -> Any:
    return builder.fadd(sums, builder.fmul(weights, image, flags=["contract"]), flags=["contract"])


def _with_vnni(builder: Any, sums: Any, image: Any, weights: Any) -> Any:
    return _call(builder, f"llvm.x86.avx512.vpdpbusd.{32 * LANES}", sums.type, sums, image, weights)


def _with_avx2(builder: Any, sums: Any, image: Any, weights: Any) -> Any:
    name = "llvm.x86.avx512.{}.512" if LANES == 16 else "llvm.x86.avx2.{}"
    to_pairs, to_fours = ("pmaddubs.w", "pmaddw.d") if LANES == 16 else ("pmadd.ub.sw", "pmadd.wd")
    halves = _integers(16, 2 * LANES)
    pairs = _call(builder, name.format(to_pairs), halves, _bytes(builder, image), _bytes(builder, weights))
    return builder.add(sums, _call(builder, name.format(to_fours), sums.type, pairs, halves([1] * 2 * LANES)))


def _with_sdot(builder: Any, sums: Any, image: Any, weights: Any) -> Any:
    halves = []
    for lanes in (range(4), range(4, 8)):
        own, *factors = (_picked(builder, each, each, lanes) for each in (sums, image, weights))
        factors = [_bytes(builder, each) for each in factors]
        halves.append(_call(builder, "llvm.aarch64.neon.sdot.v4i32.v16i8", own.type, own, *factors))
    return _picked(builder, halves[0], halves[1], range(8))


def _anywhere(builder: Any, sums: Any, image: Any, weights: Any) -> Any:
    products = builder.mul(*(builder.sext(_bytes(builder, x), _integers(16, 4 * LANES)) for x in (image, weights)))
    for first in range(4):
        sums = builder.add(
            sums, builder.sext(_picked(builder, products, products, range(first, 4 * LANES, 4)), sums.type)
        )
    return sums


def _integers(bits: int, lanes: int) -> Any:
    return ir.VectorType(ir.IntType(bits), lanes)


def _bytes(builder: Any, words: Any) -> Any:
    return builder.bitcast(words, _integers(8, 4 * words.type.count))


def _picked(builder: Any, first: Any, second: Any, lanes: range) -> Any:
    return builder.shuffle_vector(first, second, _integers(32, len(lanes))(list(lanes)))


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [each.type for each in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def _best_for_words() -> MultiplyAdd:
    if "+avx2" in _FEATURES:
        return _with_vnni if ("+avx512vnni" if LANES == 16 else "+avxvnni") in _FEATURES else _with_avx2
    return _with_sdot if "+dotprod" in _FEATURES or _host_has_sdot() else _anywhere


def _host_has_sdot() -> bool:
    """LLVM leaves it out of an Arm host's features, but allows it if it knows the core."""
    is_host = config.CPU_NAME is None and config.CPU_FEATURES is None
    return is_host and binding.get_host_cpu_name() != "generic" and "asimddp" in Path("/proc/cpuinfo").read_text()


of_words = _best_for_words()
