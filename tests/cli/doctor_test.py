import json
import os
import resource
import secrets
import subprocess

import pytest
from conftest import command, headrace, is_sanitized


def report(*flags, status=0):
    return json.loads(headrace("doctor", "--json", *flags, status=status).stdout)


def test_it_describes_the_machine(own_cache, monkeypatch):
    monkeypatch.setenv("HEADRACE_CACHE_DIR", str(own_cache / "not yet"))
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "1536")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "hush")
    facts = report()["facts"]
    assert headrace("--version").stdout.split()[1] in facts["Headrace"]
    assert os.confstr("CS_GNU_LIBC_VERSION") in facts["System"]
    assert facts["Memory"].startswith("may use 1.5 GiB")
    assert str(own_cache) in facts["Cache"] and not (own_cache / "not yet").exists()
    assert {"Video", "Instruction set", "Shared memory", "Certificates", "GPU driver"} < set(facts)
    text = headrace("doctor").stdout
    assert facts["Libraries"] in text and "hush" not in text


def test_it_names_what_would_fail(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "absent.pem"))
    found = report("--cache-dir", tmp_path / "file" / "cache", status=1)
    assert ["cache folder" in text for text in found["problems"]] == [True, False]
    assert "absent.pem" in found["problems"][1] and "CUDA" in found["facts"]
    for name in ("HEADRACE_CACHE_DIR", "XDG_CACHE_HOME", "HOME"):
        monkeypatch.delenv(name, raising=False)
    assert "Problem: there is no cache folder" in headrace("doctor", status=1).stdout


@pytest.mark.parametrize("name", ["SSL_CERT_FILE", "SSL_CERT_DIR"])
def test_it_refuses_certificates_that_cannot_work(name, tmp_path, monkeypatch):
    for other in ("SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE"):
        monkeypatch.delenv(other, raising=False)
    (tmp_path / "empty").touch()
    for path in [tmp_path / "absent", tmp_path / "empty"] + [tmp_path] * name.endswith("FILE"):
        monkeypatch.setenv(name, str(path))
        assert str(path) in report(status=1)["problems"][0]


def test_it_warns_of_tight_limits():
    if is_sanitized():
        pytest.skip("AddressSanitizer needs all of the address space")

    def tighten():
        resource.setrlimit(resource.RLIMIT_NOFILE, (100, 200))
        resource.setrlimit(resource.RLIMIT_AS, (8 << 30, 8 << 30))

    text = subprocess.check_output(command("doctor"), preexec_fn=tighten, text=True)
    assert "100, and may be raised to 200" in text
    assert "raise `ulimit -n`" in text and "`ulimit -v` allows 8.0 GiB" in text


def test_it_asks_the_nodes(pool, tmp_path):
    first, second = pool.add("--label=near"), pool.add()
    facts = report(*pool.flags)["facts"]
    assert "threads 1" in facts[f"Node {second.address}"]
    assert facts[f"Node {first.address}"].endswith("labels near")
    second.kill()
    (problem,) = report(*pool.flags, status=1)["problems"]
    assert second.address in problem
    other_key = ["--key-file", tmp_path / "other.key"]
    (problem,) = report("--nodes", first.address, *other_key, status=1)["problems"]
    assert "no cluster key" in problem and not other_key[1].exists()
    other_key[1].write_text(secrets.token_hex(32))
    (problem,) = report("--nodes", first.address, *other_key, status=1)["problems"]
    assert "another cluster key" in problem


def test_it_finds_a_node_with_another_library(pool, tmp_path):
    if is_sanitized():
        pytest.skip("AddressSanitizer must be the first library")
    source = 'const char* png_get_libpng_ver(void* unused) { return "9.9"; }'
    source += 'const char* gnu_get_libc_version(void) { return "2.0"; }'
    compiler = ["gcc", "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / "other.so"]
    subprocess.run(compiler, input=source, text=True, check=True)
    pool.add()
    other = pool.add(prefix=["env", f"LD_PRELOAD={tmp_path}/other.so"])
    found = report(*pool.flags, status=1)
    assert f"{other.address} has other libraries (libpng 9.9)" in found["problems"][0]
    assert f"{other.address} has glibc 2.0" in found["warnings"][-1]


@pytest.mark.parametrize(
    "variables, gib",
    [
        ({"SLURM_MEM_PER_NODE": "2G"}, "2.0"),
        ({"SLURM_MEM_PER_CPU": "512", "SLURM_CPUS_ON_NODE": "3"}, "1.5"),
        ({"SLURM_MEM_PER_NODE": "0"}, None),
        ({"SLURM_MEM_PER_NODE": "plenty"}, None),
    ],
)
def test_slurms_memory_limit_counts(variables, gib, monkeypatch):
    unlimited = report()["facts"]["Memory"].split()[2]
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert report()["facts"]["Memory"].split()[2] == (gib or unlimited)
