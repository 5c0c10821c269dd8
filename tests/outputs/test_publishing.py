"""The rule for outputs, apart from any verb."""

import json
import shutil

import pytest

from wdc_sparsercnn.errors import InputError
from wdc_sparsercnn.files import write_text
from wdc_sparsercnn.outputs.publishing import OutputFolder, output_files

OLD, NEW = {"a": "old", "sub/b": "old", "stale": "old"}, {"a": "new", "sub/b": "new", "c": "new"}
MOVES = 8  # from OLD to NEW: two files and the record leave, three and the record come, and one goes


def publish(path, files, verb="verb"):
    with OutputFolder(path, verb).locked() as folder, folder.publishing(remove=folder.recorded()) as stage:
        for name, text in files.items():
            write_text(stage / name, text)


def visible(path):
    files = {file.relative_to(path).as_posix(): file for file in path.rglob("*") if file.is_file()}
    return {name: file.read_text() for name, file in files.items() if not name.startswith(".")}


def before_move(monkeypatch, number, action):
    move, calls = shutil.move, []

    def counted(*arguments):
        calls.append(1)
        if len(calls) == number:
            action()
        move(*arguments)

    monkeypatch.setattr(shutil, "move", counted)
    return calls


def test_our_files_are_replaced_or_removed_and_the_users_stay(tmp_path):
    publish(tmp_path, OLD | {"edited": "old"})
    (tmp_path / "edited").write_text("new")
    (tmp_path / "mine").write_text("mine")
    publish(tmp_path, NEW)
    assert visible(tmp_path) == NEW | {"edited": "new", "mine": "mine"}


@pytest.mark.parametrize("obstacle", ["edited", "foreign", "link", "broken link", "folder", "parent", "verb", "record"])
def test_one_file_of_the_users_stops_all(tmp_path, obstacle):
    publish(tmp_path, OLD)
    {
        "edited": lambda: (tmp_path / "sub/b").write_text("odd"),  # of the same size
        "foreign": (tmp_path / "c").touch,
        "link": lambda: (tmp_path / "a").unlink() or (tmp_path / "a").symlink_to("stale"),
        "broken link": lambda: (tmp_path / "c").symlink_to("absent"),
        "folder": (tmp_path / "c").mkdir,
        "parent": lambda: shutil.rmtree(tmp_path / "sub") or (tmp_path / "sub").touch(),
        "verb": lambda: publish(tmp_path, {"c": "theirs"}, "other"),
        "record": lambda: (tmp_path / ".wdc/verb.json").write_text(""),
    }[obstacle]()
    before = visible(tmp_path)
    with pytest.raises(InputError, match="Move"):
        publish(tmp_path, NEW)
    assert visible(tmp_path) == before


@pytest.mark.parametrize("number", range(1, MOVES + 1))
@pytest.mark.parametrize("fault", [OSError, KeyboardInterrupt])
def test_a_fault_at_any_move_changes_nothing(tmp_path, monkeypatch, number, fault):
    def fail():
        raise fault

    publish(tmp_path, OLD)
    before_move(monkeypatch, number, fail)
    with pytest.raises(fault):
        publish(tmp_path, NEW)
    assert visible(tmp_path) == OLD
    assert OutputFolder(tmp_path, "verb").ours() == OLD.keys()


@pytest.mark.parametrize("number", range(1, MOVES + 1))
def test_the_next_run_undoes_a_kill_at_any_move(tmp_path, monkeypatch, number):
    live, killed = tmp_path / "live", tmp_path / "killed"
    publish(live, OLD)
    calls = before_move(monkeypatch, number, lambda: shutil.copytree(live, killed))
    publish(live, NEW)
    assert len(calls) == MOVES
    assert len({text for name, text in visible(killed).items() if name != "stale"}) <= 1
    with OutputFolder(killed, "verb").locked() as folder:
        assert (visible(killed), folder.ours()) == (OLD, OLD.keys())


def test_a_folder_has_one_run_and_a_named_file_its_own_lock(tmp_path):
    with OutputFolder(tmp_path, "train").locked(), output_files("eval", [tmp_path / "a"]) as (staged,):
        staged.write_text("a")
        with pytest.raises(InputError, match="in use"):
            publish(tmp_path, NEW)
        with pytest.raises(InputError, match="in use"), output_files("eval", [tmp_path / "a"]):
            pass
        with output_files("eval", [tmp_path / "b"]) as (other,):
            other.write_text("b")
    assert visible(tmp_path) == {"a": "a", "b": "b"}


def test_if_one_named_file_cannot_be_placed_neither_is(tmp_path):
    with pytest.raises(InputError), output_files("eval", [tmp_path / "new/a", tmp_path / "b"]) as staged:
        for file in (*staged, tmp_path / "b"):  # the user takes a name during the work
            file.write_text(str(file))
    assert [file.name for file in tmp_path.iterdir()] == ["b"]
    assert (tmp_path / "b").read_text() == str(tmp_path / "b")


def test_an_empty_named_file_is_free_every_time(tmp_path):
    for text in ("first", "second"):
        (tmp_path / "a").write_text("")
        with output_files("export", [tmp_path / "a"], overwrite=False) as (staged,):
            staged.write_text(text)
        assert visible(tmp_path) == {"a": text}


def test_a_record_reaches_nothing_outside_its_folder_and_a_newer_one_is_refused(tmp_path):
    publish(tmp_path / "out", OLD)
    record = tmp_path / "out/.wdc/verb.json"
    (tmp_path / "a").write_text("old")
    record.write_text(record.read_text().replace('"stale"', '"../a"'))
    publish(tmp_path / "out", NEW)
    assert (tmp_path / "a").exists()
    record.write_text(json.dumps({"format_version": 2, "files": {}}))
    with pytest.raises(InputError, match="newer"):
        publish(tmp_path / "out", NEW)
