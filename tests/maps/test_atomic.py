import pytest

from edgepose import EdgeposeError
from edgepose.maps.atomic import atomic_write, write_bytes


def test_an_interrupted_write_leaves_the_old_file_and_nothing_else(tmp_path):
    write_bytes(tmp_path / "file", b"old")
    with pytest.raises(KeyboardInterrupt), atomic_write(tmp_path / "file") as file:
        file.write(b"new")
        raise KeyboardInterrupt
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


def test_a_folder_is_not_replaced(tmp_path):
    with pytest.raises(EdgeposeError, match="is a folder"):
        write_bytes(tmp_path, b"")
