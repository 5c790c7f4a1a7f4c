"""The life of a worker process."""

import contextlib
import fcntl
import gc
import os
import signal
import stat
import sys
from multiprocessing.connection import Connection
from typing import Protocol

from headrace import _core
from headrace._faults import fault_of


class Program(Protocol):
    """What a worker runs. Each worker has a copy of its own."""

    def begin(self, place: int, count: int) -> None:
        """Called once, in worker number `place` of `count`."""

    def answer(self, link: _core.WorkerLink) -> None:
        """Computes the step that `link` has received. An exception fails the whole step."""


def _take_own_file_positions() -> None:
    """A fork shares the position in each open file, so workers would read each other's records."""
    for descriptor in map(int, os.listdir("/proc/self/fd")):
        with contextlib.suppress(OSError):  # Such as for the listing's own, which is closed by now.
            flags = fcntl.fcntl(descriptor, fcntl.F_GETFL)
            if flags & os.O_ACCMODE == os.O_RDONLY and stat.S_ISREG(os.fstat(descriptor).st_mode):
                position = os.lseek(descriptor, 0, os.SEEK_CUR)
                own = os.open(f"/proc/self/fd/{descriptor}", flags & ~os.O_NOFOLLOW)
                os.lseek(own, position, os.SEEK_SET)
                os.dup2(own, descriptor, os.get_inheritable(descriptor))
                os.close(own)


def become_worker(owner: int) -> None:
    _take_own_file_positions()
    _core.end_with_process(owner)
    # Ctrl-C reaches the whole process group, and is for the trainer to handle.
    signal.signal(signal.SIGINT, lambda *_: None)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    # Collecting the trainer's objects would run their finalizers, and copy their pages.
    gc.freeze()
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)


def serve_trainer(
    connection: Connection, program: Program, place: int, count: int, owner: int
) -> None:
    become_worker(owner)
    serve(os.dup(connection.fileno()), program, place, count)


def serve(socket: int, program: Program, place: int, count: int) -> None:
    link = _core.WorkerLink(socket)
    failure = None
    try:
        program.begin(place, count)
    except Exception as error:
        failure = fault_of(error, may_blame_sample=False)
    while link.receive():
        fault = failure
        try:
            if fault is None:
                program.answer(link)
        except BaseException as error:
            fault = fault_of(error, may_blame_sample=False)
        for stream in (sys.stdout, sys.stderr):  # The worker may be killed at any time.
            with contextlib.suppress(AttributeError, OSError, ValueError):
                stream.flush()
        link.send(fault)
