"""Starts and ends the worker processes of one pool."""

import multiprocessing
import multiprocessing.util  # Registers its exit handler before ours, so that ours runs first.
import os
import pickle
import threading
from collections.abc import Callable
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Any, TypeVar

from headrace import _core
from headrace._faults import portable
from headrace._python310 import add_note
from headrace._workers.serving import Program, become_worker, serve_trainer

Result = TypeVar("Result")

EXIT_SECONDS = 5.0


def context_named(choice: Any) -> Any:
    """`choice` is a start method, a context, or None for the program's default."""
    return multiprocessing.get_context(choice) if isinstance(choice, str | None) else choice


def _start(context: Any, target: Callable[..., None], *arguments: Any) -> tuple[Any, Connection]:
    """Returns the process, and our end of the connection that `target` gets first."""
    ours, theirs = context.Pipe()
    process = context.Process(target=target, args=(theirs, *arguments), daemon=True)
    # A daemon may have no children, lest they outlive it. Ours never do.
    parent = multiprocessing.current_process()
    was_daemon, parent.daemon = parent.daemon, False
    try:
        process.start()
    except OSError as error:
        raise _core.MachineError(f"cannot start a worker process: {error}") from error
    except (pickle.PicklingError, AttributeError, TypeError) as error:
        add_note(error, "A worker that is not forked gets its Python by pickle.")
        raise
    finally:
        parent.daemon = was_daemon
        theirs.close()
    return process, ours


def _end(process: BaseProcess, patience: float) -> None:
    process.join(patience)
    process.kill()
    process.join()


class Team:
    """The pool notices a death, and `tend` starts the replacement.

    The pool's own threads could not: a child that is forked beside a running trainer may inherit
    a lock that the trainer holds.
    """

    def __init__(self, size: int, context: Any) -> None:
        self.pool = _core.WorkerPool(size)
        self._size = size
        self._context = context_named(context)
        self._owner = os.getpid()
        self._lock = threading.RLock()  # Any thread may close a pipeline.
        self._program: Program | None = None
        self._processes: dict[int, BaseProcess] = {}

    def begin(self, program: Program) -> None:
        """Starts new workers, which see the program's objects as they are now."""
        self.dismiss()
        self._program = program
        self.tend()

    def tend(self) -> None:
        with self._lock:
            for place in self.pool.vacancies() if self._program else ():
                if dead := self._processes.pop(place, None):
                    _end(dead, 0)
                process, connection = _start(
                    self._context, serve_trainer, self._program, place, self._size, self._owner
                )
                self._processes[place] = process
                with connection:
                    socket = os.dup(connection.fileno())
                    self.pool.adopt(place, process.pid, socket, dead.exitcode if dead else None)

    def dismiss(self) -> None:
        if os.getpid() != self._owner:
            return
        with self._lock:
            self._program = None
            busy = self.pool.dismiss()
            processes, self._processes = self._processes, {}
            for place, process in processes.items():
                _end(process, 0 if place in busy else EXIT_SECONDS)


def _report(connection: Connection, function: Callable[[], Any], owner: int) -> None:
    become_worker(owner)
    try:
        connection.send((function(), None))
    except Exception as error:
        connection.send((None, portable(error)))


def call_in_worker(function: Callable[[], Result], context: Any) -> Result:
    """For a call that must leave no trace here, such as a file that all later workers share."""
    process, connection = _start(context_named(context), _report, function, os.getpid())
    try:
        with connection:
            result, error = connection.recv()
    except EOFError:
        process.join(EXIT_SECONDS)
        raise _core.Error(
            f"a worker died on the first sample, with exit code {process.exitcode}"
        ) from None
    finally:
        _end(process, 0)
    if error is not None:
        raise error
    found: Result = result
    return found
