"""What changed since it last worked: the packages, compilers and settings that two logs state."""

import re
from dataclasses import dataclass

from asbuilt.logs.scanner import Hit

SECTIONS = ("compiler", "package", "configuration")
_MOST_SETTINGS = 20_000
# Folders that are named anew for each run.
_VOLATILE = re.compile(
    r"(?<=[/\\])(?:tmp[\w.]{6,10}|pip-[a-z-]+-\w{8}|eb-\w{6,8}|\.tmp\w{6})\b|(?<=_)\d{10,13}\b|(?:_placehold)+\w*"
)
_SECRET = re.compile(r"(?i)token|secret|passw|credential|_key\b")
_URL_LOGIN = re.compile(r"(?<=://)[^/@\s]+@")


@dataclass(frozen=True)
class Change:
    """None stands for something that a log does not mention."""

    section: str
    name: str
    before: str | None
    after: str | None
    # The cause's line names it.
    suspect: bool = False


class Settings:
    def __init__(self) -> None:
        # A conda build has several environments, so one name may have several values.
        self.values: dict[tuple[str, str], set[str]] = {}

    def add(self, hit: Hit) -> None:
        groups, section = hit.groups, hit.rule.kind
        if "listing" in groups:
            pairs = re.findall(r"(\S+?)-(\d[^\s-]*)(?= |$)", groups["listing"])
        else:
            value = " ".join(groups[key] for key in ("value", "build") if key in groups)
            pairs = [(groups.get("name") or hit.rule.component, value)]
        for name, value in pairs:
            name = re.sub(r"[-_.]+", "-", name.lower()) if section == "package" else " ".join(name.split())
            if len(self.values) < _MOST_SETTINGS and not _SECRET.search(name if section != "package" else ""):
                values = self.values.setdefault((section, name), set())
                if len(values) < 8:
                    values.add(_URL_LOGIN.sub("", _VOLATILE.sub("*", " ".join(value.strip("'").split())))[:1000])


def compare(before: Settings, after: Settings, cause_text: str = "") -> list[Change]:
    """Suspects come first, then what both logs state, then what only one does."""
    changes = []
    words = set(re.findall(r"[a-z0-9]+", cause_text.lower()))
    words |= {word.removeprefix("lib") for word in words}
    for section, name in before.values.keys() | after.values.keys():
        old, new = (settings.values.get((section, name)) for settings in (before, after))
        if old != new:
            stem = re.sub(r"^(?:lib|py-?(?=torch)|use_)|-dev(?:el)?$", "", name.lower())
            shown = [None if values is None else ", ".join(sorted(values)) for values in (old, new)]
            changes.append(Change(section, name, shown[0], shown[1], len(stem) > 2 and stem in words))
    return sorted(
        changes,
        key=lambda c: (SECTIONS.index(c.section), not c.suspect, c.before is None or c.after is None, c.name.lower()),
    )
