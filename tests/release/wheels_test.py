"""What `tools/dev wheel` has left in dist/. `tools/dev release-check` runs this, as root."""

import json
import os
import re
import shutil
import sys
import zipfile

import pytest
from conftest import BIN, ROOT
from installs import (
    DIST,
    TOOLS,
    assert_runs_the_jobs,
    call,
    command_digests,
    conda,
    development_digests,
    install_wheel,
    make_jobs,
    python_digest,
    venv,
)

WHEELS = sorted(DIST.glob("*.whl"))
# How each neighbour is put to work, with the libraries that we hold too.
NEIGHBOURS = {
    "torch": "import torch; assert torch.ones(9, 9).mm(torch.ones(9, 9)).sum() == 729",
    "cv2": "import cv2, glob; assert cv2.imread(glob.glob(HERE + '/photos/*/*')[0]).any()",
    "av": "import av; assert list(av.open(HERE + '/videos/class/clip.mp4').decode(video=0))",
    "pyarrow": "import pyarrow.parquet as pq; assert len(pq.read_table(HERE + '/photos.parquet'))",
    "tensorflow": "import glob, tensorflow as tf; "
    "tf.io.decode_jpeg(tf.io.read_file(glob.glob(HERE + '/photos/*/*')[0]))",
}


@pytest.fixture(scope="module")
def jobs(tmp_path_factory):
    return make_jobs(tmp_path_factory.mktemp("jobs"))


