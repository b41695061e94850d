"""`map merge`, `map export`, and what `inspect` says of a map."""

import re

import cv2
import laspy
import numpy as np
import pyproj
import pytest
from pypcd4 import PointCloud
from scipy.spatial import KDTree

from edgepose import build_map, read_cloud
from edgepose.kernels.clouds.cloud import Cloud
from edgepose.maps.build import merging
from edgepose.maps.coordinates import is_same_system, mgrs_square
from edgepose.maps.store.tile_file import TileFile
from edgepose.runtime.tools.cli import app
from tests.blocks import CORNER, box, contents, mapped, sheet, street, stripes
from tests.commands import error_of, result_of

YEAR_2020, YEAR_2023 = 1_600_000_000, 1_700_000_000
VAN = box(24, -1, 4, 2, 2.5)


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    return mapped(tmp_path_factory.mktemp("old") / "map", np.vstack([street(-20, 36), VAN]), surveyed_s=YEAR_2020)


@pytest.fixture(scope="module")
def new(tmp_path_factory):
    return mapped(
        tmp_path_factory.mktemp("new") / "map", street(14, 50, seed=1), (0.6, 0.8, 0, 0, 0, 1), surveyed_s=YEAR_2023
    )


def on_the_van(points):
    return np.count_nonzero((np.abs(points - (26, 0, 1.7)) < (2.5, 1.5, 1.3)).all(axis=1))


def test_a_newer_map_is_aligned_added_and_takes_away_what_has_gone(old, new, tmp_path):
    (out := tmp_path / "map").write_bytes(old.read_bytes())
    (source,) = result_of("map", "merge", out, new, "--out", out)["sources"]
    assert (source["alignment"]["moved_m"], source["alignment"]["turned_deg"]) == pytest.approx((0.9, 1), abs=0.05)
    points, truth = contents(out)[0], street(-20, 50, seed=2)
    assert max(np.percentile(KDTree(a).query(b[::9])[0], 99) for a, b in ((truth, points), (points, truth))) < 0.15
    assert on_the_van(points) == 0 and source["gone"] >= on_the_van(contents(old)[0]) > 1000
    facts = result_of("inspect", out)
    assert (facts["oldest_date"], facts["date"]) == ("2020-09-13T12:26:40Z", "2023-11-14T22:13:20Z")
    assert list(tmp_path.iterdir()) == [out] and "32N" in facts["crs"]
    assert np.array_equal(*(each[each[:, 0] < -5] for each in (points, contents(old)[0])))


def test_the_dates_say_which_is_newer_and_without_them_the_order_does(old, tmp_path):
    bare, out = street(14, 36, seed=1), tmp_path / "out"
    for surveyed_s, stays in ((YEAR_2023, False), (0, True)):
        result_of(
            "map", "merge", mapped(tmp_path / "bare", bare, surveyed_s=surveyed_s), old, "--out", out, "--no-align"
        )
        assert (on_the_van(contents(out)[0]) > 1000) == stays


def test_several_sources_take_on_the_first_one_s_shades(tmp_path):
    road = [sheet((x, 0, 0), (x + 20, 5, 0), x) for x in (0, 10, 20)]
    brighter = [lambda points, x=x: stripes(points) + 3 * (points[:, 0] > x) for x in (99, 20, 20)]
    paths = [mapped(tmp_path / str(n), road[n], shade=brighter[n]) for n in range(3)]
    assert len(result_of("map", "merge", *paths, "--out", tmp_path / "out", "--no-align")["sources"]) == 2
    (points, ranks), (first, first_ranks) = contents(tmp_path / "out"), contents(paths[0])
    shared = (points[:, 0] > 11) & (points[:, 0] < 19)
    assert np.abs(ranks[shared] - first_ranks[KDTree(first).query(points[shared])[1]]).mean() < 8
    assert points[:, 0].max() > 39


def test_a_recording_is_merged_into_a_version_1_map_by_a_guess(recorded, request, tmp_path):
    bag, stored = recorded.write_bag(tmp_path / "drive.bag"), request.path.parents[2] / "maps/store/stored/map-1"
    options = ["--out", tmp_path / "out", "--pose-topic=odom", "--no-align", "--guess=456000 5428100 110 0 0 0 1"]
    result = result_of("map", "merge", stored, bag, *options)
    assert result["sources"][0]["date"].startswith("2023-11-14") and result["points"] > 50_000
    points = contents(tmp_path / "out")[0]
    assert KDTree(points).query(contents(stored)[0])[0].max() < 1e-6 and 80 < np.median(points[:, 1]) < 120


