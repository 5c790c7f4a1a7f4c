"""The Ray actor that runs one node."""

import os
import subprocess
import sys
import threading
from collections.abc import Iterable, Sequence

import ray

from headrace import _core
from headrace._command import PROGRAM
from headrace.ray._memory_file import MemoryFile


class Daemon:
    """The node is a process of its own, so that a sample that crashes it costs no actor."""

    def __init__(self, flags: Sequence[str]) -> None:
        self._flags = flags
        self._key: MemoryFile | None = None

    def start(self, key: str) -> str:
        """Returns the node's address."""
        self._key = self._key or MemoryFile(key)
        granted = ray.get_runtime_context().get_assigned_resources()
        host = ray.util.get_node_ip_address()
        self._process = subprocess.Popen(
            [
                PROGRAM,
                "node",
                f"--listen=[{host}]:0" if ":" in host else f"--listen={host}:0",
                f"--threads={max(1, int(granted.get('CPU', 1)))}",
                f"--key-file={self._key.path}",
                f"--python={sys.executable}",
                "--end-with-stdin",  # Which closes however this actor ends.
                *_memory_flags(int(granted.get("memory", 0)) >> 20),
                *self._flags,
            ],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            pass_fds=[self._key.descriptor],
            env=_environment(has_gpu="GPU" in granted),
        )
        assert self._process.stdout is not None
        said = []
        for line in self._process.stdout:
            if line.startswith("listening on "):
                return line.split()[-1]
            said.append(line.strip())
        self._process.communicate()
        raise _core.Error(f"the node on {host} did not start: {' '.join(said)}")

    def wait(self) -> None:
        """Until the node has ended. What it says goes to Ray's log."""
        assert self._process.stdout is not None
        threading.Thread(target=_pass_on, args=[self._process.stdout], daemon=True).start()
        status = self._process.wait()
        print(f"the node has ended with status {status}, and will be started again", flush=True)


def _memory_flags(mib: int) -> list[str]:
    """Ray sets no limit that a node could see, so these are the shares that it takes of one."""
    shares = [f"--memory-budget-mib={max(1, mib // 4)}", f"--crop-index-memory-mib={mib // 32}"]
    return shares if mib else []


def _pass_on(lines: Iterable[str]) -> None:
    for line in lines:
        print(line, end="", file=sys.stderr, flush=True)


def _environment(has_gpu: bool) -> dict[str, str]:
    # The node's Python workers must find the modules that this process finds, such as those of the
    # job's `working_dir`.
    changes = {"PYTHONPATH": os.pathsep.join(sys.path)}
    if not has_gpu:  # The cards of this machine belong to others.
        changes["CUDA_VISIBLE_DEVICES"] = ""
    return os.environ | changes
