import io
import json
import zipfile

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import credo
from credo.archive import format as archive_format


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("archive") / "fit.credo"
    table = {"x": [1, 2, 3, 4, 5, 6], "g": list("ababab"), "y": [1, 3, 2, 5, 4, 6]}
    credo.regress("y ~ x + g", table, method="map", priors={"x": credo.Normal(0, 1)}).save(path)
    return path


def rewritten(saved, change, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(saved) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    manifest = json.loads(members["manifest.json"])
    change(manifest, members)
    with zipfile.ZipFile(path := saved.with_name("changed.credo"), "w", compression) as archive:
        for name, content in (members | {"manifest.json": json.dumps(manifest)}).items():
            archive.writestr(name, content)
    return path


def test_a_failed_save_leaves_the_earlier_file_whole(saved, monkeypatch):
    before, fit = saved.read_bytes(), credo.load(saved)

    def full_disk(*arguments, **keywords):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(np.lib.format, "write_array", full_disk)
    with pytest.raises(credo.ArchiveError, match="No space left"):
        fit.save(saved)
    assert saved.read_bytes() == before
    assert not list(saved.parent.glob(".*"))


def pickled_array(manifest, members):
    np.save(file := io.BytesIO(), np.array([{}]), allow_pickle=True)
    members["0.npy"] = file.getvalue()


def boastful_array(manifest, members):
    header = {"descr": "<f8", "fortran_order": False, "shape": (10**12,)}
    np.lib.format.write_array_header_1_0(file := io.BytesIO(), header)
    members["0.npy"] = file.getvalue()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda manifest, _: manifest.update(format=99), "Upgrade Credo"),
        (lambda manifest, _: manifest.update(type="os.system"), "does not know"),
        (lambda manifest, _: manifest.update(type="load"), "does not know"),
        (lambda manifest, _: manifest["fields"].update(family="student"), "do not match"),
        (pickled_array, "does not match its header"),
        (boastful_array, "does not match its header"),
    ],
)
def test_a_file_that_is_not_sound_is_refused(saved, change, message):
    with pytest.raises(credo.ArchiveError, match=message):
        credo.load(rewritten(saved, change))


def test_a_file_past_a_limit_or_cut_short_is_refused(saved, monkeypatch):
    nested = json.loads("[" * 200 + "]" * 200)
    with pytest.raises(credo.ArchiveError, match="nested too deeply"):
        credo.load(rewritten(saved, lambda manifest, _: manifest["fields"].update(family=nested)))
    (short := saved.with_name("short.credo")).write_bytes(saved.read_bytes()[:-30])
    with pytest.raises(credo.ArchiveError, match="damaged or cut short"):
        credo.load(short)
    monkeypatch.setattr(archive_format, "MOST_BYTES", 1000)
    monkeypatch.setattr(archive_format, "MOST_MANIFEST_BYTES", 5000)
    with pytest.raises(credo.ArchiveError, match="larger than the limit"):
        credo.load(saved)


def test_nothing_is_unpacked(saved):
    with pytest.raises(credo.ArchiveError, match="compressed"):
        credo.load(rewritten(saved, lambda *_: None, zipfile.ZIP_DEFLATED))


@settings(max_examples=200, deadline=None, derandomize=True, database=None)
@given(st.floats(0, 1), st.binary(max_size=4), st.booleans())
def test_damaged_bytes_give_the_fit_or_a_clear_error(saved, share, junk, truncate):
    content = saved.read_bytes()
    at = int(share * len(content))
    path = saved.with_name("damaged.credo")
    path.write_bytes(content[:at] + junk + (b"" if truncate else content[at + len(junk) :]))
    try:
        loaded = credo.load(path)
    except credo.ArchiveError:
        return
    assert repr(loaded) == repr(credo.load(saved))
