"""The files of tools/deploy start nodes, and nodes end when they should."""

import json
import re
import shlex
import subprocess

import pytest
import yaml
from conftest import ROOT, command, headrace

DEPLOY = ROOT / "tools" / "deploy"


def of_docker():
    text = (DEPLOY / "Dockerfile").read_text()
    variables = dict(re.findall(r"^ENV (\w+)=(.*)", text, re.M))
    return json.loads(re.search("^CMD (.*)", text, re.M)[1]), variables


def of_systemd():
    text = (DEPLOY / "headrace-node.service").read_text().replace("\\\n", "")
    for short, long in [
        ("%C", "/var/cache"),
        ("%S", "/var/lib"),
        ("${CREDENTIALS_DIRECTORY}", "/c"),
    ]:
        text = text.replace(short, long)
    variables = dict(re.findall(r"^Environment=(\w+)=(.*)", text, re.M))
    return shlex.split(re.search("^ExecStart=headrace (.*)", text, re.M)[1]), variables


def of_kubernetes():
    *_, deployment = yaml.safe_load_all((DEPLOY / "kubernetes.yaml").read_text())
    (container,) = deployment["spec"]["template"]["spec"]["containers"]
    variables = {entry["name"]: entry.get("value", "2") for entry in container["env"]}
    words = [
        re.sub(r"\$\((\w+)\)", lambda name: variables[name[1]], it) for it in container["args"]
    ]
    return words, variables


@pytest.mark.parametrize("read", [of_docker, of_systemd, of_kubernetes])
def test_a_deployment_starts_a_node_that_has_a_cache_without_a_home(read, tmp_path):
    def brought_here(word):
        word = re.sub(r"0\.0\.0\.0:\d+", "127.0.0.1:0", word)
        return re.sub(r"(^|=)/", rf"\1{tmp_path}/", word)

    words, variables = read()
    variables = {name: brought_here(value) for name, value in variables.items()}
    for folder in ("data", "srv/datasets", "var/lib/headrace"):
        (tmp_path / folder).mkdir(parents=True)
    start = command(*map(brought_here, words), "--end-with-stdin")
    done = subprocess.run(
        start, env=variables, input="", capture_output=True, text=True, timeout=60
    )
    assert done.returncode == 0 and "listening on" in done.stdout, done.stderr
    doctor = subprocess.run(command("doctor"), env=variables, capture_output=True, text=True)
    assert f"{tmp_path}/var/cache/headrace" in doctor.stdout


def test_a_node_serves_until_its_standard_input_closes(tmp_path):
    key = f"--key-file={tmp_path}/key"
    words = command("node", "--listen=127.0.0.1:0", key, "--end-with-stdin")
    with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as node:
        address = node.stdout.readline().split()[-1]
        print("ignored", file=node.stdin, flush=True)
        assert " up " in headrace("status", "--nodes", address, key).stdout
        node.stdin.close()
        assert node.wait(60) == 0
