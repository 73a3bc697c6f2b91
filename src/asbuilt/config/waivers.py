"""Turn the findings that the configuration excuses into notes, and report the waivers that excuse nothing."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import partial
from typing import TYPE_CHECKING

from asbuilt.config import Config, ConfigError, Waiver
from asbuilt.core.errors import AsbuiltError
from asbuilt.core.finding import Finding, Severity
from asbuilt.core.registry import rules_of
from asbuilt.core.rule import Rule
from asbuilt.core.text import printable, suggestion
from asbuilt.target import Target

if TYPE_CHECKING:
    from asbuilt.target.circumstances import Circumstances

RULE = Rule(
    "unused-waiver",
    ("audit", "lint"),
    "a waiver matches no finding",
    """It is a warning if a `[[waive]]` entry applies to this target and subject, but matches no finding. Remove it,
    or correct its `file`. An entry whose `when` does not hold is for another target, and is not reported.""",
    can_be_waived=False,
)


def waivable_ids(*commands: str) -> Iterator[str]:
    """By default of every command that takes waivers. A command's rules are imported only once its turn comes."""
    for command in commands or ("audit", "lint", "preflight", "plan"):
        yield from (rule.id for rule in rules_of(command) if rule.can_be_waived)


class Waivers:
    """The waivers for one command's rules, and which of them have been used."""

    def __init__(self, config: Config, rule_ids: Iterable[str]) -> None:
        self._config = config
        rules = set(rule_ids if config.waivers else ())
        for waiver in config.waivers:
            if waiver.rule not in rules and waiver.rule not in waivable_ids():
                hint = suggestion(waiver.rule, waivable_ids(), 0.6)
                raise ConfigError(self._place(waiver), f"there is no rule `{printable(waiver.rule)}`{hint}")
        self._waivers = [waiver for waiver in config.waivers if waiver.rule in rules]
        self._in_force: set[Waiver] = set()
        self._used: set[Waiver] = set()

    def apply(
        self, findings: Sequence[Finding], subject: str, target: Target, variant: Mapping[str, str] = os.environ
    ) -> list[Finding]:
        """`variant` is the conda variant that the subject is built for."""
        result = list(findings)
        if not self._waivers:
            return result
        from asbuilt.target.circumstances import Circumstances

        circumstances = Circumstances(variant, partial(_version_in, subject))
        for waiver in self._waivers:
            if _is_about(waiver, subject) and self._holds(waiver, target, circumstances, result):
                self._in_force.add(waiver)
                result = [part for finding in result for part in self._split(finding, waiver, target)]
        return result

    def unused(self) -> list[Finding]:
        """A waiver whose condition does not hold is for another target, and is not reported."""
        return [
            RULE.warning(
                f"the waiver for {waiver.rule} matches no finding ({waiver.reason})",
                subject=str(self._config.path or "configuration"),
                files=(str(self._config.path),) if self._config.path else (),
                line=waiver.line,
                remedy="Remove it, or correct its `file`.",
            )
            for waiver in self._waivers
            if waiver in self._in_force and waiver not in self._used
        ]

    def _holds(self, waiver: Waiver, target: Target, circumstances: "Circumstances", findings: list[Finding]) -> bool:
        try:
            return waiver.when is None or waiver.when.holds_in(target, circumstances)
        except AsbuiltError as error:
            if not any(finding.rule == waiver.rule for finding in findings):
                return False
            raise ConfigError(self._place(waiver), str(error)) from None

    def _split(self, finding: Finding, waiver: Waiver, target: Target) -> Iterator[Finding]:
        """A waiver for some of a finding's files leaves the finding standing for the others."""
        covered = tuple(file for file in finding.files if not waiver.files or _matches(file, waiver.files))
        if (
            finding.rule != waiver.rule
            or (waiver.files and not covered)
            or not _is_for_its_gpu(waiver, finding, target)
        ):
            yield finding
            return
        self._used.add(waiver)
        if finding.waived or finding.severity is Severity.NOTE:
            yield finding
            return
        if rest := tuple(file for file in finding.files if file not in covered):
            yield replace(finding, files=rest)
        yield replace(finding, files=covered).excused(waiver.reason)

    def _place(self, waiver: Waiver) -> str:
        return f"{self._config.path}:{waiver.line}" if waiver.line else str(self._config.path)


def _is_for_its_gpu(waiver: Waiver, finding: Finding, target: Target) -> bool:
    """`when = "sm75"` excuses a gap for sm_75, and not one for another GPU of the same target."""
    if (gpu := finding.gpu) is None or waiver.when is None:
        return True
    narrowed = replace(
        target,
        sass=tuple(arch for arch in target.sass if arch.sass_name == gpu),
        ptx=tuple(arch for arch in target.ptx if arch.ptx_name == gpu),
        hip=tuple(name for name in target.hip if name == gpu),
        gpus=tuple(named for named in target.gpus if named.name == gpu),
    )
    try:
        return waiver.when.holds(narrowed)
    except AsbuiltError:
        return True


def _version_in(subject: str, name: str) -> str | None:
    """A subject is named as in `torch-2.9.0`."""
    match = re.match(r"(.+?)-([0-9].*)", subject.lower())
    return match[2] if match and match[1].replace("_", "-") == name.replace("_", "-") else None


def _is_about(waiver: Waiver, subject: str) -> bool:
    pattern = (waiver.subject or "*").lower()
    return fnmatchcase(subject.lower(), pattern) or fnmatchcase(subject.lower(), f"{pattern}-[0-9]*")


def _matches(file: str, patterns: tuple[str, ...]) -> bool:
    """A pattern may leave out leading folders, and `*/x` also takes an `x` at the top."""
    patterns = tuple(pattern.replace("\\", "/").removeprefix("./") for pattern in patterns)
    return any(fnmatchcase(f"/{file}", pattern) or fnmatchcase(f"/{file}", f"*/{pattern}") for pattern in patterns)
