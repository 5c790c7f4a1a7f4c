"""Where a pipeline's time has gone."""

import json
from typing import Any


class Profile(dict[str, Any]):
    """The fields of docs/performance.md. As text it is a table and a verdict."""

    def __init__(self, fields: str, text: str) -> None:
        super().__init__(json.loads(fields))
        self._text = text

    def __str__(self) -> str:
        return self._text
