"""Says whose fault an exception from the user's Python is, and carries it to the trainer."""

import errno
import pickle
import traceback
from collections.abc import Iterator

from headrace import _core

# Python and PyTorch report these as a plain RuntimeError.
MACHINE_WORDS = ("can't start new thread", "can't allocate memory", "CUDA out of memory")


def _with_causes(error: BaseException | None) -> Iterator[BaseException]:
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ if error.__suppress_context__ else error.__context__


def _is_the_machines(error: BaseException) -> bool:
    if isinstance(error, MemoryError | TimeoutError | ConnectionError | _core.MachineError):
        return True
    if isinstance(error, OSError):
        # Some libraries put codes of their own there.
        number = error.errno or 0
        return number in errno.errorcode and _core.is_machine_errno(number)
    return isinstance(error, RuntimeError) and any(words in str(error) for words in MACHINE_WORDS)


def owner_of(error: BaseException) -> _core.FaultOwner:
    """Libraries wrap the errors that they meet, so the causes count too."""
    if not isinstance(error, Exception):
        return _core.FaultOwner.job
    if any(map(_is_the_machines, _with_causes(error))):
        return _core.FaultOwner.machine
    return _core.FaultOwner.sample


def traceback_of(error: BaseException) -> str:
    return "".join(traceback.format_exception(error)).rstrip()


def fault_of(error: BaseException, may_blame_sample: bool = True) -> tuple[_core.FaultOwner, str]:
    """As the engine takes it."""
    owner = owner_of(error)
    if owner == _core.FaultOwner.sample and not may_blame_sample:
        owner = _core.FaultOwner.job
    is_ours = type(error) in (_core.Error, _core.MachineError) and not may_blame_sample
    return owner, str(error) if is_ours else traceback_of(error)


def error_for(fault: tuple[_core.FaultOwner, str]) -> _core.Error:
    owner, text = fault
    kinds = {
        _core.FaultOwner.sample: _core.SampleError,
        _core.FaultOwner.machine: _core.MachineError,
    }
    return kinds.get(owner, _core.Error)(text)


def portable(error: Exception) -> Exception:
    """A copy that another process can raise, with the traceback as a note."""
    try:
        copy: Exception = pickle.loads(pickle.dumps(error))
        if str(copy) != str(error):  # Its constructor takes other arguments than it keeps.
            copy = RuntimeError(f"{type(error).__name__}: {error}")
    except Exception:
        copy = RuntimeError(f"{type(error).__name__}: {error}")
    copy.__notes__ = [f"In a worker process:\n{traceback_of(error)}"]
    return copy
