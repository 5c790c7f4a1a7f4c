"""Says whose fault an exception from a callback is."""

import errno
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
