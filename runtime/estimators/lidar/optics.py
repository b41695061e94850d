"""What a fit says of the focal length and the rolling shutter, and what a weak one still says of the pose."""

import numpy as np

from edgepose.kernels.arrays import Floats
from edgepose.kernels.lidar.surface_climb import blur_weights, climb
from edgepose.runtime.estimators.lidar.fit import Fit
from edgepose.runtime.estimators.lidar.stage import STIFFNESS
from edgepose.runtime.estimators.request import Optics, OpticsEvidence

_BLURS = blur_weights(1.5, 1.0, 1.0, 0.7, 0.7)
_STIFFNESS = np.append(STIFFNESS, [1e4, 1e4])  # A step is about 1 % and 10 ms at most, where the image says little.


def optics_evidence(fit: Fit, given: Optics, scale: float) -> OpticsEvidence:
    """Climbs on with both set free. `scale` is that of the pose's covariance over the inverse of its information."""
    amounts = np.zeros(2)
    joint = climb(fit.surfaces, fit.camera_from_view.copy(), amounts, _BLURS, _STIFFNESS)
    coupling = np.linalg.solve(joint[:6, :6] + np.diag(STIFFNESS), joint[:6, 6:])
    information = (joint[6:, 6:] - joint[6:, :6] @ coupling) / scale
    # The points' step is minus the coupling, and the camera's is minus theirs.
    sensitivity = (fit.pose.rotation @ coupling.reshape(2, 3, 2)).reshape(6, 2)
    return OpticsEvidence(np.add(amounts, (given.focal_scale, given.readout_s)), information, sensitivity)


def information_across(covariance: Floats, loosest: Floats) -> Floats:
    """What is left if the pose may have slid any distance along a direction."""
    information = np.linalg.inv(covariance)
    along = information[:, :3] @ loosest
    return information - np.outer(along, along) / (along[:3] @ loosest)
