"""Unpacks the packages of debian.txt into FOLDER/sources, and their headers into FOLDER/root."""

import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple


class Package(NamedTuple):
    kind: str
    name: str
    version: str
    licences: str
    licence_files: str


def pinned_packages() -> list[Package]:
    lines = Path(__file__).with_name("debian.txt").read_text().splitlines()
    return [Package(*line.split()) for line in lines if not line.startswith("#")]


def output_of(*command: str | Path, cwd: Path | None = None) -> str:
    return subprocess.run(command, cwd=cwd, check=True, stdout=subprocess.PIPE, text=True).stdout


def private_apt(folder: Path) -> list[str]:
    """Options that give apt this machine's Debian mirrors, with sources and lists of its own."""
    (folder / "lists/partial").mkdir(parents=True, exist_ok=True)
    form = "--format=$(REPO_URI) $(RELEASE) main"
    mirrors = set(output_of("apt-get", "indextargets", form, "Origin: Debian").splitlines())
    entries = [f"{kind} {mirror}\n" for mirror in sorted(mirrors) for kind in ("deb", "deb-src")]
    (folder / "sources.list").write_text("".join(entries))
    options = [
        f"-oDir::Etc::SourceList={folder}/sources.list",
        "-oDir::Etc::SourceParts=/dev/null",
        f"-oDir::State::Lists={folder}/lists",
        f"-oDir::Cache={folder}",
        "-oAPT::Sandbox::User=root",
        "-qq",
    ]
    output_of("apt-get", *options, "update")
    return options


def check_is_current(package: Package, apt: list[str]) -> None:
    """A mirror may keep an old version beside its fix, and a wheel must not miss that fix."""
    show = ["show"] if package.kind == "headers" else ["showsrc", "--only-source"]
    offered = re.findall("^Version: (.*)", output_of("apt-cache", *apt, *show, package.name), re.M)
    for version in offered:
        if subprocess.call(["dpkg", "--compare-versions", version, "gt", package.version]) == 0:
            sys.exit(f"tools/wheel/debian.txt: {package.name} is now at {version}")


def unpack(package: Package, apt: list[str], scratch: Path, folder: Path) -> None:
    wanted = f"{package.name}={package.version}"
    target = folder / "sources" / package.name
    if package.kind == "headers":
        output_of("apt-get", *apt, "download", wanted, cwd=scratch)
        output_of("dpkg-deb", "--extract", *scratch.glob("*.deb"), folder / "root")
    elif package.kind == "source":
        output_of(
            "apt-get", *apt, "source", "--only-source", "--download-only", wanted, cwd=scratch
        )
        # apt has checked the files against Debian's signed lists.
        output_of(
            "dpkg-source", "-q", "--no-check", "--no-copy", "-x", *scratch.glob("*.dsc"), target
        )
    else:
        listed = output_of("apt-get", *apt, "source", "--only-source", "--print-uris", wanted)
        url, name, _, digest = next(
            line for line in listed.splitlines() if ".orig." in line
        ).split()
        helper = "/usr/lib/apt/apt-helper"
        output_of(helper, *apt, "download-file", url.strip("'"), scratch / name, digest)
        target.mkdir()
        output_of("tar", "-xf", scratch / name, "--strip-components=1", "-C", target)


def main() -> None:
    folder = Path(sys.argv[1]).resolve()
    apt = private_apt(folder / "apt")
    for old in ("sources", "root", "libraries"):
        shutil.rmtree(folder / old, ignore_errors=True)
    (folder / "sources").mkdir()
    for package in pinned_packages():
        check_is_current(package, apt)
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            unpack(package, apt, Path(scratch), folder)


if __name__ == "__main__":
    main()
