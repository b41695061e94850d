import numpy as np

from edgepose.kernels.jit import f32, kernel


@kernel
def window_sums(values, padded, sums):
    for y in range(-4, len(values)):
        for x in range(len(padded)):
            padded[x] = values[abs(y), x]
        if y < 0:
            continue
        row = sums[y]
        for x in range(len(row)):
            total = f32(0)
            for k in range(7):
                total += padded[np.uint64(x + 4 * k)]
            row[x] = total


def test_a_kernel_rounds_alike_wherever_its_arrays_lie():
    values = np.random.default_rng(0).random((8, 280), np.float32)
    memory = np.zeros(20_000, np.float32)
    sums, results = memory[10_000:12_048].reshape(8, 256), set()
    for start in (0, 9_500, 12_100):
        window_sums(values, memory[start : start + 280], sums)
        results.add(sums.tobytes())
    assert len(results) == 1
