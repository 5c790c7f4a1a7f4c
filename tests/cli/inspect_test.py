import json
import re
import subprocess
from xml.etree import ElementTree

import numpy as np
from conftest import ROOT, TRAIN, headrace, load, run
from PIL import Image

FIXTURE = ROOT / "tests" / "fixtures" / "pipeline-v1.yaml"


def test_check_reads_data_only_when_asked(photos):
    assert "image: float32[3, 224, 224] CHW" in headrace("check", TRAIN, "--set=data=absent").stdout
    assert "absent" in headrace("check", TRAIN, "--set=data=absent", "--data", status=2).stderr
    listing = headrace("check", TRAIN, f"--set=data={photos}", "--data").stdout
    assert "20 samples, 4 classes" in listing
    assert "3  class 3" in listing


def test_a_saved_graph_runs_like_its_file(photos, tmp_path):
    headrace("check", TRAIN, f"--set=data={photos}", "--save", tmp_path / "graph")
    assert run(TRAIN, photos)["digest"] in headrace("run", tmp_path / "graph", "--digest").stdout


def test_explain_shows_fusions_and_groups():
    text = headrace("explain", FIXTURE).stdout
    assert "fused: pair + image" in text
    assert "relation group: pair, pair.1" in text
    assert "fused" not in headrace("explain", FIXTURE, "--no-optimize").stdout


def test_names_stay_text_in_dot_and_cannot_leave_the_out_folder(tmp_path):
    name = '../x"]; evil -> \\N <b>&lt;'
    pipeline = tmp_path / "p.yaml"
    pipeline.write_text(
        json.dumps({"ops": {name: {"op": "readers.range", "count": 1}}, "outputs": {name: name}})
    )
    svg = subprocess.check_output(
        ["dot", "-Tsvg"], input=headrace("explain", pipeline, "--dot").stdout, text=True
    )
    assert [element.text for element in ElementTree.fromstring(svg).findall(".//{*}text")].count(
        name
    ) == 2
    assert (
        "cannot name a folder"
        in headrace("run", pipeline, "--out", tmp_path / "out", status=2).stderr
    )


def test_preview_shows_the_batch(photos, tmp_path):
    headrace("preview", TRAIN, f"--set=data={photos}", "--out", tmp_path / "sheet.png")
    run(TRAIN, photos, "--out", tmp_path)
    first = load(tmp_path / "image")[0].transpose(1, 2, 0) * [58.395, 57.12, 57.375] + [
        123.675,
        116.28,
        103.53,
    ]
    sheet = np.asarray(Image.open(tmp_path / "sheet.png"))
    assert sheet.shape == (4 * 228 + 4, 5 * 228 + 4, 3)
    assert np.abs(sheet[4:228, 4:228] - first).max() < 1


def test_ops():
    assert "random_resized_crop" in headrace("ops").stdout
    assert "resize_shorter" in headrace("ops", "resize").stdout
    assert "did you mean 'resize'" in headrace("ops", "resise", status=2).stderr


def test_docs_match_the_program():
    assert (ROOT / "docs" / "operators.md").read_text() == headrace("ops", "--markdown").stdout
    page = (ROOT / "docs" / "command-line.md").read_text()
    for name in re.findall(r"^  ([a-z]+) ", headrace("--help").stdout, re.MULTILINE):
        for flag in set(re.findall(r"--[a-z-]+", headrace(name, "--help").stdout)):
            assert flag in page
