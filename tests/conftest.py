import os
from pathlib import Path

import pytest
from hypothesis import settings

from edgepose.maps.drive import read_drive, write_drive
from edgepose.maps.store.lidar_map import LidarMap
from edgepose.models.backbone import has_backbone
from edgepose.models.matcher import Matcher
from edgepose.models.pair import PairNetwork
from edgepose.runtime.estimators.lidar.localizer import Localizer
from edgepose.sim import drives
from edgepose.sim.street import make_street
from tests.recorded import Recorded
from tests.rig import World

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40)
settings.load_profile("seeded")

os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # Or each process that a test starts would compile Numba's source.

STREET_SEED = 3
# The long files go first, so that both workers end together. The first two compile different kernels.
LONGEST_FIRST = """
estimators/test_cabin estimators/test_localizer estimators/test_bridge service/test_faults estimators/test_reloc
tools/test_own_vehicle tools/test_bench service/test_inputs tools/test_cli service/test_estimators
training/test_training training/test_pair_training estimators/test_cabin_growth service/test_rig
replay/test_slow_computer replay/test_recording tools/test_campaign replay/test_lying_sensors
service/test_subscribers training/test_own_data training/test_decision_fit estimators/test_calibration tools/test_doctor
""".split()  # noqa: SIM905


def pytest_configure(config):
    config.option.loadscopereorder = False  # xdist would take the files with the most tests first.


def pytest_collection_modifyitems(items):
    places = {name: place for place, name in enumerate(LONGEST_FIRST)}
    items.sort(key=lambda item: places.get(f"{item.path.parent.name}/{item.path.stem}", len(places)))


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers(config):
    """Two for the whole suite. Named tests and benchmarks run in this process."""
    is_whole = config.args_source is not pytest.Config.ArgsSource.ARGS and not config.getoption("benchmark_only")
    return 2 if is_whole and len(os.sched_getaffinity(0)) > 1 else 0


@pytest.fixture(scope="session")
def real_data():
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("needs the real data in ../shared/data")
    return folder


@pytest.fixture(scope="session")
def street():
    return make_street(STREET_SEED, 14.0)


@pytest.fixture(scope="session")
def drive(street, tmp_path_factory):
    """Twelve consecutive frames of a street that was not trained on."""
    folder = tmp_path_factory.mktemp("drive")
    write_drive(folder, drives.survey(street, STREET_SEED), drives.CAMERA, drives.drive(street, STREET_SEED, 12))
    return read_drive(folder)


@pytest.fixture(scope="session")
def matcher():
    return Matcher(provider="cpu")


@pytest.fixture(scope="session")
def localizer(drive, matcher):
    with LidarMap(drive.map) as lidar_map:
        yield Localizer(lidar_map, drive.camera, matcher)


@pytest.fixture(scope="session")
def world(tmp_path_factory):
    return World.make(tmp_path_factory.mktemp("world"), STREET_SEED, 30)


@pytest.fixture(scope="session")
def pair_network():
    if not has_backbone():
        pytest.skip("needs `edgepose models fetch`")
    return PairNetwork(provider="cpu")


@pytest.fixture(scope="session")
def recorded(street):
    return Recorded(street)
