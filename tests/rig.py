"""A real service in its own processes, and an outside client that knows only docs/messages.md."""

import subprocess
import sys
import tempfile
import threading
import time
import zlib
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import msgpack
import numpy as np
import zmq

from edgepose import Pose
from edgepose.maps.build.from_clouds import build_map
from edgepose.maps.readers.camera_file import write_camera
from edgepose.sim import drives
from edgepose.sim.rig import RIG
from edgepose.sim.shuttle import VEHICLE_FROM_CAMERA, Shuttle
from tests.patient_clock import PatientClock, RealClock

EDGEPOSE = [sys.executable, "-c", "from edgepose.runtime.tools.cli import main; main()"]
REAR = RIG["back"]
PATIENCE_S = 300  # Tests wait for what must happen, and time nothing.


@dataclass
class World:
    folder: Path
    shuttle: Shuttle
    pictures: list

    @staticmethod
    def make(folder, seed, places):
        shuttle = Shuttle(seed, places)
        write_camera(folder / "camera.yaml", drives.CAMERA)
        build_map(drives.survey(shuttle.street, seed), folder / "map")
        return World(folder, shuttle, [shuttle.picture(place) for place in range(places)])

    def table(self, map_path=None, deadline_ms=200):
        position, orientation = VEHICLE_FROM_CAMERA.position.tolist(), VEHICLE_FROM_CAMERA.quaternion.tolist()
        return (
            f'[lidar]\nmap = "{map_path or self.folder / "map"}"\ncamera = "{self.folder / "camera.yaml"}"\n'
            f"deadline_ms = {deadline_ms}\nmount = {{ position = {position}, orientation = {orientation} }}\n"
        )

    def rear_table(self, deadline_ms=200):
        write_camera(self.folder / "rear.yaml", REAR.camera)
        mount = REAR.vehicle_from_camera
        return (
            f'[cameras.rear]\ncamera = "{self.folder}/rear.yaml"\ndeadline_ms = {deadline_ms}\n'
            f"mount = {{ position = {mount.position.tolist()}, orientation = {mount.quaternion.tolist()} }}\n"
        )


def pose_of(message):
    return Pose.from_quaternion(message["position"], message["orientation"])


class Rig(ExitStack):
    """`heard` holds every message, with its `topic` and `heard_ns`. Stamps are on `clock`, which waits for the service
    unless `is_timed`. Each of the service's processes first runs `prelude`."""

    def __init__(self, tables, sockets="", environment=None, options=(), prelude="", is_timed=False):
        super().__init__()
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="ep")))  # A socket's path is short.
        self.poses, self.inputs = f"ipc://{self.folder}/poses", f"ipc://{self.folder}/inputs"
        self.config, self.log = self.folder / "service.toml", self.folder / "log"
        sockets = (sockets or 'poses = "{poses}"\ninputs = "{inputs}"').format(poses=self.poses, inputs=self.inputs)
        self.config.write_text(f"{tables}\n[sockets]\n{sockets}\n")
        self.heard, self.intruders, self._stamp, self._done = [], [], 0, threading.Event()
        self.clock = RealClock() if is_timed else PatientClock(self.folder / "clock", prelude, self._not_waited_for)
        self.callback(self.clock.close)
        self.context = zmq.Context()
        self.callback(self.context.destroy, 0)
        self.sender = self.pusher()
        listener = threading.Thread(target=self._listen, daemon=True)  # or a test that fails early would hang pytest
        listener.start()
        self.callback(listener.join)
        self.callback(self._done.set)
        with self.log.open("w") as log:
            command = [*EDGEPOSE, "run", self.config, *options]
            self.process = subprocess.Popen(command, stderr=log, env=self.clock.environment | (environment or {}))
        self.callback(self.process.wait)
        self.callback(self.process.terminate)

    def __enter__(self):
        try:
            self.until(lambda: self.health and self.health["state"] == "running")
        except BaseException:
            self.close()
            raise
        return self

    def _not_waited_for(self):
        cameras = self.health["cameras"].values() if self.health else ()
        return [*self.intruders, *(camera["worker_pid"] for camera in cameras if camera["state"] == "starting")]

    def stamp(self):
        """Now, but distinctly after the last."""
        self._stamp = max(self.clock.monotonic_ns(), self._stamp + 2000)
        return self._stamp

    def pusher(self):
        socket = self.context.socket(zmq.PUSH)
        socket.connect(self.inputs)
        return socket

    @property
    def health(self):
        return next((message for message in reversed(self.heard) if message["topic"] == "health"), None)

    def answers(self, since=0, camera="lidar"):
        return [message for message in self.heard[since:] if message["topic"] == f"pose.{camera}"]

    def states(self, since=0):
        return [message for message in self.heard[since:] if message["topic"] == "state"]

    def until(self, condition):
        end = time.monotonic() + PATIENCE_S
        while not (result := condition()):
            assert time.monotonic() < end and self.process.poll() is None, self.log.read_text()
            time.sleep(0.005)
        return result

    def send(self, topic, *pixels, **fields):
        fields = {"version": 1, "capture_ns": self.stamp()} | fields
        self.sender.send_multipart([topic.encode(), msgpack.packb(fields), *pixels], copy=False)
        return fields["capture_ns"]

    def send_image(self, image, camera="lidar", **fields):
        header = {"encoding": "bgr" if image.ndim == 3 else "grey", "width": image.shape[1], "height": image.shape[0]}
        return self.send(f"frame.{camera}", image, **header | fields)

    def _listen(self):
        with self.context.socket(zmq.SUB) as socket:
            socket.subscribe("")
            socket.reconnect_ivl = 10
            socket.connect(self.poses)
            while not self._done.is_set():
                if socket.poll(50):
                    topic, payload = socket.recv_multipart()
                    heard_ns, message = self.clock.monotonic_ns(), msgpack.unpackb(payload)
                    message["intact"] = list(message)[-1] == "crc" and message["crc"] == zlib.crc32(
                        topic + payload[:-4]
                    )
                    self.heard.append(message | {"topic": topic.decode(), "heard_ns": heard_ns})


