import contextlib
import json
import random
import zipfile
import zlib

import pytest

import credo
from credo.archive.saveable import Saveable
from tests.archive.kept import FOLDER, MAKERS, answers

EXPECTED = json.loads((FOLDER / "answers.json").read_bytes())
ODD_VALUES = [None, True, -1, 0, 2.5, 1e300, 10**30, "", "x", [], [1], [[]], {"dict": {}}]
ODD_VALUES += [{"float": "nan"}, {"float": "-inf"}, {"type": "Flat", "fields": {}}]
CHANGES = 25


def test_every_type_that_can_be_saved_has_a_file():
    public = (getattr(credo, name) for name in credo.__all__)
    types = {each for each in public if isinstance(each, type) and issubclass(each, Saveable)}
    files = sorted(FOLDER.glob("*.credo"))
    assert {type(credo.load(path)) for path in files} == types - {credo.Distribution}
    assert {path.stem for path in files} == EXPECTED.keys() >= MAKERS.keys()


@pytest.mark.parametrize("name", EXPECTED)
def test_a_kept_file_gives_its_answers_and_saves_again(name, tmp_path):
    thing = credo.load(FOLDER / f"{name}.credo")
    thing.save(tmp_path / "again.credo")
    # Topic shares are worked out in single precision.
    tolerance = 1e-5 if "Topic" in name else 1e-7
    expected = {
        key: pytest.approx(value, rel=tolerance, nan_ok=True) if type(value) is float else value
        for key, value in EXPECTED[name].items()
    }
    assert answers(thing) == expected
    assert answers(credo.load(tmp_path / "again.credo")) == expected


def places(value, path=()):
    """The path to everything in a manifest, but only to the ends of a list."""
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else sorted({0, len(value) - 1}) * bool(value):
            yield (*path, key)
            yield from places(value[key], (*path, key))


def write_changed(name, path, source):
    """Save the file with one field dropped or replaced, and say which."""
    with zipfile.ZipFile(FOLDER / f"{name}.credo") as archive:
        members = {member: archive.read(member) for member in archive.namelist()}
    holder = manifest = json.loads(members["manifest.json"])
    *route, key = source.choice(list(places(manifest)))
    for step in route:
        holder = holder[step]
    if (value := source.choice([*ODD_VALUES, "drop", "drop"])) == "drop":
        del holder[key]
    else:
        holder[key] = value
    with zipfile.ZipFile(path, "w") as archive:
        for member, content in (members | {"manifest.json": json.dumps(manifest)}).items():
            archive.writestr(member, content)
    return f"{[*route, key]} = {value!r}"


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", EXPECTED)
def test_any_changed_field_gives_a_usable_object_or_a_clear_error(name, tmp_path):
    source, path = random.Random(zlib.crc32(name.encode())), tmp_path / "changed.credo"
    for _ in range(CHANGES):
        print(write_changed(name, path, source))
        with contextlib.suppress(credo.CredoError):
            thing = credo.load(path)
            assert repr(thing)
            answers(thing)  # Any other error fails the test.
