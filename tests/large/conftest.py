import pytest

from credo.data.chunks import streaming


@pytest.fixture
def little_memory(monkeypatch):
    """Room for a few thousand encoded rows."""
    monkeypatch.setattr(streaming, "MEMORY_BYTES", 1 << 16)


@pytest.fixture
def parts(tmp_path):
    """Save a frame as Parquet files: empty, of one row, two large, and its last rows."""

    def save(frame, last=8):
        (folder := tmp_path / "parts").mkdir()
        ends = [0, 0, 1, len(frame) // 3, len(frame) - last, len(frame)]
        for number in range(5):
            frame[ends[number] : ends[number + 1]].write_parquet(folder / f"{number}.parquet")
        return folder

    return save


@pytest.fixture
def passes(monkeypatch):
    """Grows by one each time that the files are read through."""
    made, read_ahead = [], streaming.read_ahead

    def counted(loads):
        yield from read_ahead(loads)
        made.append(1)

    monkeypatch.setattr(streaming, "read_ahead", counted)
    return made
