"""What a machine without a GPU sees. Hiding any real one makes it hold everywhere."""

import pytest
from conftest import ROOT, TRAIN, headrace, run


@pytest.fixture(autouse=True)
def no_gpu(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")


def test_gpu_gets_a_one_line_reason(photos):
    (line,) = headrace(
        "run", TRAIN, f"--set=data={photos}", "--set=device=gpu", status=2
    ).stderr.splitlines()
    assert "photo (decoders.image): no GPU" in line


def test_auto_runs_on_the_cpu(photos):
    assert run(TRAIN, photos, "--set=device=auto")["digest"] == run(TRAIN, photos)["digest"]


def test_explain_shows_streams_and_transfers():
    assert (
        "on gpu, decode stream, fused: photo + window + image"
        in headrace("explain", TRAIN, "--set=data=.", "--set=device=gpu").stdout
    )
    text = headrace("explain", ROOT / "examples" / "train-mixed.yaml", "--set=data=.").stdout
    assert "upload stream\n  window.gpu() = transfer(window) -> uint8[224, 224, 3] HWC" in text
