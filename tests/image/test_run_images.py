import hashlib
import json
import os
from pathlib import Path

import pytest

from nnapi._cli import main
from nnapi.image._labels import read_labels
from nnapi.image._results import appending
from support.photos import plain, write_colour_model

COLOURS = ["red", "green, «vert»", "blue"]
FILES = {"a.jpg": 0, "b/no extension": 1, 'c "\x1b[2J\n写.jpg': 2, "d.png": 0}
RESULTS = Path("results.jsonl")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_colour_model("model.onnx")
    Path("labels.txt").write_text("\n".join(COLOURS), "utf-8")
    Path("photos/b").mkdir(parents=True)
    for name, channel in FILES.items():
        Path("photos", name).write_bytes(plain(channel))


def run(*options, output=RESULTS):
    words = ["run", "model.onnx", "--backend", "onnxruntime", "--images", "photos", *options]
    return main([*words, "--output", str(output)] if output else words)


def records():
    return [json.loads(line) for line in RESULTS.read_text().splitlines()]


def test_labels_and_top(capsys):
    Path("photos/notes.txt").write_text("not an image")
    Path("photos/._a.jpg").write_bytes(b"a resource fork")
    Path("photos/b/loop").symlink_to("..")
    os.mkfifo("photos/pipe.jpg")
    assert run("--labels", "labels.txt", "--top", "2", "--json") == 0
    counts = json.loads(capsys.readouterr().out)
    assert counts == {"done": 4, "done_before": 0, "failed": 0, "not_images": 2}
    assert [(it["file"], it["top"][0]["label"]) for it in records()] == [
        (name, COLOURS[channel]) for name, channel in FILES.items()
    ]
    red = pytest.approx((1 - 0.485) / 0.229, abs=0.03)
    assert records()[0]["top"][0] == {"index": 0, "label": "red", "score": red}
    assert {len(it["top"]) for it in records()} == {2}


def test_preprocessing_flags_and_whole_outputs(capsys):
    flags = ["--scale", "1", "--mean", "10,20,30", "--std", "2", "--color", "bgr", "--json"]
    assert run(*flags, "--resize", "32x32", "--batch-size", "3", output=None) == 0
    first = json.loads(capsys.readouterr().out.splitlines()[0])
    assert first["outputs"] == {"scores": pytest.approx([-5, -10, 112], abs=1)}


def test_names_reach_the_terminal_as_text(capsys):
    assert run("--labels", "labels.txt", "--top", "1", output=None) == 0
    lines = capsys.readouterr().out.splitlines()
    assert len(lines) == 4 and lines[2].startswith('c "\\x1b[2J\\n写.jpg: blue (')


def test_a_bad_file_is_reported_and_tried_again(capsys):
    Path("photos/a.jpg").write_bytes(plain(0)[:-20])
    assert run("--top", "1") == 1
    assert "a.jpg: cannot decode" in capsys.readouterr().err
    assert ["error" in it for it in records()] == [True, False, False, False]
    Path("photos/a.jpg").write_bytes(plain(0))
    assert run("--top", "1") == 0
    assert len(records()) == 4
    assert {it["file"]: it["top"][0]["index"] for it in records()} == FILES


@pytest.mark.parametrize("lines", [0, 2])
@pytest.mark.parametrize("cut", [0, 3, 60, -1])
def test_resuming_after_a_cut_gives_the_same_file(lines, cut, capsys):
    run("--top", "1")
    whole = RESULTS.read_bytes()
    parts = whole.splitlines(keepends=True)
    RESULTS.write_bytes(b"".join(parts[:lines]) + parts[lines][:cut])
    capsys.readouterr()
    assert run("--top", "1", "--json") == 0
    assert RESULTS.read_bytes() == whole
    assert json.loads(capsys.readouterr().out)["done_before"] == lines + (cut == -1)


def test_resuming_leaves_finished_files_alone_and_survives_zeros():
    run()
    whole = RESULTS.read_bytes()
    RESULTS.write_bytes(whole + bytes(300))
    Path("photos/a.jpg").write_bytes(b"would fail if it were read")
    assert run() == 0
    assert RESULTS.read_bytes() == whole


@pytest.mark.parametrize(
    "content",
    [
        b"my notes",
        b'{"file": "a.jpg"}\n',
        b'{"mine": 1',
        b"[1]\n",
        plain(0),
        b'{"nnapi": 2, "file": ""}',
    ],
)
def test_another_file_is_never_changed(content, capsys):
    RESULTS.write_bytes(content)
    assert run() == 2
    assert "results.jsonl: line 1" in capsys.readouterr().err
    assert RESULTS.read_bytes() == content


def test_a_second_writer_is_refused(capsys):
    with appending(RESULTS, "digest"):
        assert run() == 2
    assert "is being written by another run" in capsys.readouterr().err
    assert run() == 0


def test_another_run_is_not_resumed(capsys):
    run()
    before = RESULTS.read_bytes()
    assert run("--interpolation", "bicubic") == 2
    write_colour_model("model.onnx", (1, 3, 32, 32))
    assert run() == 2
    assert capsys.readouterr().err.count("another model, folder, labels or options") == 2
    assert RESULTS.read_bytes() == before


def test_a_file_in_the_documented_format_is_resumed():
    model = hashlib.sha256(Path("model.onnx").read_bytes()).hexdigest()
    settings = (
        f'{{"color":"rgb","images":"{Path("photos").resolve()}","interpolation":"bilinear",'
        '"labels":null,"layout":"nchw","mean":[0.485,0.456,0.406],'
        f'"model":["{model}"],"resize":36,"scale":0.00392156862745098,"size":[32,32],'
        '"std":[0.229,0.224,0.225],"top":1}'
    )
    digest = hashlib.sha256(settings.encode()).hexdigest()[:16]
    earlier = {"nnapi": 1, "run": digest, "file": "d.png", "top": [{"index": 2, "score": 0.5}]}
    RESULTS.write_text(json.dumps(earlier) + "\n")
    assert run("--top", "1") == 0
    assert records()[0] == earlier and len(records()) == 4


def test_bad_input_writes_nothing(capsys):
    Path("labels.txt").write_text("one\ntwo\n")
    assert run("--labels", "labels.txt") == 2
    assert "2 labels for the 3 classes" in capsys.readouterr().err
    assert not RESULTS.exists() or not RESULTS.read_bytes()
    Path("empty").mkdir()
    assert run("--images", "empty") == 2
    assert "no images" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["labels.txt", "labels"])
@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + "\r\n".join(COLOURS) + "\r\n\r\n",
        " \r".join(COLOURS),
        "\ufeff" + json.dumps(COLOURS, indent=2),
        json.dumps({"2": "blue", "0": "red", "1": COLOURS[1]}),
        json.dumps({"model_type": "resnet", "id2label": dict(enumerate(COLOURS))}),
    ],
)
def test_labels_as_people_save_them(name, text):
    Path(name).write_bytes(text.encode())
    assert read_labels(Path(name)) == COLOURS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("red\ngreen".encode("utf-16"), "UTF-8"),
        ("red\ngreen".encode("utf-16-le"), "UTF-8"),
        (b'["red", "green"', "not valid JSON"),
        (b'{"id2label": {"1": "red"}}', "each index from 0"),
    ],
)
def test_unusable_labels(content, message):
    Path("labels.txt").write_bytes(content)
    with pytest.raises(ValueError, match=f"labels.txt: .*{message}"):
        read_labels(Path("labels.txt"))
