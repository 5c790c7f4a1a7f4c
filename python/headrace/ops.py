"""Every operator as a reusable object: `flip = ops.Flip(vertical=True)`, then `flip(image)`."""

from headrace import _generated

_generated.fill(__name__, _generated.operator_class)
