import json
import multiprocessing
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from local_nodes import LocalNodes
from PIL import Image

ROOT = Path(__file__).parents[1]
BIN = Path(os.environ.get("HEADRACE_BIN", ROOT / "build" / "bin"))
PLUGIN = BIN.parent / "examples" / "libexample-plugin.so"
TRAIN = ROOT / "examples" / "train.yaml"
TEST_PACKAGES = ROOT / "build" / "test-packages"
sys.path.append(str(TEST_PACKAGES))
# Many tests give lambdas to workers, which Python 3.14's default would have to pickle.
multiprocessing.set_start_method("fork", force=True)


def is_sanitized():
    return "HEADRACE_SANITIZE:BOOL=ON" in (BIN.parent / "CMakeCache.txt").read_text()


def skip_if_descriptors_cannot_run_out():
    if is_sanitized():
        pytest.skip("UndefinedBehaviorSanitizer opens a pipe to check a virtual call")


def command(*args):
    return [str(BIN / "headrace"), *map(str, args)]


def headrace(*args, status=0):
    done = subprocess.run(command(*args), capture_output=True, text=True, errors="replace")
    assert done.returncode == status, done.stderr
    return done


def run(pipeline, data, *args):
    return json.loads(
        headrace("run", pipeline, "--set", f"data={data}", "--json", "--digest", *args).stdout
    )


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def load(folder):
    return [np.load(path) for path in sorted(folder.iterdir())]


def picture(seed, width, height):
    coarse = np.random.default_rng(seed).integers(
        0, 256, (height // 3 + 1, width // 3 + 1, 3), np.uint8
    )
    return Image.fromarray(coarse).resize((width, height), Image.NEAREST)


@pytest.fixture(autouse=True)
def own_cache(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("HEADRACE_CACHE_DIR", str(folder))
    return folder


@pytest.fixture(autouse=True)
def no_cloud(own_cache, monkeypatch):
    """No test finds the user's credentials, or reaches a service or a machine's metadata."""
    for name in [name for name in os.environ if name.startswith(("AWS_", "GOOGLE_", "CLOUDSDK_"))]:
        monkeypatch.delenv(name)
    for name in ("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"):
        monkeypatch.delenv(name, raising=False)
    absent = ["AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "CLOUDSDK_CONFIG", "HF_TOKEN_PATH"]
    for name in absent:
        monkeypatch.setenv(name, str(own_cache / "absent"))
    for name in ("AWS_ENDPOINT_URL", "HF_ENDPOINT", "STORAGE_EMULATOR_HOST"):
        monkeypatch.setenv(name, "http://127.0.0.1:9")
    for name in ("GCE_METADATA_HOST", "GCE_METADATA_IP"):
        monkeypatch.setenv(name, "127.0.0.1:9")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture
def photos(tmp_path):
    for index in range(20):
        folder = tmp_path / "my photos" / f"class {index % 4}"
        folder.mkdir(parents=True, exist_ok=True)
        picture(index, 300 - 7 * index, 170 + 9 * index).save(folder / f"{index:02}.jpg")
    return tmp_path / "my photos"


@pytest.fixture
def pool(tmp_path):
    with LocalNodes(BIN / "headrace", tmp_path) as nodes:
        yield nodes


@pytest.fixture
def shared():
    folder = ROOT.parent / "shared"
    if not (folder / "data").is_dir():
        pytest.skip("../shared/data is absent")
    return folder
