"""Node processes on this machine, for benchmarks, tests and the demo."""

import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path


def resident_mb(process: subprocess.Popen[str], field: str = "VmRSS") -> float:
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.split(f"{field}:")[1].split()[0]) * 1024 / 1e6


class Node:
    def __init__(self, command: Sequence[object]) -> None:
        self.process = subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, text=True)
        self.address = self.read_address()

    def read_address(self) -> str:
        assert self.process.stdout is not None
        line = self.process.stdout.readline()
        if not line:
            raise RuntimeError(f"the node ended with status {self.process.wait()}")
        return str(line.split()[-1])

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()


class LocalNodes:
    """Nodes with a key of their own. They, and the jobs started here, end with the `with` block."""

    def __init__(self, headrace: Path, data_root: Path) -> None:
        self.headrace = headrace
        self.data_root = data_root
        self.scratch = tempfile.TemporaryDirectory()
        self.key_file = Path(self.scratch.name) / "key"
        self.node_list = Path(self.scratch.name) / "nodes"
        self.flags = [f"--key-file={self.key_file}", f"--nodes=@{self.node_list}"]
        self.nodes: list[Node] = []
        self.jobs: list[subprocess.Popen[str]] = []

    def __enter__(self) -> "LocalNodes":
        return self

    def __exit__(self, *_: object) -> None:
        for process in self.jobs + [node.process for node in self.nodes]:
            process.kill()
            process.communicate()
        self.scratch.cleanup()

    def add(
        self,
        *flags: object,
        listen: str = "127.0.0.1:0",
        data_root: Path | None = None,
        prefix: Sequence[str] = (),
    ) -> Node:
        """Starts a node with one thread."""
        command = [*prefix, self.headrace, "node", "--threads=1", f"--listen={listen}"]
        command += [f"--key-file={self.key_file}", f"--data-root={data_root or self.data_root}"]
        return self.adopt(Node([*command, *flags]))

    def adopt(self, node: Node) -> Node:
        self.nodes.append(node)
        addresses = dict.fromkeys(node.address for node in self.nodes)
        draft = self.node_list.with_suffix(".new")
        draft.write_text("\n".join(addresses))
        draft.replace(self.node_list)
        return node

    def start_job(self, *arguments: object, prefix: Sequence[str] = ()) -> subprocess.Popen[str]:
        command = [*prefix, self.headrace, "run", "--json", *self.flags, *arguments]
        job = subprocess.Popen(
            list(map(str, command)), stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
        )
        self.jobs.append(job)
        return job
