"""What can be timed. Apart from the rest, so that `--help` loads nothing."""

from enum import Enum


class Part(str, Enum):
    LIDAR = "lidar"
    CABIN = "cabin"
    RELOC = "reloc"
    BRIDGE = "bridge"
    SOCKETS = "sockets"
    RIG = "rig"
