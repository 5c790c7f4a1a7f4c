"""Every operator as a function, such as `fn.flip(image)` and `fn.readers.file(...)`."""

from headrace import _generated

_generated.fill(__name__, _generated.function)
