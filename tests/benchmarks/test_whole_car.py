"""A rig's state, its start and its memory: a real service, through its sockets, at each drive's true rate. The
rows of accuracy and of starting also run on a simulated clock, where no other work on the computer can change them.

nuScenes has six cameras at 2 Hz and no sensors of its own here, so its GNSS and wheels are made from its truth, with a
car's errors. Its 5 Hz is the same drive played 2.5 times as fast. KITTI's odometry is its own.
"""

import os
import signal
import time
from dataclasses import replace
from functools import partial
from operator import itemgetter

import numpy as np
import pytest
from msgspec import structs

from edgepose import Fix, LidarMap, Localizer, Odometry, Status
from edgepose.maps.readers.pose_file import Trajectory
from edgepose.maps.store.tile_file import TileFile, write_tile_file
from edgepose.runtime.replay.feed import Exposure, readings_of
from edgepose.runtime.replay.playback import play
from edgepose.runtime.service.channels import Framing, make_tracker
from edgepose.runtime.service.config import Cabin, Networks
from edgepose.runtime.tools.bench.live import Heard, Hearing, live_service
from edgepose.runtime.tools.bench.rig import config_of, events_of, read_rig, write_simulated_rig
from edgepose.runtime.tools.campaign.aids import rate_at, with_aids
from edgepose.runtime.tools.campaign.course import Course, Stream
from edgepose.training import sources
from tests.benchmarks import pair_sets
from tests.cabins import Interior

STATE_HZ, STEP_MS = 100, 15.0
DEADLINE_MS = float(os.environ.get("EDGEPOSE_DEADLINE_MS", 50))  # A slow computer needs more.


@pytest.fixture(scope="module")
def nuscenes(tmp_path_factory):
    """On a map without intensity."""
    folder = tmp_path_factory.mktemp("nuscenes")
    sources._nuscenes(pair_sets.downloads(), folder)
    course = read_rig(folder / "nuscenes", 0)
    file = TileFile(course.map)
    write_tile_file(folder / "map", file.origin, False, ((int(k), file.read(n)) for n, k in enumerate(file._keys)))
    return without_imu(replace(course, map=folder / "map"))


@pytest.fixture(scope="module")
def nuscenes_5_hz(nuscenes):
    def sooner(stamp):
        return (stamp - nuscenes.span[0]) / 2.5

    streams = {
        name: replace(each, period_s=each.period_s / 2.5, shots=[(sooner(stamp), load) for stamp, load in each.shots])
        for name, each in nuscenes.streams.items()
    }
    truth = Trajectory({sooner(stamp): pose for stamp, pose in nuscenes.truth.poses.items()})
    return without_imu(with_aids(replace(nuscenes, streams=streams, truth=truth), np.random.default_rng(0)))


@pytest.fixture(scope="package")
def kitti(raw_drive):
    recording = raw_drive.recording
    mount = recording.vehicle_from_camera()
    mount = replace(mount, position=np.append(mount.position[:2], 1.65))  # The origin is put on the road.
    shots = [(stamp, lambda image=event: image) for stamp, event in raw_drive.events if isinstance(event, np.ndarray)]
    truth = Trajectory({stamp: pose @ mount.inverse() for stamp, pose in raw_drive.truth.poses.items()})
    streams = {"front": Stream(recording.camera(), mount, 0.1, shots)}
    return without_imu(Course(recording.path.name, raw_drive.folder / "map", streams, truth, [*readings_of(recording)]))


@pytest.fixture
def row(benchmark, tmp_path):
    """Runs a function of the folder, and shows the cells that it returns."""

    def run(cells):
        benchmark.extra_info["ours"] = "; ".join(benchmark.pedantic(cells, (tmp_path,), rounds=1))

    return run


def without_imu(course):
    return replace(course, readings=[each for each in course.readings if isinstance(each[1], Fix | Odometry)])


def only_odometry(course):
    return replace(course, readings=[each for each in course.readings if isinstance(each[1], Odometry)])


def cut(course, is_kept):
    streams = {n: replace(s, shots=[x for x in s.shots if is_kept(n, x[0])]) for n, s in course.streams.items()}
    return replace(course, streams=streams)


def live_config(course, folder):
    config = config_of(course, folder, Networks())
    further = {name: structs.replace(table, deadline_ms=DEADLINE_MS) for name, table in config.further.items()}
    return structs.replace(config, lidar=structs.replace(config.lidar, deadline_ms=DEADLINE_MS), further=further)


def through_sockets(course, folder):
    with live_service(live_config(course, folder)) as service:
        return service.hear(events_of(course))


