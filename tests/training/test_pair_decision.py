import json
import re
import shutil

from edgepose import CabinLocator, PairNetwork, enroll_cabin
from edgepose.models.manifest import read_decision
from edgepose.models.pair import SHIPPED_SIM
from edgepose.runtime.tools.cli.fit_decision import fit_decision
from edgepose.training import pair_decision
from edgepose.training.pair.views import Shot
from edgepose.training.pair_places import Place
from tests.cabins import Interior


def small_place(seed):
    interior = Interior(seed, 0.4)
    poses = [interior.mount, *(interior.carried(0.2, 30) for _ in range(5))]
    exposures = [(pose, interior.shot(pose)) for pose in poses]
    reference, *queries = (
        Shot(interior.camera, pose, each.image, each.range_m, each.rigid) for pose, each in exposures
    )
    return Place("daylight", reference, queries, is_cabin=True)


def test_a_fitted_decision_accepts_a_new_cabins_pose_and_refuses_another_cabin(
    pair_network, tmp_path, monkeypatch, capsys
):
    model = shutil.copytree(SHIPPED_SIM, tmp_path / "model")
    manifest = json.loads((model / "manifest.json").read_text())
    del manifest["decisions"]
    (model / "manifest.json").write_text(json.dumps(manifest))
    monkeypatch.setattr(pair_decision, "simulated_places", lambda count: map(small_place, range(10, 10 + count)))
    fit_decision(model, images=90)
    right, wrong, right_accepted, wrong_accepted = map(int, re.findall(r"\d+", capsys.readouterr().out))
    assert right_accepted > 0.7 * right and wrong_accepted < 0.05 * wrong
    assert read_decision(model, "pair").log_odds != read_decision(SHIPPED_SIM, "pair").log_odds

    network = PairNetwork(shutil.move(model, tmp_path / "fitted"), "cpu")  # A folder's decision is read only once.
    home, other = Interior(1, 0.4), Interior(2, 0.4)
    shot, truth = home.shot(home.mount), home.moved(0.03, 0, 0, 0, 10, 0)
    locator = CabinLocator(enroll_cabin(home.camera, shot.image, home.mount, shot.range_m, network=network), network)
    assert locator.locate(home.shot(truth).image).pose.distance_to(truth)[0] < 0.01
    assert locator.locate(other.shot(other.mount).image).pose is None
