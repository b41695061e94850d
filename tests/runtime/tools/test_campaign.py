"""A quick slice of the fault campaign, and that its judge can tell right from wrong."""

import json
from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from edgepose.maps.readers.pose_file import Trajectory
from edgepose.runtime.tools.campaign.course import Course, Stream
from edgepose.runtime.tools.campaign.driving import Driver
from edgepose.runtime.tools.campaign.faults import FAULTS, Fault
from edgepose.runtime.tools.campaign.runs import runs_on
from edgepose.runtime.tools.campaign.tally import Tally, failures_of
from edgepose.sim.drives import CAMERA, FRAME_PERIOD_S
from edgepose.sim.shuttle import VEHICLE_FROM_CAMERA
from tests import commands

BY_NAME = {fault.name: fault for fault in FAULTS}


@pytest.fixture(scope="module")
def run_with(world, matcher):
    stamps = dict(enumerate((np.arange(len(world.pictures)) * FRAME_PERIOD_S).tolist()))
    shots = [(stamp, partial(world.pictures.__getitem__, frame)) for frame, stamp in stamps.items()]
    truth = Trajectory({stamp: world.shuttle.moment(frame).map_from_vehicle for frame, stamp in stamps.items()})
    streams = {"front": Stream(CAMERA, VEHICLE_FROM_CAMERA, FRAME_PERIOD_S, shots)}
    course, driver = Course("shuttle", world.folder / "map", streams, truth), Driver(matcher)
    return lambda fault: next(runs_on(course, [fault], 0, driver))


@pytest.mark.parametrize(
    ("name", "least_valid", "is_named"),
    [
        ("sound", 0.9, False),
        ("sound-parked", 0.9, False),
        ("wheels-kmh", 0.8, True),
        ("wheels-reversed-always", 0.8, True),
        ("imu-axes", 0.8, None),
        ("camera-frozen", 0, True),
        ("keyframes-5km", 0, False),
        ("late-100ms", 0.8, None),
    ],
)
def test_no_fault_gives_a_wrong_pose_or_an_error_beyond_its_bound(run_with, name, least_valid, is_named):
    tally = Tally.of([run := run_with(BY_NAME[name])])
    assert failures_of(run) == [] and tally.valid >= least_valid * tally.frames and tally.frames > 10
    assert is_named is None or (tally.named.max_s <= 2) == is_named


def test_a_fault_that_nothing_could_notice_is_counted_as_wrong(run_with):
    def map_elsewhere(course, _):
        moved = {stamp: pose.moved(np.array([0, 1.5, 0, 0, 0, 0])) for stamp, pose in course.truth.poses.items()}
        return replace(course, truth=Trajectory(moved))

    tally = Tally.of([run := run_with(Fault("elsewhere", map_elsewhere))])
    assert tally.wrong == tally.valid > 20 and tally.protection.exceeded > 40 and tally.covered_measured == 0
    assert tally.recovered.runs == 0 and len(failures_of(run)) == 2


def test_the_command_takes_a_drive_that_has_no_mount(drive, tmp_path):
    options = ["--only=sound", "--only=*-unplugged", f"--details={tmp_path}/details"]
    printed = commands.result_of("campaign", drive.map.parent, *options)
    lines = [json.loads(line) for line in (tmp_path / "details").read_text().splitlines()]
    assert list(printed["faults"]) == ["sound", "camera-unplugged"] and printed["all"]["wrong"] == 0
    assert printed["faults"]["sound"]["valid"] >= 9 and printed["faults"]["camera-unplugged"]["frames"] == 0
    assert sum(line["protection_m"] is not None for line in lines) == printed["all"]["protection"]["poses"]


def test_an_unknown_fault_is_refused_with_the_known_ones():
    assert "wheels-kmh" in commands.error_of("campaign", "--only=wheel")
