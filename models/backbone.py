"""The frozen backbone, which describes each patch of a canvas."""

from pathlib import Path

from edgepose.errors import EdgeposeError
from edgepose.kernels.arrays import Floats
from edgepose.models.cache import cache_folder
from edgepose.models.manifest import FILE_NAME
from edgepose.models.provider import Precision, Provider
from edgepose.models.session import Session


def backbone_folder() -> Path:
    return cache_folder() / "backbone"


def has_backbone() -> bool:
    return (backbone_folder() / FILE_NAME).exists()


class Backbone:
    def __init__(self, provider: Provider = Provider.AUTO, precision: Precision | None = None) -> None:
        if not has_backbone():
            raise EdgeposeError(f"{backbone_folder()}: the backbone is not there; run `edgepose models fetch`")
        self.session = Session(backbone_folder(), "backbone", provider, precision)

    def describe(self, canvas: Floats) -> Floats:
        """(ROWS, COLUMNS, CHANNELS)"""
        return self.session.run(canvas)[0][0]
