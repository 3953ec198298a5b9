import os
import pickle

import pytest

from kde_tasks.errors import InputError
from storage import open_store
from storage.location import Location
from storage.store import FORMAT, MARKER


@pytest.fixture(params=["disk", "s3"])
def folder(request, tmp_path):
    root = request.getfixturevalue("s3") if request.param == "s3" else tmp_path
    return Location.of(f"{root}/odd name é%20#1")


def test_files_are_written_listed_read_and_deleted(folder):
    assert folder.files() == folder.names() == []
    (folder / "a/b.bin").write(b"0123456789")
    (folder / "ab").write(b"")
    part = bytearray(3)
    (folder / "a/b.bin").read_into(memoryview(part), 4)
    assert part == b"456"
    assert [(file.path, file.size) for file in folder.files()] == [("a/b.bin", 10), ("ab", 0)]
    assert folder.names() == ["a", "ab"]
    (folder / "a").delete_folder()
    assert folder.names() == ["ab"]
    with pytest.raises(FileNotFoundError):
        (folder / "a/b.bin").read()


@pytest.mark.parametrize("name", ["..", "a/../b", "/etc", "", "a//b"])
def test_a_name_cannot_leave_its_folder(tmp_path, name):
    with pytest.raises(InputError):
        Location.of(tmp_path) / name


def test_keys_are_never_pickled(s3):
    location = Location.of(s3) / "file"
    location.write(b"1")
    assert b"dummy" not in pickle.dumps((location, open_store(s3 + "-store")))


def test_keys_in_an_address_are_refused_and_not_repeated():
    with pytest.raises(InputError) as refusal:
        Location.of("s3://key:hunter2@bucket/store")
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize("lacking", ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"])
def test_s3_without_keys_is_refused_before_any_request(s3, monkeypatch, lacking):
    monkeypatch.setattr("storage.location.S3Store", None)  # So nothing can look for keys elsewhere.
    monkeypatch.delenv(lacking)
    with pytest.raises(InputError, match="AWS_ACCESS_KEY_ID"):
        open_store(s3)


def test_a_missing_bucket_is_named(s3):
    with pytest.raises(OSError, match=r"bucket of s3://absent/store does not exist"):
        open_store("s3://absent/store")


def test_a_store_is_made_only_by_writing(folder):
    store = open_store(folder)
    assert store.results().empty and store.runs().empty
    with store.probe() as probe:
        assert probe.exists()
    assert folder.names() == [] and not os.path.lexists(folder.url)
    store.create()
    assert (folder / MARKER).read_json()["format"] == FORMAT


def test_a_newer_format_is_refused_by_name(tmp_path):
    (Location.of(tmp_path) / MARKER).write_json({"format": FORMAT + 1, "written_by": "9.0"})
    with pytest.raises(InputError, match=rf"format {FORMAT + 1}, from mllkde 9.0"):
        open_store(tmp_path)


def test_a_folder_of_other_files_is_not_taken_over(tmp_path):
    (tmp_path / "thesis.tex").write_text("mine")
    with pytest.raises(InputError, match="not a store"):
        open_store(tmp_path)
