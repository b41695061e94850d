"""Refines a lens from a bundle adjustment. An error in its calibration turns every shift into a false turn.

The unknown x is the change of the log focal length and of the first radial coefficient, in steps of 0.02.
With the adjustment's least cost c(x), which is sampled at six points, the step is Newton's on

    c(x) + 4 x_focal^2 + x_bend^2

Views that hardly turn tell the focal length poorly, so it changes only if that gains more than the coefficient alone.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from edgepose.kernels.arrays import Floats
from edgepose.kernels.geometry.camera import Camera

_UNIT, _PRIOR = 0.02, np.array([4.0, 1.0])  # A usual calibration is good to 1 % in its focal length.
_PROOF = 14.0  # as a chi-square: a step that gains less is not taken, so that a good calibration stays as it is
_LONGEST_STEP = 2.0


def changed(camera: Camera, step: Floats) -> Camera:
    log_focal, bend = (step * _UNIT).tolist()
    gain, distortion = float(np.exp(log_focal)), camera.distortion
    bent = (distortion[0] + bend, *distortion[1:]) if distortion else ()
    return replace(camera, fx=gain * camera.fx, fy=gain * camera.fy, distortion=bent)


def lens_step(cost_after: Callable[[Floats], float], so_far: Floats) -> Floats | None:
    """`cost_after` gives a chi-square for a step, and `so_far` is the sum of the earlier steps."""

    def total(x: float, y: float) -> float:
        step = np.array([x, y])
        return cost_after(step) + float(_PRIOR @ (so_far + step) ** 2)

    here, right, left, up, down, both = (total(*at) for at in ((0, 0), (1, 0), (-1, 0), (0, 1), (0, -1), (1, 1)))
    slope, mixed = np.array([right - left, up - down]) / 2, both - right - up + here
    curvature = up + down - 2 * here
    values, vectors = np.linalg.eigh([[right + left - 2 * here, mixed], [mixed, curvature]])
    step = -vectors @ (slope @ vectors / values.clip(min=2.0))  # The prior alone is curved so much.
    step /= max(float(np.linalg.norm(step)) / _LONGEST_STEP, 1.0)
    if not np.isfinite(step).all():
        return None
    bend = np.array([0, np.clip(-slope[1] / max(curvature, 2.0), -_LONGEST_STEP, _LONGEST_STEP)])
    whole, bent = total(*step), total(*bend)
    return step if min(here, bent) - whole > _PROOF else bend if here - bent > _PROOF else None
