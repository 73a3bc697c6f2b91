"""The optional configuration: `asbuilt.toml`, or `[tool.asbuilt]` in `pyproject.toml`."""

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NoReturn

from asbuilt.config import keys
from asbuilt.core import documents, text
from asbuilt.core.errors import AsbuiltError, InputError
from asbuilt.core.registry import profile_names
from asbuilt.target import Condition, Target, is_token


class ConfigError(InputError):
    """`path` carries the line too, where that is known."""


@dataclass(frozen=True)
class Waiver:
    rule: str
    reason: str
    files: tuple[str, ...] = ()
    when: Condition | None = None
    subject: str | None = None
    line: int | None = None


@dataclass(frozen=True)
class Expectation:
    tests: tuple[str, ...]
    outcome: str
    reason: str
    when: Condition | None = None
    line: int | None = None


@dataclass(frozen=True)
class BuildExtra:
    """What a build is given besides what follows from its target."""

    variables: Mapping[str, str] = field(default_factory=dict)
    cmake_args: tuple[str, ...] = ()
    meson_args: tuple[str, ...] = ()
    # For which targets, by name and by condition. With neither, for all.
    targets: tuple[str, ...] = ()
    when: Condition | None = None

    def arguments_for(self, build_system: str) -> tuple[str, ...]:
        return self.meson_args if build_system == "meson" else self.cmake_args


@dataclass(frozen=True)
class BuildSettings:
    profile: str | None = None
    command: str | None = None
    artifacts: tuple[str, ...] = ()
    test: str | None = None
    results: str | None = None
    extras: tuple[BuildExtra, ...] = ()

    def extra_for(self, name: str, target: Target) -> BuildExtra:
        """All that apply, as one. The later win."""
        named = [one for one in self.extras if not one.targets or name in one.targets]
        chosen = [one for one in named if one.when is None or one.when.holds(target)]
        return BuildExtra(
            {name: value for one in chosen for name, value in one.variables.items()},
            tuple(word for one in chosen for word in one.cmake_args),
            tuple(word for one in chosen for word in one.meson_args),
        )


@dataclass(frozen=True)
class TriageSettings:
    required_jobs: tuple[str, ...] = ()
    # The share of a job's tests that may vanish, or turn into skips, before that blocks.
    missing_share: float = 0.1
    history: Path | None = None


@dataclass(frozen=True)
class Config:
    path: Path | None = None
    package: str | None = None
    targets: Mapping[str, str] = field(default_factory=dict)
    build: BuildSettings = field(default_factory=BuildSettings)
    waivers: tuple[Waiver, ...] = ()
    expectations: tuple[Expectation, ...] = ()
    triage: TriageSettings = field(default_factory=TriageSettings)

    @classmethod
    def of(cls, config: "Config | str | os.PathLike[str] | None") -> "Config":
        """For library calls, which read no configuration unless they are given one."""
        return config if isinstance(config, Config) else cls() if config is None else load_config(Path(config))

    def target(self, words: str | Target) -> Target:
        """Read a target that may use the configured names."""
        return words if isinstance(words, Target) else Target.parse(words, self.targets)


def load_config(path: str | Path | None = None) -> Config:
    """Read `path`, or else the nearest configuration from the working directory up to its repository's root."""
    if path is not None:
        return _read(Path(path)) or _refuse(path, "it has no [tool.asbuilt] table")
    here = Path.cwd()
    for folder in (here, *here.parents):
        # A feedstock has git ignore any new file at its root.
        for name in ("asbuilt.toml", "pyproject.toml", "recipe/asbuilt.toml"):
            if (folder / name).is_file() and (config := _read(Path(name) if folder == here else folder / name)):
                return config
        if (folder / ".git").exists():
            break
    # A recipe's scripts run far from it.
    beside_recipe = Path(os.environ.get("RECIPE_DIR") or here, "asbuilt.toml")
    return (_read(beside_recipe) if beside_recipe.is_file() else None) or Config()


