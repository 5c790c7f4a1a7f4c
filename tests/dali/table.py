"""Writes docs/dali-operators.md from the checks that the tests make.

PYTHONPATH=build/python python3 tests/dali/table.py
"""

from pathlib import Path

import stored
from cases import CHECKS

from headrace.dali._operators.names import MISSING

PAGE = Path(__file__).parents[2] / "docs/dali-operators.md"
HEAD = """\
# DALI's operators

Of the {all} names in DALI 2.4's `fn`, {running} run in [`headrace.dali`](dali.md). A test compares
each with what DALI gave on a CPU for the same calls: the type, the layout, the shape and the
values. If DALI needs a GPU for it, the row names the reference. A random operator is compared over
2,000 draws. Tolerances count levels of uint8, or for sound the full scale.

`tests/dali/table.py` writes this page from the checks in `tests/dali/cases`.
"""


def row(name):
    if name not in CHECKS:
        return f"| `{name}` | missing | {MISSING[name]} |"
    check = CHECKS[name]
    result = "equal in distribution" if check.is_random else "equal"
    if check.within:
        result = f"within {check.within:g}" + " of the largest value" * check.is_relative
    if check.outliers:
        result += f", but for {check.outliers:.0%} of values"
    notes = [check.reference and f"against {check.reference}", check.note]
    return f"| `{name}` | {result} | {'; '.join(filter(None, notes))} |"


def markdown():
    def rows(names):
        return ["| Name | Result | Notes |", "|---|---|---|", *map(row, sorted(names)), ""]

    head = HEAD.format(all=len(stored.NAMES), running=len(CHECKS.keys() & stored.NAMES))
    more = (
        "These are checked in the same way. DALI's stubs, which give the names above, leave them "
        "out:\n"
    )
    return "\n".join([head, *rows(stored.NAMES), more, *rows(CHECKS.keys() - stored.NAMES)])


if __name__ == "__main__":
    PAGE.write_text(markdown())
