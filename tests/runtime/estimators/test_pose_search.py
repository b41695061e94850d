import numpy as np
import pytest

from edgepose.runtime.estimators.cabin.pose_search import PoseSearch
from tests.cabins import Interior


@pytest.fixture(scope="module")
def searched(pair_network):
    interior = Interior(1, 0.5)
    search, keyframe = PoseSearch(interior.camera), interior.reference(pair_network, True).keyframe
    return interior, search, search.among(search.sketches(keyframe, shifted=True))


@pytest.mark.parametrize("move", [(0, 0, 0, 0, 0, 0), (0, 0, 0, -20, 15, 40), (0.18, 0, -0.15, 10, -35, 0)])
def test_the_likeliest_pose_is_near_a_turned_and_shifted_camera(searched, move):
    interior, search, book = searched
    truth = interior.moved(*move)
    assert np.less(next(search(book, interior.shot(truth).image)).distance_to(truth), (0.2, np.radians(10))).all()
