"""Datasets that workers of any start method, and nodes, can import. They need no PyTorch."""

import os
import random
import signal
import sys
from pathlib import Path

import numpy as np


class Drawing:
    """Each sample has its index, and a draw from every global generator."""

    def __init__(self, size=23):
        self.size, self.stage = size, 0

    def __len__(self):
        return self.size

    def __getitem__(self, index):
        torch = sys.modules.get("torch")
        draws = [random.random(), np.random.rand(), torch.rand(1).item() if torch else 0.5]
        return range(self.size)[index] + 1000 * self.stage, np.array(draws)


class Fatal(Drawing):
    """Sample 5 kills its process: always, or as long as there are files in `lives` to use up."""

    def __init__(self, number=signal.SIGKILL, lives=None):
        super().__init__()
        self.number, self.lives, self.trainer = number, lives, os.getpid()

    def __getitem__(self, index):
        if index == 5 and os.getpid() != self.trainer:
            life = self.lives and next(Path(self.lives).iterdir(), None)
            if life:
                life.unlink()
            if life or not self.lives:
                signal.signal(signal.SIGSEGV, signal.SIG_DFL)  # pytest would print a traceback.
                os.kill(os.getpid(), self.number)
        return super().__getitem__(index)


class Flawed(Drawing):
    def __init__(self, bad, error):
        super().__init__()
        self.bad, self.error = bad, error

    def __getitem__(self, index):
        if index in self.bad:
            raise self.error
        return super().__getitem__(index)


class Processes(Drawing):
    def __getitem__(self, index):
        return os.getpid(), os.getppid()


def doubled(value):
    return 2 * value
