"""An export leaves a whole folder or none, and never costs anyone a file."""

import json
import zipfile
from pathlib import Path

import numpy as np
import pytest

import nnapi
from nnapi._export import writer
from nnapi._export.folder import RECORD
from support.browser import in_node
from support.exports import RUN, contents, cut_short, encoder, weight_files

STORED = Path(__file__).parent / "stored" / "format-1.zip"  # y = relu(x @ [[1, 2], [3, -4]])


def export_another(folder):
    nnapi.export(encoder(width=8), folder, {"length": 2})


@pytest.fixture(scope="module")
def another(tmp_path_factory):
    folder = tmp_path_factory.mktemp("another") / "made" / "on the way"
    export_another(folder)
    return contents(folder)


def test_an_export_replaces_the_last_one_and_nothing_else(copied, another):
    own = {"notes.txt": b"mine", "data/photo.bin": b"mine too"}
    for name, data in own.items():
        (copied / name).write_bytes(data)
    export_another(copied)
    assert contents(copied) == another | own


def test_an_export_of_format_1_still_runs_and_is_replaced(another, tmp_path):
    with zipfile.ZipFile(STORED) as archive:
        archive.extractall(tmp_path)
    inputs = [{"x": np.array([[1, 1]], np.float32)}]
    assert in_node(tmp_path, RUN, options={}, inputs=inputs)["outputs"][0]["y"].tolist() == [[4, 0]]
    export_another(tmp_path)
    assert contents(tmp_path) == another


def test_exporting_again_repairs_a_damaged_piece(copied, exported):
    cut_short(weight_files(copied)[0])
    nnapi.export(encoder(), copied, {"length": [4, 16]})
    assert contents(copied) == contents(exported)


@pytest.mark.parametrize("name", ["index.html", "package.json", RECORD])
def test_a_file_that_is_in_the_way_is_kept(name, tmp_path):
    (tmp_path / name).write_text("mine")
    with pytest.raises(FileExistsError, match=f"{name} is (not from an export|damaged)"):
        export_another(tmp_path)
    assert contents(tmp_path) == {name: b"mine"}


def test_an_exported_file_that_was_edited_is_kept(copied):
    (copied / "index.html").write_text("my own page")
    before = contents(copied)
    with pytest.raises(FileExistsError, match=r"index\.html was changed after it was exported"):
        export_another(copied)
    assert contents(copied) == before


def test_a_record_names_nothing_outside_its_folder(copied):
    outside = copied.parent / "package.json"
    outside.write_bytes((copied / "package.json").read_bytes())
    record = json.loads((copied / RECORD).read_text())
    record["files"] |= dict.fromkeys(
        ["../package.json", str(outside)], record["files"]["package.json"]
    )
    (copied / RECORD).write_text(json.dumps(record))
    export_another(copied)
    assert outside.exists()


def test_a_later_format_is_left_alone(copied):
    (copied / RECORD).write_text('{"format": 2}')
    with pytest.raises(FileExistsError, match="from a later version of nnapi"):
        export_another(copied)


def test_a_file_is_no_folder(tmp_path):
    (tmp_path / "file").write_text("mine")
    for target in ("file", "file/below"):
        with pytest.raises(NotADirectoryError, match=target):
            export_another(tmp_path / target)
    assert contents(tmp_path) == {"file": b"mine"}


@pytest.mark.parametrize("target", ["encoder", "new/folder"])
def test_an_interrupted_export_changes_nothing(target, copied, tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    before = contents(tmp_path)
    monkeypatch.setattr(writer, "write_reference", interrupt)
    with pytest.raises(KeyboardInterrupt):
        export_another(tmp_path / target)
    assert contents(tmp_path) == before


def test_a_failure_while_files_move_in_is_undone(copied, monkeypatch):
    def replace(source, target, replace=Path.replace):
        if target.name == "index.html":
            raise PermissionError
        replace(source, target)

    before = contents(copied)
    monkeypatch.setattr(Path, "replace", replace)
    with pytest.raises(PermissionError):
        export_another(copied)
    assert contents(copied) == before