class Driver:
    """Drives the world's shuttle past a rig at its true rate, and checks what is said of each frame."""

    def __init__(self, rig, world):
        self.rig, self.world, self.truths = rig, world, {}
        self._origin, self.frame = rig.clock.monotonic(), -1

    def send_aids(self, moment, stamp):
        self.rig.send("gnss", capture_ns=stamp, position=moment.fix.tolist(), heading_rad=moment.heading_rad, sigma_m=1)
        self.rig.send("odometry", capture_ns=stamp, speed_mps=moment.speed_mps, yaw_rate_rps=moment.yaw_rate_rps)

    def send_picture(self, picture, stamp):
        self.rig.send_image(picture, capture_ns=stamp)

    def step(self):
        """Sends the next frame that is not yet due, and returns its stamp."""
        clock = self.rig.clock
        self.frame = max(self.frame + 1, int((clock.monotonic() - self._origin) / drives.FRAME_PERIOD_S) + 1)
        due, shuttle = self._origin + self.frame * drives.FRAME_PERIOD_S, self.world.shuttle
        moment = shuttle.moment(self.frame)
        clock.sleep(max(due - clock.monotonic(), 0))
        stamp = round(1e9 * due)
        self.truths[stamp] = moment.map_from_vehicle
        self.send_aids(moment, stamp)
        self.send_picture(self.world.pictures[shuttle.place(self.frame)], stamp)
        return stamp

    def answer(self):
        since, stamp = len(self.rig.heard), self.step()
        return self.rig.until(lambda: [m for m in self.rig.answers(since) if m["capture_ns"] == stamp])[0]

    def until(self, **wanted):
        """Drives on until a frame's answer has these values."""
        end, said = time.monotonic() + PATIENCE_S, []
        while time.monotonic() < end:
            answer = self.answer()
            if wanted.items() <= answer.items():
                return answer
            said.append(answer["reason"])
        raise AssertionError(f"never {wanted}, but {said[-30:]}\n{self.rig.log.read_text()}")

    def check_contract(self, camera="lidar"):
        """One message a frame, none lost or damaged, and no pose that is wrong or stale."""
        self.rig.until(lambda: self.truths.keys() <= {m["capture_ns"] for m in self.rig.answers(0, camera)})
        heard = self.rig.answers(0, camera)
        assert all(message["intact"] for message in self.rig.heard)
        assert (np.diff([message["seq"] for message in heard]) == 1).all()
        answers = [message for message in heard if message["capture_ns"] in self.truths]
        assert len(answers) == len(self.truths)
        for message in answers:
            truth = self.truths[message["capture_ns"]]
            if message["status"] == "invalid":
                assert message["position"] is message["orientation"] is message["covariance"] is None
                continue
            covariance, said = np.reshape(message["covariance"], (6, 6)), (message["status"], message["reason"])
            assert pose_of(message).squared_sigmas_to(truth, covariance) < 60, (said, truth.step_to(pose_of(message)))
            if message["status"] == "measured":
                assert pose_of(message).distance_to(truth)[0] < 0.4
                assert message["reason"] is None
