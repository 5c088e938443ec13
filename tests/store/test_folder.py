import errno
import sys
from pathlib import Path

import pytest

from kmbench import InputError
from kmbench.store.folder import OutputFolder


def write(path, files):
    with OutputFolder(path) as folder:
        folder.write(files)


def contents(path):
    return {file.name: file.read_bytes() for file in path.rglob("*.csv")}


def test_own_files_are_replaced_and_cleared_but_not_the_users(tmp_path):
    write(tmp_path, {"a.csv": b"1", "figures/stale.csv": b"1", "edited.csv": b"1"})
    (tmp_path / "edited.csv").write_bytes(b"mine")
    (tmp_path / "notes.csv").write_bytes(b"mine")
    write(tmp_path, {"a.csv": b"2"})
    assert contents(tmp_path) == {"a.csv": b"2", "edited.csv": b"mine", "notes.csv": b"mine"}


@pytest.mark.parametrize("name", ["edited.csv", "theirs.csv"])
def test_a_users_file_stops_the_whole_write(tmp_path, name):
    write(tmp_path, {"a.csv": b"1", "edited.csv": b"1"})
    (tmp_path / name).write_bytes(b"mine")
    before = contents(tmp_path)
    with pytest.raises(InputError, match=f"{name} was not written by kmbench"):
        write(tmp_path, {"a.csv": b"2", name: b"2"})
    assert contents(tmp_path) == before


def test_a_second_writer_is_refused(tmp_path):
    with OutputFolder(tmp_path), pytest.raises(InputError, match="another run"):
        write(tmp_path, {"a.csv": b"1"})
    write(tmp_path, {"a.csv": b"1"})


def test_a_full_disk_leaves_the_earlier_files(tmp_path):
    write(tmp_path, {"a.csv": b"1", "b.csv": b"1"})

    def cramped(file):
        file.write(b"2")
        raise OSError(errno.ENOSPC, "No space left on device")

    with pytest.raises(InputError, match="No space left"):
        write(tmp_path, {"a.csv": b"2", "b.csv": cramped})
    assert contents(tmp_path) == {"a.csv": b"1", "b.csv": b"1"}


def test_an_interruption_among_the_renames_does_not_block_the_next_run(tmp_path, monkeypatch):
    write(tmp_path, {"a.csv": b"1", "b.csv": b"1"})
    rename = Path.replace

    def interrupted(path, target):
        if target.name == "b.csv" and path != target:
            raise KeyboardInterrupt
        rename(path, target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "replace", interrupted)
        write(tmp_path, {"a.csv": b"2", "b.csv": b"2"})
    write(tmp_path, {"a.csv": b"3", "b.csv": b"3"})
    assert contents(tmp_path) == {"a.csv": b"3", "b.csv": b"3"}


def test_a_file_that_is_open_elsewhere_is_named_and_nothing_changes(tmp_path, monkeypatch):
    write(tmp_path, {"a.csv": b"1", "open.csv": b"1", "z.csv": b"1"})
    before, rename = contents(tmp_path), Path.replace

    def as_on_windows(path, target):
        if "open.csv" in (path.name, target.name):
            raise PermissionError(errno.EACCES, "Access is denied")
        rename(path, target)

    if sys.platform != "win32":
        monkeypatch.setattr(Path, "replace", as_on_windows)
    with (tmp_path / "open.csv").open():
        for files in {"a.csv": b"2", "open.csv": b"2"}, {"a.csv": b"2"}:
            with pytest.raises(InputError, match=r"open\.csv; close it"):
                write(tmp_path, files)
            assert contents(tmp_path) == before
        write(tmp_path, {"a.csv": b"2", "open.csv": b"1"})  # the open file need not change


@pytest.mark.skipif(sys.platform == "win32", reason="creating a link needs a privilege")
@pytest.mark.parametrize("link", ["a.csv", "figures", ".kmbench", ".kmbench/written.draft"])
def test_no_link_is_written_through(tmp_path, link):
    outside, out = tmp_path / "outside", tmp_path / "out"
    outside.mkdir()
    (outside / "mine").write_bytes(b"mine")
    (out / link).parent.mkdir(parents=True)
    (out / link).symlink_to(outside / "mine" if Path(link).suffix else outside)
    with pytest.raises(InputError, match=Path(link).name):
        write(out, {"a.csv": b"1", "figures/b.csv": b"1"})
    assert {file.name: file.read_bytes() for file in outside.iterdir()} == {"mine": b"mine"}


@pytest.mark.parametrize("ledger", [b"{", b"[1]", b'{"a.csv": 1}'])
def test_with_a_damaged_ledger_every_file_is_the_users(tmp_path, ledger):
    write(tmp_path, {"a.csv": b"1"})
    (tmp_path / ".kmbench" / "written.json").write_bytes(ledger)
    with pytest.raises(InputError, match="not written by kmbench"):
        write(tmp_path, {"a.csv": b"2"})