def _refuse(place: object, cause: str) -> NoReturn:
    raise ConfigError(place, cause)


def _read(path: Path) -> Config | None:
    is_pyproject = path.name.lower() == "pyproject.toml"
    try:
        source = documents.read_text(path)
        document = {} if is_pyproject and "asbuilt" not in source else documents.parse_toml(source, path)
    except InputError as error:
        _refuse(error.path, error.cause)
    tool = document.get("tool")
    if isinstance(tool, dict) and "asbuilt" in tool:
        return _config(Table(tool, path, source, "tool").table("asbuilt"))
    return None if is_pyproject else _config(Table(document, path, source))


@dataclass(frozen=True)
class Table:
    """A TOML table that checks what is taken from it, and names the line of what is wrong."""

    values: Mapping[str, Any]
    path: Path
    source: str
    name: str = ""
    index: int = 0

    def line_of(self, key: str | None = None) -> int | None:
        # tomllib keeps no positions, so look for the table's header and then for the key.
        header = rf"^[ \t]*\[+[ \t]*{re.escape(self.name)}[ \t]*\]"
        starts = [match.start() for match in re.finditer(header, self.source, re.MULTILINE)] if self.name else [0]
        start = starts[self.index] if self.index < len(starts) else None
        if key is not None:
            pattern = re.compile(
                rf"""(^[ \t]*(\[+([\w.]+\.)?)?|[{{,][ \t]*)["']?{re.escape(key)}["']?[ \t]*[=.\]]""", re.M
            )
            start = match.start() if (match := pattern.search(self.source, start or 0)) else start
        return None if start is None else self.source.count("\n", 0, start) + 1

    def refuse(self, key: str | None, cause: str) -> NoReturn:
        line = self.line_of(key)
        _refuse(f"{self.path}:{line}" if line else self.path, cause)

    def allow(self, *known: str) -> None:
        for key in self.values:
            if key not in known:
                hint = text.suggestion(key.lower(), known, 0.6) or f"; the keys here are {', '.join(known)}"
                self.refuse(key, f"unknown key `{text.printable(key)}`{hint}")

    def optional(self, key: str, choices: tuple[str, ...] = ()) -> str | None:
        value = self.values.get(key)
        if value is None:
            return None
        if not isinstance(value, str) or not value.strip():
            self.refuse(key, f"`{text.printable(key)}` must be a string that is not empty")
        if choices and value.strip().lower() not in choices:
            self.refuse(key, f"`{key}` must be one of {', '.join(choices)}")
        return value.strip().lower() if choices else value.strip()

    def required(self, key: str, choices: tuple[str, ...] = ()) -> str:
        return self.optional(key, choices) or self.refuse(None, f"this [[{self.name}]] entry has no `{key}`")

    def strings(self, key: str) -> tuple[str, ...]:
        value = self.values.get(key, [])
        values = [value] if isinstance(value, str) else value
        if not isinstance(values, list) or not all(isinstance(item, str) and item.strip() for item in values):
            self.refuse(key, f"`{key}` must be a string or a list of strings")
        return tuple(item.strip() for item in values)

    def condition(self, key: str) -> Condition | None:
        words = self.optional(key)
        try:
            return None if words is None else Condition.parse(words)
        except AsbuiltError as error:
            self.refuse(key, str(error))

    def table(self, key: str) -> "Table":
        value = self.values.get(key, {})
        if not isinstance(value, dict):
            self.refuse(key, f"`{key}` must be a table: [{key}]")
        return Table(value, self.path, self.source, f"{self.name}.{key}".lstrip("."))

    def tables(self, key: str) -> Iterator["Table"]:
        value = self.values.get(key, [])
        if not isinstance(value, list) or not all(isinstance(item, dict) for item in value):
            self.refuse(key, f"`{key}` must be a list of tables: [[{key}]]")
        for index, item in enumerate(value):
            yield Table(item, self.path, self.source, f"{self.name}.{key}".lstrip("."), index)