def on_a_simulated_clock(course, folder, last_pose=None):
    config, answers, states = config_of(course, folder, Networks()), [], []
    tracker, framing = make_tracker(config, last_pose), Framing.of(config, "lidar")
    with LidarMap(course.map) as lidar_map:
        cameras = [stream.camera for stream in course.streams.values()]
        estimators = dict(zip(config.road, map(Localizer(lidar_map, cameras[0]).for_camera, cameras), strict=True))
        timing = STEP_MS, config.lidar.deadline_ms, 1 / config.lidar.rate_hz, STATE_HZ
        for camera, said in play(tracker, estimators, events_of(course)(), *timing):
            if camera:
                answers.append(Heard(framing.message(said), said.stamp, 1e3 * (said.given_at - said.stamp)))
            else:
                states.append(Heard(framing.state(0, said, None), said.stamp, 0.0))
    return Hearing(sum(len(stream.shots) for stream in course.streams.values()), answers, states, [])


@pytest.fixture(params=[through_sockets, on_a_simulated_clock], ids=["sockets", "replayed"])
def hear(request):
    return request.param


def errors_of(course, heard):
    """Along the vehicle's axes, in metres."""
    return np.reshape([course.true_pose(each.stamp).inverse().apply(each.pose.position) for each in heard], (-1, 3))


def tracked(hearing):
    """The states from the first with a pose on."""
    return hearing.states[next(n for n, each in enumerate(hearing.states) if each.pose) :]


def safety(course, hearing):
    measured = [each for each in hearing.answers if each.message.status is Status.MEASURED]
    posed = [each for each in hearing.answers + hearing.states if each.pose]
    misses = [each.pose.distance_to(course.true_pose(each.stamp)) for each in measured]
    wrong = sum(metres > 1 or radians > np.radians(5) for metres, radians in misses)
    beyond = np.sum(np.linalg.norm(errors_of(course, posed), axis=1) > [each.message.protection_m for each in posed])
    assert len(hearing.answers) == hearing.frames and wrong == 0
    frames = f"{len(measured)} of {hearing.frames} measured, {wrong} wrong"
    return f"{frames}, {beyond} of {len(posed)} beyond protection_m"


def accuracy(course, hearing):
    states = tracked(hearing)
    errors = errors_of(course, posed := [each for each in states if each.pose])
    gap_ms = 1e3 * np.diff([each.stamp for each in posed]).max()
    return [
        "state {:.3f} m at the median, {:.3f} m at 95 %".format(
            *np.percentile(np.linalg.norm(errors, axis=1), [50, 95])
        ),
        "95 % along {:.3f} m, sideways {:.3f} m".format(*np.percentile(np.abs(errors), 95, axis=0)),
        f"protection_m {np.median([each.message.protection_m for each in posed]):.2f} at the median",
        f"{len(states) - len(posed)} of {len(states)} invalid, longest gap {gap_ms:.0f} ms",
        safety(course, hearing),
        *(punctuality(hearing) if hearing.healths else ()),
    ]


def punctuality(hearing):
    lateness_ms = np.percentile(hearing.state_lateness_ms(STATE_HZ), [50, 99])
    yield "sent {:.2f} ms late at the median, {:.2f} at p99".format(*lateness_ms)
    yield f"{hearing.healths[-1].deadline_misses} frames answered late"


def first_pose(course, hearing):
    first = next((each for each in hearing.answers if each.message.status is Status.MEASURED), None)
    safety(course, hearing)
    return f"{first.stamp + first.latency_ms / 1e3 - course.span[0]:.2f} s" if first else "never"


@pytest.mark.parametrize("rig", ["nuscenes", "nuscenes_5_hz"])
def test_six_real_cameras(row, hear, request, rig):
    """Target: 0.08 m at the median, and 0.2 m at 95 %."""
    course = request.getfixturevalue(rig)
    row(lambda folder: accuracy(course, hear(course, folder)))


def test_six_simulated_cameras_on_a_map_from_another_day(row, hear, tmp_path):
    """Target: 0.10 m at 95 %, sideways and along the road."""
    course = without_imu(read_rig(write_simulated_rig(tmp_path / "rig", 7, 7.0), 7))
    row(lambda folder: accuracy(course, hear(course, folder)))


def test_each_camera_lost_in_turn(row, hear, nuscenes_5_hz):
    """Target: no gap in the state, and no wrong pose."""
    names, (first, last) = list(nuscenes_5_hz.streams), nuscenes_5_hz.span
    course = cut(
        nuscenes_5_hz, lambda name, stamp: names.index(name) != (stamp - first - 1) // ((last - first - 1) / 6)
    )
    row(lambda folder: accuracy(course, hear(course, folder)))


