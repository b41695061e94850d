"""What is said about each frame. It needs no NumPy, so that a subscriber starts quickly."""

from enum import Enum


class Status(str, Enum):
    MEASURED = "measured"
    PREDICTED = "predicted"  # only from the service
    INVALID = "invalid"


class Reason(str, Enum):
    """Why a frame has no measured pose."""

    NO_GUESS = "no_guess"
    BLANK_IMAGE = "blank_image"
    EMPTY_MAP = "empty_map"
    NO_MATCH = "no_match"
    AMBIGUOUS = "ambiguous"
    NO_GRIP = "no_grip"
    JUMP = "jump"
    OUTLIER = "outlier"
    BAD_CLIPS = "bad_clips"
    UNCONFIRMED = "unconfirmed"
    NO_FRAME = "no_frame"
    FROZEN_IMAGE = "frozen_image"
    BAD_IMAGE = "bad_image"
    LATE_INPUT = "late_input"
    SUPERSEDED = "superseded"
    SKIPPED = "skipped"
    TIMEOUT = "timeout"
    WORKER_DOWN = "worker_down"
    MAP_FAULT = "map_fault"

    @property
    def explanation(self) -> str:
        return _EXPLANATIONS[self]


_EXPLANATIONS = {
    Reason.NO_GUESS: "no guess, fix or keyframe says where to look",
    Reason.BLANK_IMAGE: "the image shows nothing",
    Reason.EMPTY_MAP: "almost no map point is in view of the guess, which must be map from camera, with z forward",
    Reason.NO_MATCH: "the image does not fit the map near the guess or the fix, or the reference view, or any keyframe",
    Reason.AMBIGUOUS: "poses far apart fit about equally well",
    Reason.NO_GRIP: "the view does not fix the position well enough, as in a tunnel, or with too vague a scale",
    Reason.JUMP: "the best pose is too far from the guess",
    Reason.OUTLIER: "the pose does not fit the motion so far",
    Reason.BAD_CLIPS: "the images alone do not match, and every clip is bad",
    Reason.UNCONFIRMED: "a candidate pose waits for later frames to bear it out",
    Reason.NO_FRAME: "the camera is silent",
    Reason.FROZEN_IMAGE: "the camera's picture stands still while the vehicle moves",
    Reason.BAD_IMAGE: "the image cannot be decoded at the calibration's size",
    Reason.LATE_INPUT: "the frame arrived too late for its deadline",
    Reason.SUPERSEDED: "a newer frame took its place",
    Reason.SKIPPED: "the time went to another camera of the rig",
    Reason.TIMEOUT: "the estimator did not finish before the deadline",
    Reason.WORKER_DOWN: "the worker is starting, or has failed",
    Reason.MAP_FAULT: "a tile of the map is damaged or cannot be read",
}