@pytest.fixture(scope="module", params=["3.10", "3.11", "3.12", "3.14"])
def installed(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    python = venv(folder / "venv", conda(folder / "python", f"python={request.param}"))
    install_wheel(python)
    return python


def test_there_is_a_wheel_for_each_python():
    tags = [wheel.stem.split("-", 2)[2] for wheel in WHEELS]
    abis = ["cp310-cp310", "cp311-cp311", "cp312-abi3"]
    assert tags == [f"{abi}-manylinux_2_28_x86_64" for abi in abis]


@pytest.mark.parametrize("wheel", WHEELS, ids=lambda wheel: wheel.name.split("-")[2])
def test_what_a_wheel_holds(wheel, tmp_path):
    assert wheel.stat().st_size < 100e6
    shown = " ".join(call(max(TOOLS.glob("python-*/bin/auditwheel")), "show", wheel).split())
    assert int(re.search(r'platform tag: "manylinux_2_(\d+)_x86_64"', shown)[1]) <= 28
    zipfile.ZipFile(wheel).extractall(tmp_path)
    package = tmp_path / "headrace"
    assert {"_core.pyi", "fn.pyi", "ops.pyi", "py.typed"} < set(os.listdir(package))
    assert "ffmpeg 7:5.1" in (package / "THIRD-PARTY-NOTICES.txt").read_text()
    assert b"libavcodec license: LGPL" in (package / "libheadrace-media.so").read_bytes()
    exports = {
        "libheadrace.so.*": "_Z.*8headrace",
        "_core.*.so": "PyInit__core$",
        "libheadrace-media.so": r"(\w+@@)?HEADRACE_MEDIA$",
    }
    for pattern, allowed in exports.items():
        (file,) = package.glob(pattern)
        names = call("nm", "-D", "--defined-only", "--format=just-symbols", file).split()
        assert names and not [name for name in names if not re.match(allowed, name)]
        assert "libstdc++" not in call("readelf", "-d", file)
    (library,) = package.glob("libheadrace.so.*")
    assert ".nv_fatbin" in call("readelf", "-S", library)
    for file in filter(os.path.isfile, tmp_path.rglob("*")):
        assert bytes(ROOT) not in file.read_bytes(), file


def test_it_runs_the_jobs(installed, jobs):
    assert_runs_the_jobs(jobs, installed)
    facts = json.loads(call(installed, "-m", "headrace", "doctor", "--json"))["facts"]
    assert str(installed) in facts["Python"] and "Video" in facts


def test_it_passes_the_tests_of_the_package(installed):
    call(installed, "-m", "pip", "install", "pytest", "pillow", "soundfile")
    files = [*(ROOT / "tests/python").glob("*_test.py"), *(ROOT / "tests/dali").glob("*_test.py")]
    light = [file for file in files if not re.search(r"\btorch\b|pyarrow", file.read_text())]
    assert len(light) > 10
    call(installed, "-B", "-m", "pytest", "-q", "-p", "no:cacheprovider", *light, cwd=ROOT)


def test_its_libraries_pass_the_tests_of_formats_and_servers(tmp_path):
    """A library that was built without some codec would otherwise go unnoticed."""
    zipfile.ZipFile(WHEELS[-1]).extractall(tmp_path)
    (tmp_path / "headrace" / "headrace").chmod(0o755)
    (tmp_path / "CMakeCache.txt").touch()
    for name in ("seaweedfs", "examples"):
        (tmp_path / name).symlink_to(BIN.parent / name)
    for program in BIN.glob("headrace-*"):
        (tmp_path / "headrace" / program.name).symlink_to(program)
    names = (
        "audio clouds image_files parquet pillow readers sound_length storage video video_damage"
    )
    files = [ROOT / "tests" / "cli" / f"{name}_test.py" for name in names.split()]
    pytest_command = [sys.executable, "-B", "-m", "pytest", "-q", "-p", "no:cacheprovider"]
    call(*pytest_command, *files, cwd=ROOT, env={"HEADRACE_BIN": str(tmp_path / "headrace")})


def test_in_a_root_with_the_oldest_glibc_and_nothing_else(jobs, tmp_path):
    root = tmp_path / "root"
    shutil.copytree(next(TOOLS.glob("toolchain/x86_64-*/sysroot")), root, symlinks=True)
    shutil.copy(TOOLS / "toolchain/lib/libgcc_s.so.1", root / "lib64")  # The tag promises it.
    # Python's paths must be the same inside and outside.
    python = conda(tmp_path / "python", "python=3.12", "libstdcxx")  # For NumPy.
    call(python, "-m", "pip", "download", "-d", tmp_path / "wheels", "numpy",
         "--platform=manylinux_2_28_x86_64", "--only-binary=:all:")  # fmt: skip
    shutil.copy(WHEELS[-1], tmp_path / "wheels")
    mounts = ["/dev", "/proc", jobs, tmp_path / "python", tmp_path / "wheels"]
    script = "".join(f"mkdir -p {root}{it} && mount --rbind {it} {root}{it} && " for it in mounts)
    (root / "tmp").mkdir(exist_ok=True)
    script += f'exec env -i HOME=/tmp {shutil.which("chroot")} {root} "$@"'
    inside = ["unshare", "--mount", "--net", "sh", "-c", script, "sh"]
    call(*inside, python, "-m", "pip", "install", "--no-index", "-f", mounts[-1], "headrace")
    assert "glibc 2.28" in call(*inside, python.with_name("headrace"), "doctor")
    assert_runs_the_jobs(jobs, python, inside)


@pytest.fixture(scope="module", params=["venv", "conda"])
def crowded(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("crowded")
    if request.param == "venv":
        python = venv(folder / "venv", conda(folder / "python", "python=3.12"))
        packages = ["torch", "opencv-python-headless", "av", "pyarrow", "tensorflow"]
        packages.append("numpy<2.5")  # TensorFlow fails with later ones.
        call(BIN.parent / "venv/bin/uv", "pip", "install", "--python", python, *packages)
    else:
        packages = ["pytorch-cpu", "py-opencv", "av", "pyarrow", "tensorflow-cpu"]
        python = conda(folder / "conda", "python=3.12", *packages)
    install_wheel(python)
    yield python
    shutil.rmtree(folder)


@pytest.mark.parametrize("name", NEIGHBOURS)
def test_the_order_of_imports_does_not_matter(crowded, jobs, name):
    use = f"HERE = {str(jobs)!r}; {NEIGHBOURS[name]}"
    expected = development_digests(jobs)[1]
    assert python_digest(jobs, crowded, before=use, after=use) == expected
    assert python_digest(jobs, crowded, after=f"{use}\n{use}") == expected
    assert python_digest(jobs, crowded, before=f"import headrace; {use}") == expected


def test_neighbours_that_export_their_libraries_to_all_do_not_matter(jobs, tmp_path):
    python = venv(tmp_path, "/usr/bin/python3")
    install_wheel(python)
    libraries = ["libjpeg.so.62", "libpng16.so.16", "libavformat.so.59", "libssl.so.3",
                 "libspdlog.so.1.10", "libstdc++.so.6", "libsndfile.so.1"]  # fmt: skip
    before = f"import ctypes\nfor it in {libraries}: ctypes.CDLL(it, ctypes.RTLD_GLOBAL)"
    # The loader's own account of where each symbol of ours has come from.
    log = tmp_path / "bindings"
    variables = {"LD_DEBUG": "bindings", "LD_DEBUG_OUTPUT": str(log), "LD_BIND_NOW": "1"}
    assert python_digest(jobs, python, before=before, env=variables) == development_digests(jobs)[1]
    text = "".join(file.read_text() for file in tmp_path.glob("bindings.*"))
    used = set(re.findall(r"binding file \S*/headrace/\S* \S+ to \S*/([^/\s]+)", text))
    system = r"lib(c|m|dl|rt|pthread|gcc_s)\.so|ld-linux|python|libheadrace|_core|libnvjpeg-"
    assert used and not [name for name in used if not re.match(system, name)]


def test_a_plugin_built_against_an_installation_loads_into_the_wheel(installed, tmp_path):
    call("cmake", "--install", BIN.parent, "--prefix", tmp_path / "prefix")
    examples = tmp_path / "prefix/share/headrace/examples"
    call("cmake", "-S", examples, "-B", tmp_path, f"-DCMAKE_PREFIX_PATH={tmp_path}/prefix")
    call("cmake", "--build", tmp_path, "--target", "example-plugin")
    program = f"""
import headrace as hr
from headrace import fn
hr.load_plugin("{tmp_path}/libexample-plugin.so")
def define():
    return fn.my.threshold(fn.cast(fn.readers.range(count=4), dtype="uint8"), level=2)
print([sample.item() for batch in hr.pipeline(define)() for sample in batch])
print("prefix/lib" in open("/proc/self/maps").read())
"""
    assert call(installed, "-c", program).splitlines() == ["[0, 0, 255, 255]", "False"]


@pytest.mark.parametrize("source", ["sdist", "git"])
def test_pip_builds_it_from_source(source, jobs, tmp_path):
    python = venv(tmp_path / "venv", "/usr/bin/python3")
    wanted = f"git+file://{ROOT}" if source == "git" else max(DIST.glob("*.tar.gz"))
    call(python, "-m", "pip", "install", "--no-cache-dir", wanted)
    assert_runs_the_jobs(jobs, python)


def test_the_debian_package(jobs, tmp_path):
    call(ROOT / "tools/dev", "deb")
    package = max(DIST.glob("*.deb"))
    assert "ca-certificates" in call("dpkg-deb", "--field", package, "Depends")
    call("dpkg-deb", "--extract", package, tmp_path)
    assert command_digests(jobs, tmp_path / "usr/bin/headrace") == development_digests(jobs)[0]
