"""Files that no disk holds, and that no end of a process can leave behind."""

import os


class MemoryFile:
    def __init__(self, text: str) -> None:
        self.descriptor = _holding(text)
        self.path = f"/proc/self/fd/{self.descriptor}"

    def replace(self, text: str) -> None:
        """A reader gets all of the old text or all of the new."""
        newer = _holding(text)
        os.dup2(newer, self.descriptor, inheritable=False)
        os.close(newer)


def _holding(text: str) -> int:
    descriptor = os.memfd_create("headrace")
    os.fchmod(descriptor, 0o600)
    with open(descriptor, "w", closefd=False) as file:
        file.write(text)
    return descriptor
