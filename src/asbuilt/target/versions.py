"""Versions as tuples of numbers, compared only as far as they are given."""

Version = tuple[int, ...]


def parse_version(text: str) -> Version:
    parts = text.split(".")
    if not all(part.isascii() and part.isdigit() for part in parts):
        raise ValueError(f"{text!r} is not a version")
    return tuple(map(int, parts))


def format_version(v: Version) -> str:
    return ".".join(map(str, v))


def version_matches(wanted: Version, found: Version) -> bool:
    """Equal as far as both are given: 12 matches 12.6, and 12.6 matches 12."""
    return wanted[: len(found)] == found[: len(wanted)]


def version_exceeds(found: Version, limit: Version) -> bool:
    """Newer as far as the limit is given: 11.3 exceeds 11.0, but not 11."""
    return found[: len(limit)] > limit
