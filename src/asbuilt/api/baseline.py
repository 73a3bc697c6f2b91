"""Hold a package to what its previous release was."""

from collections.abc import Iterator
from dataclasses import fields, replace

from asbuilt.checks import Case, os_floor, run_rules
from asbuilt.finding import Finding
from asbuilt.target import Target, format_version

# The rules that would say something else under another target.
_FOLLOW_THE_TARGET = ("accelerator", "gpu-arch", "blas", "feature", "os-floor", "platform")


def target_of(base: Case, asked: Target | None) -> Target:
    """What the base was, except its toolkit, which a release may change. The user's own tokens come first."""
    built, claimed = base.evidence.as_target(), base.claims.target
    old_abi = base.evidence.uses_new_string_abi is False
    inherited = replace(
        built,
        accelerator=None if built.accelerator == "cpu" else built.accelerator,
        toolkit=None,
        forbidden=frozenset({"cxx11abi"} if old_abi else ()),
        glibc=max(filter(None, (built.glibc, claimed.glibc)), default=None),
        macos=max(filter(None, (built.macos, claimed.macos)), default=None),
    )
    if asked is None:
        return inherited
    if asked.accelerator not in (None, inherited.accelerator):
        inherited = replace(inherited, sass=(), ptx=(), hip=())
    typed = {field.name: value for field in fields(asked) if (value := getattr(asked, field.name))}
    typed["features"] = inherited.features - asked.forbidden | asked.features
    typed["forbidden"] = inherited.forbidden - asked.features | asked.forbidden
    typed.setdefault("blas", None if inherited.blas in asked.forbidden else inherited.blas)
    return replace(inherited, **typed)


def compared(findings: list[Finding], case: Case, base: Case, asked: Target | None) -> Iterator[Finding]:
    """Leave out what the base lacked too: the union of its architectures is more than each library had."""
    in_base = [f for f in run_rules(replace(base, asked=case.asked), _FOLLOW_THE_TARGET) if f.wanted]
    regardless = run_rules(replace(case, asked=asked or Target()), _FOLLOW_THE_TARGET)
    for finding in findings:
        if finding.rule not in _FOLLOW_THE_TARGET or any(_same(finding, other) for other in regardless):
            yield finding
        elif not any(_same(finding, old) for old in in_base):
            yield replace(finding, message=finding.message.replace("the target asks for", f"{base.package.label} had"))
    if not any(finding.rule == "os-floor" for finding in findings):
        yield from _raised_within_tag(case, base)


def _same(new: Finding, old: Finding) -> bool:
    def names(finding: Finding) -> set[str]:
        return {file.rpartition("/")[2].partition(".")[0] for file in finding.files}

    return (new.rule, new.wanted, new.severity) == (old.rule, old.wanted, old.severity) and names(new) <= names(old)


def _raised_within_tag(case: Case, base: Case) -> Iterator[Finding]:
    old, new = base.evidence.as_target().glibc, case.evidence.as_target().glibc
    if old and new and new > old:
        before, after = format_version(old), format_version(new)
        finding = os_floor.RULE.warning(
            f"it needs glibc {after} where {base.package.label} needed {before}; its tag allows that",
            [binary for binary in case.evidence.native if binary.glibc and binary.glibc[:2] > old],
            wanted=before,
            found=after,
            remedy="If the files are also used outside pip or conda, build against the older glibc.",
        )
        yield replace(finding, subject=case.package.label)
