import socket
import subprocess
import sys

import numpy as np
import pytest
import torch
from conftest import ROOT
from support import pipeline_of

from headrace import fn
from headrace.torch import Loader


def test_steps_become_tensors_of_the_same_structure():
    pipeline = pipeline_of(lambda x: {"odd": x % 2 == 1, "ragged": fn.copy([1.0, 2, 3])[:x]})
    (step,) = Loader(pipeline, lists=["ragged"])
    assert step["odd"].dtype == torch.bool and step["odd"].tolist() == [False, True, False, True]
    assert [len(sample) for sample in step["ragged"]] == [0, 1, 2, 3]
    ((same, half),) = Loader(pipeline_of(lambda x: (x, fn.cast(x, dtype=torch.float16))))
    assert half.dtype == torch.float16 and same.add_(1).tolist() == [1, 2, 3, 4]


def test_dlpack_shares_memory():
    (batch,) = pipeline_of(lambda x: x * 1.5)
    assert np.shares_memory(torch.from_dlpack(batch).numpy(), batch.numpy())


def test_padding_comes_with_a_mask():
    loader = Loader(pipeline_of(lambda x: {"x": x}, 10), last_batch="pad", shard=(0, 2))
    assert len(loader) == 2
    assert [step["x"][step["valid"]].tolist() for step in loader] == [[0, 1, 2, 3], [8, 9]]


def test_training_resumes_on_fewer_ranks_and_sees_each_sample_once(
    photos, pool, tmp_path, monkeypatch
):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    for _ in range(2):
        pool.add()

    def train(ranks, *flags):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        torchrun = [sys.executable, "-m", "torch.distributed.run", f"--nproc_per_node={ranks}"]
        torchrun += ["--master_addr=127.0.0.1", f"--master_port={port}", "--monitor_interval=0.1"]
        # Without these, the torchrun of PyTorch 1.13 does not start on Python 3.11.
        torchrun += ["--redirects=2", "--tee=2"]
        arguments = [ROOT / "examples/train_torch.py", photos, tmp_path / "model.pt", *pool.flags]
        command = [*torchrun, *arguments, "--epochs=2", "--batch-size=3", *flags]
        done = subprocess.run(command, capture_output=True, text=True)
        if "without libuv support" in done.stderr:
            pytest.skip("this torchrun, such as Debian 13's, cannot start any program")
        assert ("SIGKILL" in done.stderr) if flags else done.returncode == 0, done.stderr
        lines = [line.split() for line in done.stdout.splitlines() if line.startswith("epoch")]
        return [
            (int(words[1]), int(sample))
            for words in lines
            for sample in words[words.index("samples") + 1 :]
        ]

    before = train(2, "--stop-after=2")
    assert len(before) == 12
    assert sorted(before + train(1)) == [
        (epoch, sample) for epoch in (0, 1) for sample in range(20)
    ]
