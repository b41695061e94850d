"""Cabin references and keyframe databases. The files in `stored/` are named by their format, and must always open."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from edgepose import CabinReference, Camera, EdgeposeError, Keyframes, Pose, read_cabin_reference
from edgepose.kernels.pair.landmarks import Landmarks
from edgepose.maps.store.keyframe import Keyframe, decode_keyframe
from edgepose.maps.store.keyframe_file import write_keyframes

CAMERA = Camera(160, 120, 50.0, 51.0, 79.5, 59.5, "fisheye", (0.1, 0.0, 0.0, 0.0))
KEYFRAME = Keyframe(
    CAMERA,
    np.add.outer(np.arange(120), np.arange(160) // 2).astype(np.uint8),
    Pose.from_quaternion([456_000.125, 5_428_000.25, 1], [0.5, 0.5, 0.5, 0.5]),
    np.tile(np.arange(-8, 8) / 4, 12 * 384).reshape(12, 16, 384),
    Landmarks(np.array([[10.0, 20]]), np.array([1.5]), np.array([0.25]), np.array([[0.5, -0.5]])),
    np.arange(192.0),
    0.01,
)


def write(kind, path):
    if kind == "cabin":
        CabinReference(CAMERA.scaled(2), KEYFRAME).save(path)
    else:
        write_keyframes(path, np.ones((16, 384)), [(KEYFRAME, np.arange(96))])


def read(kind, path):
    if kind == "cabin":
        reference = read_cabin_reference(path)
        assert reference.camera == CAMERA.scaled(2)
        return reference.keyframe
    with Keyframes(path) as keyframes:
        assert keyframes.signatures.tolist() == [list(range(96))] and keyframes.words.all()
        return decode_keyframe(keyframes.record(0))


@pytest.mark.parametrize("kind", ["cabin", "keyframes"])
@pytest.mark.parametrize("stored", [False, True])
def test_opens_whole(tmp_path, kind, stored):
    write(kind, tmp_path / "file")
    keyframe = read(kind, Path(__file__).parent / "stored" / f"{kind}-1" if stored else tmp_path / "file")
    assert (keyframe.camera, keyframe.log_scale_sigma) == (CAMERA, 0.01)
    assert max(keyframe.world_from_camera.distance_to(KEYFRAME.world_from_camera)) < 1e-9
    assert np.abs(keyframe.grey.astype(int) - KEYFRAME.grey).max() <= (kind == "keyframes")
    assert np.array_equal(keyframe.features, KEYFRAME.features) and np.array_equal(
        keyframe.patch_ranges_m, np.arange(192)
    )
    assert np.column_stack(list(vars(keyframe.landmarks).values())).tolist() == [[10, 20, 1.5, 0.25, 0.5, -0.5]]


GROWN = replace(KEYFRAME, world_from_camera=Pose.identity(), covariance=np.diag(np.arange(1.0, 7)))


@pytest.mark.parametrize("stored", [False, True])
def test_a_grown_reference_opens_whole(tmp_path, stored):
    CabinReference(CAMERA, KEYFRAME, (GROWN,)).save(tmp_path / "file")
    reference = read_cabin_reference(Path(__file__).parent / "stored" / "cabin-2" if stored else tmp_path / "file")
    (grown,) = reference.grown
    assert np.array_equal(grown.covariance, GROWN.covariance) and not reference.keyframe.covariance.any()
    assert np.array_equal(grown.grey, KEYFRAME.grey) and not grown.world_from_camera.position.any()


@pytest.mark.parametrize("kind", ["cabin", "keyframes"])
@pytest.mark.parametrize(
    ("spoil", "said"),
    [
        (lambda content: b"", "not a"),
        (lambda content: content[:-9], "damaged"),
        (lambda content: content[:900] + b"damage" + content[906:], "damaged"),
        (lambda content: content[:8] + b"\x03" + content[9:], "upgrade edgepose"),
    ],
)
def test_a_bad_file_is_named(tmp_path, kind, spoil, said):
    write(kind, tmp_path / "file")
    (tmp_path / "file").write_bytes(spoil((tmp_path / "file").read_bytes()))
    with pytest.raises(EdgeposeError, match=f"file: .*{said}"):
        read(kind, tmp_path / "file")


@pytest.mark.parametrize("change", [{"grey": KEYFRAME.grey[:9]}, {"patch_ranges_m": np.ones(3)}])
def test_a_reference_that_is_whole_but_was_written_wrongly_is_named(tmp_path, change):
    CabinReference(CAMERA, replace(KEYFRAME, **change)).save(tmp_path / "file")
    with pytest.raises(EdgeposeError, match="file: "):
        read_cabin_reference(tmp_path / "file")
