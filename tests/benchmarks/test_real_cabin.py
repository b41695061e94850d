"""The cabin estimator on consecutive real frames, as `cabin locate` runs it."""

import numpy as np
import pytest

from edgepose import CabinLocator, PairNetwork, enroll_cabin
from edgepose.models.pair import FOR_A_CABIN
from tests.benchmarks.real_cabin import RealCabin
from tests.benchmarks.tally import Tally

TRUTH_NOISE = np.diag(np.repeat([0.01, np.radians(1)], 3) ** 2)
FRAMES = {
    "as filmed": lambda cabin: cabin,
    "boards painted out": RealCabin.without_boards,
    "5 degrees in the readout": lambda cabin: cabin.under_a_rolling_shutter(5),
    "10 degrees in the readout": lambda cabin: cabin.under_a_rolling_shutter(10),
}


@pytest.mark.usefixtures("pair_network")
@pytest.mark.parametrize("with_views", [False, True], ids=["one image", "views"])
@pytest.mark.parametrize("frames", FRAMES)
def test_real_cabin(benchmark, real_data, frames, with_views):
    """The 23 posed views are every twelfth frame, unbent, and are not located."""
    network = PairNetwork(FOR_A_CABIN, "cpu")
    filmed = RealCabin.read(real_data)
    cabin = FRAMES[frames](filmed)
    posed = (filmed if "readout" in frames else cabin).frames[6::12] if with_views else []
    locator = CabinLocator(enroll_cabin(cabin.camera, cabin.reference, views=posed, network=network), network)
    numbers, tally, covered = [n for n in range(len(cabin.frames)) if not posed or n % 12 != 6], Tally(0.25), []

    def locate(image, truth):
        estimate = locator.locate(image)
        if estimate.pose:
            covered.append(estimate.pose.squared_sigmas_to(truth, estimate.covariance + TRUTH_NOISE) < 12.6)
        return estimate

    def run():
        locator.warm_up()
        for image, truth in (cabin.frames[n] for n in numbers):
            locator.finish_growing()
            tally.add(truth, locate, image, truth)

    benchmark.pedantic(run, rounds=1)
    errors = zip(numbers, tally.errors, strict=True)
    benchmark.extra_info |= {
        "ours": str(tally),
        "covered, with the truth's noise": f"{np.mean(covered):.0%}",
        "frames over 5 degrees off": str([n for n, (_, degrees) in errors if 5 < degrees < np.inf]),
    }