def test_a_source_in_another_coordinate_system_lands_in_the_first_one_s(request, tmp_path):
    truth, stored = sheet((5, 5, 0), (25, 8, 0), step_m=0.5), request.path.parents[2] / "maps/store/stored/map-1"
    x, y = pyproj.Transformer.from_crs("EPSG:32632", "EPSG:32631").transform(*(truth + CORNER)[:, :2].T)
    build_map([Cloud(np.column_stack([x, y, truth[:, 2] + CORNER[2]]), x, "EPSG:32631")], tmp_path / "west")
    result_of("map", "merge", stored, tmp_path / "west", "--out", tmp_path / "out", "--no-align")
    assert KDTree(contents(tmp_path / "out")[0]).query(truth)[0].max() < 0.06


def test_a_refused_or_interrupted_merge_leaves_the_old_map_whole(old, new, tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    (out := tmp_path / "map").write_bytes(old.read_bytes())
    far, dark = mapped(tmp_path / "far", VAN + 500), mapped(tmp_path / "dark", VAN, shade=None)
    for sources, cause in (
        ([far], "far: cannot be aligned .* do not overlap"),
        ([dark], "dark: has no intensity"),
        ([], "give another map"),
        ([out], "already uses that file"),
        ([__file__], "not an edgepose map"),
    ):
        assert re.search(cause, error_of("map", "merge", out, *sources, "--out", out))
    monkeypatch.setattr(merging, "reconcile", interrupt)
    assert app(["map", "merge", str(out), str(new), f"--out={out}", "--no-align"], standalone_mode=False) == 130
    assert out.read_bytes() == old.read_bytes() and set(tmp_path.iterdir()) == {out, far, dark}


@pytest.mark.parametrize("crs", ["EPSG:32632", "EPSG:2263", mgrs_square("54SUE"), None])
def test_an_exported_laz_holds_the_points_and_the_coordinate_system(tmp_path, crs):
    path = tmp_path / "map"
    build_map([Cloud(VAN + np.array([300_000, 60_000, 10]), VAN[:, 2], crs)], path)
    assert result_of("map", "export", path, "--out", tmp_path / "van.laz")["points"] == TileFile(path).point_count
    (cloud,), (points, ranks) = read_cloud(tmp_path / "van.laz"), contents(path)
    assert np.abs(cloud.points - CORNER - points).max() < 1e-3 and np.array_equal(cloud.intensity, ranks)
    assert is_same_system(cloud.crs, crs) if crs else cloud.crs is None


def test_an_area_is_exported_as_a_pcd_that_loses_no_precision(old, tmp_path):
    least, most = CORNER[:2] + np.array([[10, -3], [30, 20]])
    result_of("map", "export", old, "--out", tmp_path / "part.pcd", "--area", *least, *most)
    points, found = contents(old)[0] + CORNER, PointCloud.from_path(tmp_path / "part.pcd").numpy(("x", "y", "z"))
    assert found == pytest.approx(
        points[((points[:, :2] >= least - 1e-6) & (points[:, :2] < most - 1e-6)).all(axis=1)], abs=1e-6, rel=0
    )
    assert pyproj.CRS(next(read_cloud(tmp_path / "part.pcd")).crs).to_epsg() == 32632
    result_of("map", "export", old, "--out", tmp_path / "part.las", "--area", *least, *most)
    assert len(laspy.read(tmp_path / "part.las")) == len(found)


@pytest.mark.parametrize(
    ("name", "area", "cause"),
    [("a.ply", [], "must end in"), ("a.laz", [0, 0, 9, 9], "no point in that area"), ("a.pcd", [9, 0, 0, 9], "--area")],
)
def test_a_bad_export_writes_nothing(old, tmp_path, name, area, cause):
    assert cause in error_of("map", "export", old, "--out", tmp_path / name, *(["--area", *area] if area else []))
    assert not list(tmp_path.iterdir())


def test_inspect_gives_area_and_density_and_a_picture_with_north_up(tmp_path):
    path = mapped(tmp_path / "map", np.vstack([sheet((0, 0, 0), (60, 40, 0), step_m=0.25), VAN + np.array([0, 30, 0])]))
    facts = result_of("inspect", path, "--picture", tmp_path / "above.png")
    assert facts["area_m2"] == pytest.approx(2400, rel=0.05) and facts["date"] is None
    assert facts["points_per_m2"] == pytest.approx(facts["points"] / 2400, rel=0.05)
    rows, columns = np.nonzero(np.ptp(cv2.imread(str(tmp_path / "above.png")), axis=2) > 30)
    middle = facts["picture"]["top_left"] + facts["picture"]["pixel_m"] * np.array([columns.mean(), -rows.mean()])
    assert middle - CORNER[:2] == pytest.approx([26, 30], abs=0.3)
    assert "is no map" in error_of("inspect", tmp_path / "above.png", "--picture", tmp_path / "other.png")
