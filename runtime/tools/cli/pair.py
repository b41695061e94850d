"""`edgepose pair`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from edgepose.errors import EdgeposeError, blame
from edgepose.models.provider import Provider
from edgepose.runtime.integrity.status import Reason
from edgepose.runtime.tools.cli.options import (
    AlongRayOption,
    CameraOption,
    DepthUnitOption,
    JsonOption,
    ModelOption,
    ProviderOption,
)

if TYPE_CHECKING:
    from edgepose.kernels.geometry.pose import Pose
    from edgepose.runtime.estimators.bridge.pairing import Pairing

_CLIP_KEYS = ("score", "fault", "agreement", "interpose_score", "weight")
_UNCONFIRMED = (
    "No measured pose (unconfirmed): the images do not bear out the clips, which may show an invented scene. "
    "If a camera recorded one, give it as --real-video."
)


def pair(
    a: Annotated[Path, Argument(help="The image whose camera is the origin.")],
    b: Annotated[Path, Argument(help="The other image, from the same camera.")],
    camera: CameraOption,
    video: Annotated[
        list[Path] | None, Option(help="A clip between them, in either direction, perhaps generated. May be repeated.")
    ] = None,
    real_video: Annotated[
        list[Path] | None, Option(help="A clip between them that a camera recorded. May be repeated.")
    ] = None,
    generator: Annotated[
        str | None, Option(help="A command that makes a clip, with {first}, {last}, {caption} and {out}.")
    ] = None,
    caption: Annotated[
        list[str] | None, Option(help="For the generator, in place of our two. May be repeated.")
    ] = None,
    generator_timeout: Annotated[float, Option(min=0.1, max=86_400, help="Seconds for each clip.")] = 900.0,
    depth: Annotated[Path | None, Option(help="A 16-bit depth image of A, for a metric pose.")] = None,
    depth_unit: DepthUnitOption = 0.001,
    along_ray: AlongRayOption = False,
    model: ModelOption = None,
    provider: ProviderOption = Provider.AUTO,
    json: JsonOption = False,
) -> None:
    """Find the pose of B's camera in A's."""
    from edgepose.maps.readers.camera_file import read_camera
    from edgepose.maps.readers.depth_files import DepthFormat, read_range
    from edgepose.maps.readers.image_files import image_size, read_image
    from edgepose.maps.readers.video_files import sample_video
    from edgepose.models.pair import PairNetwork
    from edgepose.runtime.estimators.bridge.generator import CAPTIONS, Generator
    from edgepose.runtime.estimators.bridge.pairing import CLIP_FRAMES, relate
    from edgepose.runtime.estimators.pair.picture import optics_of
    from edgepose.runtime.tools.cli.output import explain, progress_bars

    calibration, paths = read_camera(camera, image_size(a)), list(video or [])
    with blame(camera, EdgeposeError):
        optics_of(calibration)
    first, second = (read_image(path, (calibration.width, calibration.height)) for path in (a, b))
    range_m = read_range(depth, calibration, DepthFormat(depth_unit, along_ray)) if depth else None
    network = PairNetwork(model, provider)
    if generator:
        for made in Generator(generator, caption or CAPTIONS, generator_timeout).clips(a, b):
            if isinstance(made, Path):
                paths.append(made)
            else:
                explain(f"The generator gave no clip. {made}")
        if len(paths) == len(video or []):
            raise EdgeposeError("--generator gave no clip at all")

    with progress_bars() as progress:
        clips = (sample_video(path, CLIP_FRAMES) for path in progress.track(paths, description="Reading clips"))
        real_clips = [sample_video(path, CLIP_FRAMES) for path in real_video or []]
        pairing = relate(calibration, first, second, clips, range_m, network, real_clips)
    _report(pairing, paths + (real_video or []), json)


def _report(pairing: "Pairing", paths: list[Path], json: bool) -> None:
    from edgepose.runtime.tools.cli.output import explain, to_json

    estimate, unverified, edges = pairing.estimate, pairing.unverified, pairing.edges
    chosen = None if pairing.clip is None else str(paths[pairing.clip])
    if estimate.reason is Reason.UNCONFIRMED:
        explain(_UNCONFIRMED)
    elif estimate.reason:
        explain(f"No pose ({estimate.reason.value}): {estimate.reason.explanation}")
    elif paths and not chosen:
        explain("Every clip is bad, so the pose is from the overlap of the pair alone.")
    if json:
        fields = {"status": estimate.status, "reason": estimate.reason, "metric": pairing.metric, "video": chosen}
        clips = [
            {"video": str(path)} | {key: getattr(clip, key) for key in _CLIP_KEYS} | _placed(clip.pose)
            for path, clip in zip(paths, pairing.clips, strict=False)
        ]
        spread = unverified and {"covariance": unverified.covariance, "spread_deg": unverified.spread_deg}
        checks = {
            "basis": pairing.basis,
            "unverified": _placed(unverified.pose) | spread if unverified and spread else None,
            "edges": edges and {"orientation": edges.pose.quaternion, "off_deg": edges.off_deg},
        }
        print(to_json(fields | _placed(estimate.pose) | {"covariance": estimate.covariance, "clips": clips} | checks))
        return
    for path, clip in zip(paths, pairing.clips, strict=False):
        verdict = clip.fault or f"score {clip.score:.3f}"
        print(f"{path}: {verdict}, agreement {clip.agreement:.2f}, InterPose score {clip.interpose_score:.3f}")
    print(estimate.status.value + (f", with {chosen} as the best clip" if chosen else ""))
    if estimate.pose:
        _print_pose("", estimate.pose, pairing.metric)
    elif unverified:
        _print_pose("unverified ", unverified.pose, pairing.metric)
        print(f"unverified spread {unverified.spread_deg:.1f} degrees")
    if edges:
        print(f"the nearest rotation that both images' edges allow is {edges.off_deg:.1f} degrees from the clips'")


def _placed(pose: "Pose | None") -> dict[str, object]:
    return {"position": pose and pose.position, "orientation": pose and pose.quaternion}


def _print_pose(prefix: str, pose: "Pose", metric: bool) -> None:
    scale = "in metres" if metric else "not metric: its length is the network's guess"
    print(prefix + "position {:.4f} {:.4f} {:.4f}".format(*pose.position), f"({scale})")
    print(prefix + "orientation {:.6f} {:.6f} {:.6f} {:.6f}".format(*pose.quaternion))
