"""The worker that a node starts. See WorkerProcess::start_python."""

import os
import signal
import sys

from headrace import _core
from headrace._workers import by_name
from headrace._workers.serving import Program, become_worker, serve


class Received:
    """Opens the pickle only within `begin`, so that a refusal reaches the client."""

    def __init__(self, pickled: bytes) -> None:
        self._pickled = pickled

    def begin(self, place: int, count: int) -> None:
        self._program: Program = by_name.loads(self._pickled)
        if torch := sys.modules.get("torch"):
            torch.set_num_threads(1)
        self._program.begin(place, count)

    def answer(self, link: _core.WorkerLink) -> None:
        self._program.answer(link)


def main() -> None:
    socket, file, place, count = map(int, sys.argv[1:5])
    # All workers share the file's position, so each opens it anew.
    with open(f"/proc/self/fd/{file}", "rb") as own:
        program = Received(own.read())
    # The node's sockets must close when it ends, and it blocks the signals that it waits for.
    os.closerange(3, socket)
    os.closerange(socket + 1, os.sysconf("SC_OPEN_MAX"))
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    by_name.allow_only(sys.argv[5:])
    become_worker(os.getppid())
    serve(socket, program, place, count)


if __name__ == "__main__":
    main()
