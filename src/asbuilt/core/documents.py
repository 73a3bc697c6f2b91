"""Read a file as text, and a text as a document, with errors that name the file."""

import json
import os
import re
import sys
from pathlib import Path
from typing import Any

from asbuilt.core import limits, text
from asbuilt.core.errors import InputError, naming


def read_text(path: Path) -> str:
    with naming(path), limits.reading(path), path.open("rb") as file:
        data = file.read(limits.TEXT_SIZE.value + 1 if path.is_char_device() else -1)
        limits.TEXT_SIZE.check(len(data), "it is a text of more than {}")
    return text.decode(with_byte_order_mark(data))


def with_byte_order_mark(data: bytes) -> bytes:
    """asbuilt 0.1.0 read UTF-16 that has none, so stored files may lack it. charset-normalizer needs it."""
    encoding = json.detect_encoding(data)
    return "\ufeff".encode(encoding) + data if encoding in ("utf-16-le", "utf-16-be") else data


def text_of(path: str | Path) -> str:
    """Empty if there is no such file."""
    return text.decode(Path(path).read_bytes()) if os.path.isfile(path) else ""


def parse_toml(source: str, path: object) -> dict[str, Any]:
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib
    try:
        return dict(tomllib.loads(source))
    except (ValueError, RecursionError) as error:  # a plain ValueError is a number with too many digits
        line = re.search(r"\(at line (\d+)", str(error))
        last = source.rstrip().count("\n") + 1
        raise InputError(f"{path}:{line[1] if line else last}", f"not valid TOML: {error}") from None


def parse_yaml(source: str, path: object) -> Any:
    """Every scalar stays a string, so that version 3.10 does not become 3.1."""
    import yaml

    try:
        return yaml.load(source, getattr(yaml, "CBaseLoader", yaml.BaseLoader))
    except yaml.MarkedYAMLError as error:
        line = f":{error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{path}{line}", f"not valid YAML: {error.problem}") from None
    except (yaml.YAMLError, UnicodeError, RecursionError) as error:
        raise InputError(path, f"not valid YAML: {' '.join(str(error).split())}") from None
