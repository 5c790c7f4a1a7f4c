"""The pipeline that is being defined, and where in the user's code each call stands."""

import contextvars
import inspect
import traceback
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from headrace import _core
from headrace._python310 import add_note
from headrace._structure import Structure

Place = tuple[str, int]

_current: contextvars.ContextVar["Context"] = contextvars.ContextVar("headrace")


class Notes:
    """What Python keeps beside a graph. In debug mode, all steps share one."""

    def __init__(self) -> None:
        self.callbacks: dict[str, Any] = {}  # By operator name.
        self.stacks: dict[Place, list[traceback.FrameSummary]] = {}
        self.warned: set[str] = set()
        self.structure: Structure | None = None  # Of the outputs, unless a file defines them.
        # The start method of the process that tries a callback, or None to try it in this one.
        self.trial_context: Any = None

    def structure_of(self, step: _core.Step) -> Structure:
        return self.structure or Structure(dict, {name: Structure() for name, _ in step.outputs})

    def annotate(self, error: BaseException) -> None:
        """Adds the user's frames that led to the operator which `error` names."""
        for (file, line), frames in self.stacks.items():
            if str(error).startswith(f"{file}:{line}:"):
                lines = traceback.StackSummary.from_list(frames).format()
                add_note(error, "The operator was defined at:\n" + "".join(lines).rstrip())


class Context:
    def __init__(
        self, builder: _core.Builder, notes: Notes, lend: Callable[[str], None] = lambda name: None
    ) -> None:
        self.lend = lend  # In debug mode, a callback must be known before its operator runs.
        self.builder = builder
        self.notes = notes
        # Set while a call is added that the user made earlier, at these frames.
        self.frames: list[traceback.FrameSummary] | None = None
        builder.silence()

    def run(self, function: Any) -> Any:
        token = _current.set(self)
        try:
            return function()
        finally:
            _current.reset(token)

    @contextmanager
    def call(self) -> Iterator[Place]:
        """Gives the user's line, and turns what the call is warned of into Python warnings."""
        frames = self.frames or user_frames()
        place = place_of(frames)
        self.notes.stacks.setdefault(place, frames)
        yield place
        for text in self.builder.warnings:
            if text not in self.notes.warned:
                self.notes.warned.add(text)
                warnings.warn_explicit(text, FutureWarning, *place)


def place_of(frames: list[traceback.FrameSummary]) -> Place:
    return (frames[-1].filename, frames[-1].lineno or 0) if frames else ("<unknown>", 0)


def user_frames() -> list[traceback.FrameSummary]:
    """From the pipeline function down to the call."""
    frames = []
    for frame, line in traceback.walk_stack(inspect.currentframe()):
        code = frame.f_code
        if code is Context.run.__code__:
            break
        if frame.f_globals.get("__name__", "").partition(".")[0] not in ("headrace", "contextlib"):
            frames.append(
                traceback.FrameSummary(code.co_filename, line, code.co_name, lookup_line=False)
            )
    return frames[::-1]


def current() -> Context:
    context = _current.get(None)
    if context is None:
        raise _core.GraphError(
            "operators can be called only within a function that has @headrace.pipeline"
        )
    return context