def test_the_state_of_one_camera_and_odometry(row, hear, kitti):
    """Target: the error changes by under 0.02 m a step at p99, the speed is within 0.1 m/s, and it is sent within 2 ms.

    The fixes end once it has had time to start. The true speed is the recording's own, which the odometry gives too,
    so that of the true poses stands beside it.
    """
    early = [(stamp, each) for stamp, each in kitti.readings if isinstance(each, Odometry) or stamp < kitti.span[0] + 1]
    course = replace(kitti, readings=early)

    def cells(folder):
        hearing = hear(course, folder)
        states = [each for each in tracked(hearing) if each.pose]
        errors = [each.pose.position - course.true_pose(each.stamp).position for each in states]
        steps_m = np.linalg.norm(np.diff(errors, axis=0), axis=1)
        stamps, speeds = np.transpose([(each.stamp, each.message.velocity[0]) for each in states])
        own = np.interp(stamps, *np.transpose([(t, each.speed_mps) for t, each in early if isinstance(each, Odometry)]))
        posed = [np.linalg.norm(rate_at(course, stamp)[:3]) for stamp in stamps]
        speed = "speed at 95 % within {:.3f} m/s of the recording's, {:.3f} of its poses'"
        return [
            f"error steps by {np.percentile(steps_m, 99):.4f} m at p99",
            speed.format(*np.percentile(np.abs(speeds - [own, posed]), 95, axis=1)),
            f"after the first 2 s, within {np.abs(speeds - own)[stamps > course.span[0] + 2].max():.3f} of the first",
            *accuracy(course, hearing),
        ]

    row(cells)


def starts_from_bad_fixes(hear, course, folder):
    course = cut(course, lambda _, stamp: stamp < course.span[0] + 3)
    for name, bearing in (("ahead", 0.3), ("aside", -1.9)):
        readings = list(only_odometry(course).readings)
        for stamp in np.arange(*course.span, 0.2).tolist():
            pose = course.true_pose(stamp)
            position = pose.apply(15 * np.array([np.cos(bearing), np.sin(bearing), 0]))[:2].tolist()
            heading_rad = float(np.arctan2(pose.rotation[1, 0], pose.rotation[0, 0]) + 0.05)
            readings.append((stamp, Fix(capture_ns=0, position=position, heading_rad=heading_rad, sigma_m=10)))
        misled = replace(course, readings=sorted(readings, key=itemgetter(0)))
        yield f"{name}: {first_pose(misled, hear(misled, folder))}"


def start_after_a_power_cut(hear, course, folder):
    """With no GNSS, and a vehicle that is at full speed from the first frame."""
    cut_at = course.span[0] + 2
    before = cut(course, lambda _, stamp: stamp < cut_at)
    after = only_odometry(cut(course, lambda _, stamp: cut_at <= stamp < cut_at + 2))
    after = after.since(after.span[0])
    if hear is on_a_simulated_clock:
        last = [each for each in hear(before, folder).answers if each.message.status is Status.MEASURED][-1]
        return f"after a power cut: {first_pose(after, hear(after, folder, last.pose))}"
    config = live_config(course, folder)
    config = structs.replace(config, lidar=structs.replace(config.lidar, last_pose=folder / "last-pose.json"))
    with live_service(config) as service:
        service.hear(events_of(before))
        time.sleep(0.5)
        os.kill(service.process.pid, signal.SIGKILL)
    with live_service(config) as service:
        return f"after a power cut: {first_pose(after, service.hear(events_of(after)))}"


def first_poses(hear, course, folder):
    return [*starts_from_bad_fixes(hear, course, folder), start_after_a_power_cut(hear, course, folder)]


def test_a_rigs_first_pose(row, hear, nuscenes_5_hz):
    """Target: 2 s from a fix that is 15 m off, and 1 s after a power cut."""
    row(partial(first_poses, hear, nuscenes_5_hz))


@pytest.mark.parametrize("raw_drive", ["0009"], indirect=True)
def test_one_cameras_first_pose(row, hear, kitti):
    row(partial(first_poses, hear, kitti))


def test_memory_with_six_cameras_and_the_cabin(row, nuscenes_5_hz, pair_network, tmp_path):
    """Target: 500 MB. The cabin's camera jumps now and then, so that its network runs too."""
    course, interior = cut(nuscenes_5_hz, lambda _, stamp: stamp < 5), Interior(1)
    interior.reference(pair_network, True).save(tmp_path / "reference")
    poses = [*map(interior.swung, range(8)), interior.moved(0, 0, 0, 30, -40, 0)]
    images = [interior.shot(pose).image for pose in poses]
    cabin = [(n / 30, Exposure("cabin", lambda n=n: images[n % len(images)])) for n in range(150)]

    def cells(folder):
        config = structs.replace(config_of(course, folder, Networks()), cabin=Cabin(reference=tmp_path / "reference"))
        with live_service(config) as service:
            hearing = service.hear(lambda: sorted([*events_of(course)(), *cabin], key=itemgetter(0)))
            used = service.footprint()
        measured = {name: camera.measured for name, camera in hearing.healths[-1].cameras.items()}
        return [f"{used.resident_mb} MB, {used.peak_mb} MB at the peak", f"ready in {used.startup_s} s", f"{measured}"]

    row(cells)
