from importlib.util import find_spec

import pytest

collect_ignore_glob = [] if find_spec("torch") else ["test_*.py"]


@pytest.fixture(autouse=True)
def one_thread(monkeypatch):
    """Here and in commands. Other tests have the other cores, and PyTorch's threads spin while they wait for one."""
    pytest.importorskip("torch").set_num_threads(1)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
