"""The digests that name blocks and large model files."""

import io

import pytest

from tosajit.cache import digests

EDGES = [digests._CHUNK, digests._PIECE, 2 * digests._PIECE]


@pytest.mark.parametrize("size", [edge + more for edge in EDGES for more in (0, 1)])
def test_a_file_has_that_of_its_bytes_and_every_part_counts(size, tmp_path):
    content = bytearray(size)
    places = {0, size - 1, *(place for edge in EDGES for place in (edge - 1, edge) if place < size)}
    found = {digests.of_bytes(memoryview(content)), digests.of_bytes(memoryview(content)[:-1])}
    for place in places:
        content[place] = 1
        found.add(digests.of_bytes(memoryview(content)))
    assert len(found) == len(places) + 2
    (tmp_path / "file").write_bytes(content)
    with io.FileIO(tmp_path / "file") as file:
        assert digests.of_file(file) == digests.of_bytes(memoryview(content))
