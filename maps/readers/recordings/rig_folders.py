"""A rig as one folder of images for each camera, `NAME.CAMERA`. It is opened by its `NAME`, which is no file."""

import glob
from pathlib import Path

from edgepose.maps.readers.recordings.image_folder import ImageFolder


class RigFolders(ImageFolder):
    kind = "rig"

    @staticmethod
    def is_in(path: Path) -> bool:
        return not path.exists() and bool(_cameras(path))

    def streams(self) -> list[str]:
        return _cameras(self.path)

    @property
    def _source(self) -> Path:
        return Path(f"{self.path}.{self.stream}")

    @property
    def stream(self) -> str:
        return self.choose(self.streams(), self.choice.camera, "camera", "--stream", ["front"])


def _cameras(stem: Path) -> list[str]:
    folders = stem.parent.glob(f"{glob.escape(stem.name)}.*/images")
    return sorted(folder.parent.name.removeprefix(f"{stem.name}.") for folder in folders)
