"""The data files, each read when it is first needed."""

import os
from functools import cache
from typing import Any


@cache
def table(name: str) -> dict[str, Any]:
    import json

    with open(os.path.join(os.path.dirname(__file__), "data", f"{name}.json"), encoding="utf-8") as file:
        content: dict[str, Any] = json.load(file)
    return content
