"""The vehicle's tracker and a real estimator, on a simulated clock."""

import math

from edgepose import Fix, Odometry
from edgepose.runtime.integrity.status import Reason
from edgepose.runtime.replay.loop import Loop
from edgepose.runtime.tracking.channel import Channel, Ticket
from edgepose.runtime.tracking.tracker import RigTracker
from edgepose.runtime.tracking.vehicle import RigCamera, Vehicle
from edgepose.sim.shuttle import VEHICLE_FROM_CAMERA


class Drive:
    def __init__(self, localizer, step_ms, deadline_ms, mount=VEHICLE_FROM_CAMERA, wrong_m=0.4, start=None, **options):
        vehicle = Vehicle({"lidar": RigCamera(mount)})
        self.tracker = RigTracker(vehicle, 2.0, start and vehicle.from_camera(start), **options)
        self.requests, self._answers, self._wrong_m = [], [], wrong_m
        channel = Channel(self.tracker.policy("lidar"), deadline_ms / 1e3, 0.1, self._answers.append)
        self._loop = Loop({"lidar": channel}, {"lidar": self._measure}, step_ms)
        self._localizer, self._truths = localizer, []

    def _measure(self, image, request):
        self.requests.append((request, result := self._localizer.measure(image, request)))
        return result

    def frame(self, image, truth, *readings, stamp=None):
        stamp = len(self._truths) / 10 if stamp is None else stamp
        self._loop.advance(stamp)
        for reading in readings:
            self.tracker.aid(reading, stamp)
        self._loop.admit("lidar", Ticket(len(self._truths), stamp, stamp, image))
        self._truths.append(truth)

    def shuttle(self, world, frames, wheels=False, fix_error=0.0, spoil=lambda _, image: image):
        for number in range(frames):
            now = world.shuttle.moment(number)
            position = (now.fix + fix_error).tolist()
            readings = [Fix(capture_ns=0, position=position, heading_rad=now.heading_rad, speed_mps=now.speed_mps)]
            readings += [Odometry(capture_ns=0, speed_mps=now.speed_mps, yaw_rate_rps=now.yaw_rate_rps)] * wheels
            image = spoil(number, world.pictures[world.shuttle.place(number)])
            self.frame(image, now.map_from_vehicle @ VEHICLE_FROM_CAMERA, *readings)
        return self.reasons()

    def reasons(self):
        """Of each frame. No measured one may be wrong."""
        self._loop.advance(math.inf)
        estimates = {a.capture_ns: a.estimate for a in self._answers if a.estimate.reason is not Reason.NO_FRAME}
        for number, estimate in estimates.items():
            assert estimate.pose is None or estimate.pose.distance_to(self._truths[number])[0] < self._wrong_m
        return [estimates[number].reason for number in range(len(self._truths))]
