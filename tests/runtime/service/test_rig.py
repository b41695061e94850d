"""A real service with two road cameras and a state, through the loss of a camera and a power cut."""

import json

import numpy as np
import pyproj
import pytest

from edgepose import read_poses
from edgepose.maps.build.from_clouds import build_map
from edgepose.runtime.replay.run_footage import open_recording
from edgepose.runtime.tools.cli.demo_service import picture_from
from edgepose.sim import drives
from tests.commands import result_of
from tests.rig import REAR, Driver, Rig, pose_of

ORIGIN = 49.0, 8.4


class RigDriver(Driver):
    """The rear camera fires with the front one, unless that is lost."""

    has_front = True

    def __init__(self, rig, world):
        super().__init__(rig, world)
        self._rear = [picture_from(world.shuttle, place, REAR) for place in range(world.shuttle.places)]
        self._origin = rig.clock.monotonic()

    def send_picture(self, picture, stamp):
        if self.has_front:
            self.rig.send_image(picture, capture_ns=stamp)
        self.rig.send_image(self._rear[self.world.shuttle.place(self.frame)], "rear", capture_ns=stamp)

    def until_heard(self, condition):
        def has_come():
            self.step()
            return condition()

        return self.rig.until(has_come)


def measured(messages):
    return [message for message in messages if message["status"] == "measured"]


@pytest.fixture(scope="module")
def live(world, tmp_path_factory):
    folder = tmp_path_factory.mktemp("rig")
    build_map(drives.survey_all_round(world.shuttle.street, world.shuttle.seed), folder / "map")
    tables = world.table(folder / "map") + f'last_pose = "{folder}/last.json"\n' + world.rear_table()
    tables += f"[state]\nrate_hz = 50\n[gnss]\norigin = {list(ORIGIN)}\n"
    (folder / "last.json").write_bytes(bytes(100))
    with Rig(tables, options=["--record", folder / "run.mcap"]) as rig:
        driver = RigDriver(rig, world)
        driver.until_heard(lambda: min(len(measured(rig.answers(0, name))) for name in ("lidar", "rear")) > 8)
        driver.check_contract()
        driver.has_front, driver.lost_at = False, len(rig.heard)
        driver.until_heard(lambda: len(measured(rig.answers(driver.lost_at, "rear"))) > 8)
        driver.sensors, driver.ended_at = rig.health["sensors"], len(rig.heard)
        driver.check_contract("rear")
        last = pose_of(measured(rig.answers(0, "rear"))[-1]).position
        rig.until(lambda: b"version" in (text := (folder / "last.json").read_bytes()) and is_near(text, last))
        rig.clock.sleep(1.2)  # for the recording's next sync
        rig.process.kill()
        driver.log = rig.log.read_text()
        (folder / "service.toml").write_text(rig.config.read_text())
    driver.folder, driver.tables = folder, tables
    return driver


def is_near(text, position):
    return np.linalg.norm(json.loads(text)["position"] - position) < 0.5


def test_the_state_is_invalid_until_a_start_and_has_no_gap_when_a_camera_is_lost(live):
    states = [message for message in live.rig.heard[: live.ended_at] if message["topic"] == "state"]
    assert (np.diff([state["seq"] for state in states]) == 1).all()
    assert (states[0]["status"], states[0]["position"], states[0]["velocity"]) == ("invalid", None, None)
    assert {state["status"] for state in states if state["heard_ns"] > live.rig.heard[live.lost_at]["heard_ns"]} == {
        "predicted"
    }
    assert (live.sensors["lidar"], live.sensors["rear"], live.sensors["odometry"]) == ("silent", "ok", "ok")


def test_the_state_has_the_true_pose_speed_and_degrees(live):
    stamps, truths = zip(*live.truths.items(), strict=True)
    path = np.array([truth.position for truth in truths])
    states = [s for s in live.rig.states(live.lost_at) if stamps[0] < s["capture_ns"] < stamps[-1]]
    true = np.transpose([np.interp([state["capture_ns"] for state in states], stamps, axis) for axis in path.T])
    assert np.median(np.linalg.norm([state["position"] for state in states] - true, axis=1)) < 0.3
    speeds = np.interp([s["capture_ns"] for s in states], stamps, np.gradient(path[:, 0], np.array(stamps) / 1e9))
    assert np.median(np.abs([state["velocity"][0] for state in states] - speeds)) < 0.5
    for state in states:
        distance_m = pyproj.Geod(ellps="WGS84").inv(*ORIGIN[::-1], state["longitude"], state["latitude"])[2]
        assert distance_m == pytest.approx(np.hypot(*state["position"][:2]), abs=1e-3)
        assert (state["latitude"] > ORIGIN[0], state["child_frame"]) == (state["position"][1] > 0, "vehicle")


def test_each_pose_has_a_protection_level_that_holds(live):
    for message in live.rig.answers() + live.rig.answers(0, "rear"):
        assert (message["protection_m"] is None) == (message["status"] == "invalid")
    for message in measured(live.rig.answers(0, "rear")):
        assert pose_of(message).distance_to(live.truths[message["capture_ns"]])[0] < message["protection_m"] < 3


def test_health_has_each_cameras_calibration_and_the_log_the_weights_licence(live):
    for camera in live.rig.health["cameras"].values():
        assert camera["calibration"]["focal_scale"] == pytest.approx(1, abs=0.02)
    assert "lidar: the matcher is " in live.log and "Licence: " in live.log
    assert "lidar, rear: no time_offset_ms is given" in live.log
    assert "starting without the last pose" in live.log


@pytest.mark.parametrize("only", [[], ["--camera=rear"]])
def test_its_recording_replays_to_the_live_poses(live, only):
    out, run = live.folder / "poses.txt", live.folder / "run.mcap"
    summary = result_of("replay", run, f"--offline={live.folder}/service.toml", f"--out={out}", *only)
    heard = measured(live.rig.answers(0, "rear") + live.rig.answers() * (not only))
    assert summary["differing"] == 0 and len(read_poses(out).stamps) == len(heard)
    assert max(open_recording(run, "rear").vehicle_from_camera().distance_to(REAR.vehicle_from_camera)) < 1e-6


def test_after_a_power_cut_it_starts_from_its_last_pose_alone(live, world):
    with Rig(live.tables) as rig:
        stood = world.shuttle.moment(live.frame).map_from_vehicle
        rng, picture = np.random.default_rng(0), world.pictures[world.shuttle.place(live.frame)]

        def parked():
            rig.clock.sleep(drives.FRAME_PERIOD_S)
            rig.send_image(picture ^ rng.integers(2, size=picture.shape, dtype=np.uint8))
            return measured(rig.answers())

        assert pose_of(rig.until(parked)[0]).distance_to(stood)[0] < 0.4
