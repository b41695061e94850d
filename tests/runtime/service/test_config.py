import re
import subprocess
from pathlib import Path

import msgspec
import pytest

from edgepose import EdgeposeError
from edgepose.runtime.service import config as config_module
from edgepose.runtime.service.config import Config, read_config
from tests.rig import EDGEPOSE

ROOT = Path(__file__).parents[3]
LIDAR = '[lidar]\nmap = "map"\ncamera = "camera.yaml"\n'
MOUNT = "mount = { position = [0, 0, 0], orientation = [0, 0, 0, 1] }\n"
REAR = f'[cameras.rear]\ncamera = "camera.yaml"\n{MOUNT}'
RIG = LIDAR + MOUNT + REAR


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "there is no camera"),
        ("[lidar\n", "line 1"),
        ('[lidar]\nmap = "map"', "lidar.camera: is missing"),
        (LIDAR + "deadline = 20", "lidar.deadline: is not a known key"),
        (LIDAR + "deadline_ms = 14", "lidar.deadline_ms: expected `float` >= 15"),
        (LIDAR + "deadline_ms = 201", "lidar.deadline_ms: expected `float` <= 200"),
        ('[cabin]\nreference = "r"\ndeadline_ms = 51', "cabin.deadline_ms: expected `float` <= 50"),
        (LIDAR + "deadline_ms = nan", "lidar.deadline_ms"),
        (LIDAR + 'rate_hz = "10"', "lidar.rate_hz: expected `float`, got `str`"),
        (LIDAR + "model = 3", "lidar.model: expected a path"),
        (LIDAR + 'video = "drive.mp4"', "lidar.video: .*drive.mp4 is not a file"),
        (LIDAR + "mount = { position = [0, 0, 0], orientation = [1, 1, 0, 0] }", "lidar.mount: `orientation` has"),
        (RIG + "rate_hz = 0", "cameras.rear.rate_hz: expected `float` >= 1"),
        (RIG + 'map = "other"', "cameras.rear.map: is not a known key"),
        (RIG.replace(MOUNT, "", 1), "lidar.mount: is missing"),
        (LIDAR + MOUNT + REAR.replace(MOUNT, ""), "cameras.rear.mount: is missing"),
        (REAR, "cameras: needs a .lidar. table"),
        (RIG.replace("rear", "cabin2"), "cameras.cabin2: subscribers of pose.cabin would hear it"),
        (RIG.replace("rear", "gnss"), "cameras.gnss: .* another sensor"),
        (RIG.replace("rear", '"a/b"'), "cameras.a/b: a name has"),
        (RIG + "".join(REAR.replace("rear", f"c{n}") for n in range(7)), "cameras: .* there are 9"),
        (LIDAR + 'last_pose = "./map"', "lidar.last_pose: another key names"),
        (LIDAR + 'last_pose = "service.toml"', "lidar.last_pose: is this config"),
        (LIDAR + "[state]\nrate_hz = 201", "state.rate_hz: expected `float` <= 200"),
        ('[cabin]\nreference = "r"\n[state]', "state: needs a .lidar. table"),
        (LIDAR + '[networks]\nprovider = "gpu"', "networks.provider: cannot be 'gpu'; use auto, tensorrt, cuda or cpu"),
        (LIDAR + '[networks]\nprovider = "cpu"\nprecision = "fp16"', "networks: `precision` must be int8 or fp32"),
        (LIDAR + '[sockets]\nposes = "tcp://0.0.0.0:5555"', "sockets.poses: .* needs `secret_key`"),
        (LIDAR + '[sockets]\ninputs = "tcp://*:5555"', "sockets.inputs: .* needs `secret_key` and `sender_keys`"),
        (LIDAR + '[sockets]\nposes = "ipc://@abstract"', "sockets.poses: .* permissions"),
        (LIDAR + '[sockets]\nposes = "/run/poses"', "sockets.poses: .* neither"),
        (LIDAR + '[sockets]\nposes = "ipc://a"\ninputs = "ipc://a"', "sockets.inputs: .* twice"),
        (LIDAR + '[sockets]\nsecret_key = "service.toml"', "sockets.secret_key: .* no secret key"),
        (LIDAR + '[sockets]\ngroup = "no such group"', "sockets.group"),
    ],
)
def test_a_mistake_is_named_with_its_file_and_key(tmp_path, text, said):
    (tmp_path / "service.toml").write_text(text)
    with pytest.raises(EdgeposeError, match=f"service.toml: .*{said}"):
        read_config(tmp_path / "service.toml")


def test_paths_are_from_the_files_folder_whatever_its_line_endings(tmp_path):
    (tmp_path / "service.toml").write_bytes(b"\xef\xbb\xbf" + RIG.replace("\n", "\r\n").encode())
    config = read_config(tmp_path / "service.toml")
    assert config.lidar.map == tmp_path / "map" and config.road["rear"].camera == tmp_path / "camera.yaml"
    assert Config.from_json(config.to_json()) == config


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (lambda table: table.replace("/map", "/absent"), "lidar.map: .*absent: No such file"),
        (lambda table: table.replace("camera.yaml", "map"), "lidar.camera: "),
        (lambda table: table + '[gnss]\ncrs = "EPSG:4326"', "gnss.crs: .* not a projected"),
        (lambda table: table + '[networks]\nprovider = "tensorrt"', "networks.provider: .*tensorrt"),
    ],
)
def test_a_service_that_cannot_work_stops_with_the_key(world, tmp_path, change, said):
    (tmp_path / "service.toml").write_text(change(world.table()))
    environment = {"XDG_RUNTIME_DIR": str(tmp_path)}
    result = subprocess.run(
        [*EDGEPOSE, "run", tmp_path / "service.toml"], capture_output=True, text=True, env=environment
    )
    assert result.returncode == 1
    assert re.fullmatch(f"edgepose: .*service.toml: {said}.*\n", result.stderr)


def test_the_sample_is_valid_and_the_manual_names_every_key(tmp_path):
    sample = (ROOT / "deploy" / "edgepose.toml").read_text()
    (tmp_path / "sample.toml").write_text(sample.replace('group = "edgepose"', ""))
    assert read_config(tmp_path / "sample.toml").networks.provider == "tensorrt"
    manual = (ROOT / "docs" / "configuration.md").read_text()
    for table in vars(config_module).values():
        if isinstance(table, type) and issubclass(table, config_module.Table):
            assert all(re.search(rf"[`\[]{key.encode_name}[`\]]", manual) for key in msgspec.structs.fields(table)), (
                table
            )
