"""Prepares the backbone from its published weights, without PyTorch."""

import hashlib
from pathlib import Path

from huggingface_hub import hf_hub_download
from safetensors.numpy import load

from edgepose.errors import EdgeposeError, blame
from edgepose.models.backbone_graph import KEPT_EXACT, build_backbone
from edgepose.models.canvas import HEIGHT, WIDTH
from edgepose.models.packing import pack, pack_transformer

REPOSITORY, FILE_NAME = "facebook/dinov2-small", "model.safetensors"
_SHA256 = "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1"
_MAX_BYTES = 100 << 20


def download_weights() -> Path:
    try:
        return Path(hf_hub_download(REPOSITORY, FILE_NAME))
    except Exception as error:  # Its errors come from several HTTP libraries, and share no narrower class.
        cause = f"{type(error).__name__}; copy its {FILE_NAME} into a folder, and name that with --from"
        raise EdgeposeError(f"{REPOSITORY} could not be downloaded from Hugging Face ({cause})") from error


def prepare_backbone(weights: Path) -> dict[str, bytes]:
    """The files of its model folder."""
    with blame(weights), weights.open("rb") as file:
        content = file.read(_MAX_BYTES)
        if hashlib.sha256(content).hexdigest() != _SHA256:
            raise ValueError(f"is not the {FILE_NAME} of {REPOSITORY} that the pair network was trained on")
    graphs = pack_transformer("backbone", build_backbone(load(content)), [1, HEIGHT, WIDTH, 1], KEPT_EXACT)
    return pack(graphs, f"{REPOSITORY} (Oquab et al., Meta AI)", "Apache-2.0")
