"""Plugins, and building against an installed Headrace."""

import json
import re
import shutil
import subprocess

import pytest
from conftest import BIN, PLUGIN, ROOT, TRAIN, headrace, is_sanitized, load
from pipelines import compute, pipeline_file

OPS = {
    "numbers": {"op": "readers.range", "count": 4},
    "bytes": {"op": "cast", "inputs": ["numbers"], "dtype": "uint8"},
    "it": {"op": "my.threshold", "inputs": ["bytes"], "level": 2},
}


def thresholds(*flags):
    return [sample.item() for sample in compute(OPS, ["it"], *flags)[0]]


def test_a_plugin_in_the_command_line():
    assert thresholds("--plugin", PLUGIN, "--plugin", PLUGIN) == [0, 0, 255, 255]
    assert "my.threshold" in compute(OPS, ["it"], status=2)
    assert "level" in headrace("ops", "my.threshold", "--plugin", PLUGIN).stdout


def test_a_node_loads_plugins_by_its_own_flag(pool):
    pool.add()
    refusal = compute(OPS, ["it"], "--plugin", PLUGIN, *pool.flags, status=2)
    assert "my.threshold" in refusal and pool.nodes[0].address in refusal
    pool.nodes.pop().kill()
    pool.add("--plugin", PLUGIN)
    assert thresholds("--plugin", PLUGIN, *pool.flags) == [0, 0, 255, 255]


def test_what_is_no_plugin_is_named(tmp_path):
    library = BIN.parent / "lib" / "libheadrace.so"
    for path, cause in [
        (tmp_path / "absent.so", "No such file"),
        (TRAIN, "invalid ELF header"),
        (library, "does not use HEADRACE_PLUGIN"),
    ]:
        message = headrace("ops", "--plugin", path, status=2).stderr
        assert str(path) in message and cause in message


def test_an_app_and_a_plugin_build_against_an_installation(tmp_path, photos):
    if is_sanitized():
        pytest.skip("only a sanitized program can load this library")

    def call(*words):
        return subprocess.run(list(map(str, words)), check=True, stdout=subprocess.PIPE).stdout

    prefix, build = tmp_path / "moved", tmp_path / "build"
    call("cmake", "--install", BIN.parent, "--prefix", tmp_path / "installed")
    shutil.move(tmp_path / "installed", prefix)
    examples = prefix / "share" / "headrace" / "examples"
    call("cmake", "-S", examples, "-B", build, "-GNinja", f"-DCMAKE_PREFIX_PATH={prefix}")
    call("cmake", "--build", build)
    assert b"epoch 1: [20, 224, 224, 3]" in call(build / "example-embed", photos)
    pipeline = pipeline_file(tmp_path, OPS, ["it"])
    plugin = f"--plugin={build}/libexample-plugin.so"
    assert (
        json.loads(call(prefix / "bin/headrace", "run", pipeline, plugin, "--json"))["steps"] == 1
    )


def test_the_installed_headers_are_those_that_the_two_public_ones_need(tmp_path):
    subprocess.run(["cmake", "--install", BIN.parent, "--prefix", tmp_path], check=True)
    folder = tmp_path / "include" / "headrace"
    needed = subprocess.check_output(
        ["g++", "-std=c++20", "-M", "-I.", "actors/headrace.h", "operators/plugin.h"],
        cwd=folder,
        text=True,
    )
    installed = {str(path.relative_to(folder)) for path in folder.rglob("*.h")}
    assert installed == {word for word in needed.split() if re.fullmatch(r"\w[\w/]*\.h", word)}
    assert all(header.count("/") == 1 for header in installed), "subfolders are internal"
    assert not re.search(r"/(boost|caf|capnp|curl|fmt|hwy|openssl|spdlog|yaml-cpp)/", needed)


def test_the_plugin_of_the_page_on_writing_operators(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = (ROOT / "docs" / "writing-operators.md").read_text()
    for language, name in [("cpp", "mine.cc"), ("yaml", "mine.yaml")]:
        (tmp_path / name).write_text(
            "".join(re.findall(f"```{language}\n(.*?)```", page, re.DOTALL))
        )
    flags = ["-std=c++20", "-Wall", "-Werror", "-shared", "-fPIC", f"-I{ROOT}"]
    subprocess.run(["g++", *flags, "mine.cc", "-o", "libmine.so"], check=True)
    (tmp_path / "lines.txt").write_text("a" * 1000 + "\n\n" + "b" * 1000)
    words = re.search(r"```sh\nheadrace (.*)", page)[1].split()
    assert "lines.txt:2 (sample 1): the line is empty" in headrace(*words, status=1).stderr
    done = headrace(*words, "--on-error=skip", "--out=out")
    assert "damaged: bytes 2000" in done.stdout + done.stderr
    lines = load(tmp_path / "out" / "text")
    assert sorted(chr(line.max()) for line in lines) == ["a", "b"]
    assert all(400 < (line == 0).sum() < 600 for line in lines)
