import cv2
import numpy as np
import pytest

from edgepose.kernels.box_filter import MAX_SIDE, box_row


@pytest.mark.parametrize(("side", "before", "squared"), [(11, 5, False), (9, 4, True), (12, 0, True)])
def test_sums_equal_those_of_opencv(side, before, squared):
    image = np.random.default_rng(0).normal(size=(15, 77)).astype(np.float32)
    sums, columns = np.empty_like(image), np.zeros(77 + MAX_SIDE, np.float32)
    for y in range(len(image)):
        box_row(image, y, side, before, squared, columns, sums[y])
    expected = cv2.boxFilter(image ** (1 + squared), -1, (side, side), anchor=(before, before), normalize=False)
    assert sums == pytest.approx(expected, abs=1e-3)