def _config(top: Table) -> Config:
    top.allow(*keys.TOP["properties"])
    return Config(
        path=top.path,
        package=top.optional("package"),
        targets=_targets(top.table("targets")),
        build=_build(top.table("build"), tuple(top.table("targets").values)),
        waivers=tuple(map(_waiver, top.tables("waive"))),
        expectations=tuple(map(_expectation, top.tables("expect"))),
        triage=_triage(top.table("triage")),
    )


def _targets(table: Table) -> dict[str, str]:
    targets = {name: table.required(name) for name in table.values}
    for name, words in targets.items():
        if is_token(name):
            table.refuse(name, f"`{name}` already means something in a target, so it cannot name one")
        # Reading `host` asks the machine, which must wait until that target is used.
        if not any(re.search(r"\bhost\b", other, re.IGNORECASE) for other in _used_by(words, targets)):
            try:
                Target.parse(words, targets)
            except AsbuiltError as error:
                table.refuse(name, str(error))
    return targets


def _used_by(words: str, targets: Mapping[str, str]) -> list[str]:
    used = [words]
    for current in used:
        used += [other for name, other in targets.items() if name.lower() in current.lower() and other not in used]
    return used


def _build(table: Table, targets: tuple[str, ...]) -> BuildSettings:
    table.allow(*keys.BUILD["properties"])
    entries = list(table.tables("extra"))
    for entry in entries:
        entry.allow(*keys.BUILD_EXTRA["properties"])
    extras = (_build_extra(entry, targets) for entry in (table, *entries))
    return BuildSettings(
        profile=table.optional("profile", profile_names()),
        command=table.optional("command"),
        artifacts=table.strings("artifacts"),
        test=table.optional("test"),
        results=table.optional("results"),
        extras=tuple(extra for extra in extras if extra != BuildExtra()),
    )


def _build_extra(table: Table, targets: tuple[str, ...]) -> BuildExtra:
    variables = table.table("variables").values
    for name, value in variables.items():
        if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
            table.refuse(name, f"`{text.printable(name)}` cannot be the name of a variable")
        if type(value) not in (str, int) or "\0" in str(value):
            table.refuse(name, f'`{name}` must be a string or a whole number, such as "ON" or 1')
    for name in table.strings("targets"):
        if name not in targets:
            table.refuse("targets", f"`{text.printable(name)}` is no name in [targets]; `when` takes a target's tokens")

    def words(key: str) -> tuple[str, ...]:
        """A single string is split as by a shell."""
        from asbuilt.core.programs import words_of

        given = table.strings(key)
        return tuple(words_of(given[0])) if isinstance(table.values.get(key), str) else given

    values = {name: str(value) for name, value in variables.items()}
    return BuildExtra(
        values, words("cmake_args"), words("meson_args"), table.strings("targets"), table.condition("when")
    )


def _triage(table: Table) -> TriageSettings:
    table.allow(*keys.TRIAGE["properties"])
    share = table.values.get("missing_share", TriageSettings.missing_share)
    if isinstance(share, bool) or not isinstance(share, int | float) or not 0 <= share <= 1:
        table.refuse("missing_share", "`missing_share` must be a number from 0 to 1, such as 0.1")
    history = table.optional("history")
    return TriageSettings(table.strings("required_jobs"), share, table.path.parent / history if history else None)


def _waiver(table: Table) -> Waiver:
    table.allow(*keys.WAIVER["properties"])
    return Waiver(
        rule=table.required("rule").lower(),
        reason=table.required("reason"),
        files=table.strings("file"),
        when=table.condition("when"),
        subject=table.optional("subject"),
        line=table.line_of(),
    )


def _expectation(table: Table) -> Expectation:
    table.allow(*keys.EXPECTATION["properties"])
    return Expectation(
        tests=table.strings("tests") or table.refuse(None, f"this [[{table.name}]] entry has no `tests`"),
        outcome=table.required("outcome", keys.OUTCOMES),
        reason=table.required("reason"),
        when=table.condition("when"),
        line=table.line_of(),
    )
