"""Every symbol that is needed must be defined by a library that is loaded."""

import posixpath
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cache, partial

from asbuilt.audit import mangling, mending
from asbuilt.audit.case import Case
from asbuilt.audit.loader import Loaded, Loading, Role, Trial
from asbuilt.audit.loader.binding import Unbound
from asbuilt.audit.loader.process import LIBRARY_PATH, PRELOADED
from asbuilt.audit.roles import SEVERITIES, role_of
from asbuilt.binary import Binary, Import, Kind
from asbuilt.core.finding import Finding, Severity
from asbuilt.core.rule import Rule
from asbuilt.core.text import plural
from asbuilt.package.installer import Commands
from asbuilt.package.libraries import family_name
from asbuilt.package.metadata import CONDA

RULE = Rule(
    "undefined-symbol",
    ("audit",),
    "no loaded library defines a needed symbol",
    """A binary needs a symbol, or a symbol version, that no loaded library defines. Symbols are demangled and
    grouped by the package at fault, with the likely cause: built against another torch, a C++11 ABI mismatch,
    NVIDIA libraries from different releases, a libstdc++ or glibc that is too old, or a library left out of the
    link. Only ELF files are checked.""",
    order=65,
)
READS_TARGET = False

_MOST_SYMBOLS_SHOWN = 200


@dataclass(frozen=True)
class _Cause:
    """Who is at fault, and why. Symbols with one cause make one finding."""

    culprit: str
    why: str
    remedy: str
    is_abi_mismatch: bool = False
    # The library that should have had them, by the name under which it was found.
    libraries: tuple[str, ...] = field(default=(), compare=False)
    provider: Loaded | None = field(default=None, compare=False)


@dataclass
class _Group:
    files: dict[str, None] = field(default_factory=dict)
    symbols: dict[Import, None] = field(default_factory=dict)


def check(case: Case) -> Iterator[Finding]:
    groups: dict[_Cause, dict[Severity, _Group]] = {}
    definer = cache(lambda symbol: _definer(case, symbol))
    for trial in case.loading.trials:
        for loaded, unbound in case.loading.unbound(trial):
            if unbound.expected_in is None:
                unbound = replace(unbound, expected_in=_in_place_of_its_definer(case, loaded, unbound.symbol))
            elsewhere = None if unbound.expected_in else definer(unbound.symbol)
            if severity := _severity(case, trial, loaded, unbound, elsewhere):
                cause = _cause(case, trial, loaded, unbound, elsewhere, severity)
                group = groups.setdefault(cause, {}).setdefault(severity, _Group())
                group.files[case.path_of(loaded)] = group.symbols[unbound.symbol] = None
    for cause, by_severity in _merged(groups).items():
        ordered = sorted(by_severity, key=lambda severity: severity.rank)
        files = [file for severity in ordered for file in by_severity[severity].files]
        symbols = dict.fromkeys(symbol for severity in ordered for symbol in by_severity[severity].symbols)
        finding = _finding(ordered[0], cause, files, list(symbols))
        yield _for_its_user(case, finding, cause) if case.installer else finding


def _for_its_user(case: Case, finding: Finding, cause: _Cause) -> Finding:
    modules = {binary.path for binary in case.package.loadable if binary.is_python_module}
    if cause.provider is None and finding.severity is Severity.WARNING and modules.isdisjoint(finding.files):
        return replace(finding, is_for_packager=True)
    remedy, commands = f"Install another version of {case.package.key}, and tell its makers.", Commands()
    if cause.provider and family_name(cause.provider.file.name) == "torch" and not case.loading.is_own(cause.provider):
        remedy, commands = mending.other_torch(case)
    elif cause.provider:
        remedy, commands = mending.old_library(case, cause.provider)
    return replace(finding, remedy=remedy, commands=commands) if commands or mending.is_from_index(case) else finding


def _merged(groups: dict[_Cause, dict[Severity, _Group]]) -> dict[_Cause, dict[Severity, _Group]]:
    """One finding for each package at fault, under the most telling of its causes."""
    merged: dict[_Cause, dict[Severity, _Group]] = {}
    leading: dict[str, _Cause] = {}
    for cause in sorted(groups, key=lambda cause: not cause.is_abi_mismatch):
        into = merged.setdefault(leading.setdefault(cause.culprit, cause), {})
        for severity, group in groups[cause].items():
            into.setdefault(severity, _Group()).files.update(group.files)
            into[severity].symbols.update(group.symbols)
    return merged


def _finding(severity: Severity, cause: _Cause, files: list[str], symbols: list[Import]) -> Finding:
    named = [symbol for symbol in symbols if symbol.name]
    tags = {symbol.version for symbol in named}
    lines = [mangling.demangle(s.name) + (f" (version {s.version})" if s.version else "") for s in named]
    lines += [f"version {s.version} of {s.library}" for s in symbols if not s.name and s.version not in tags]
    if len(lines) > _MOST_SYMBOLS_SHOWN:
        lines[_MOST_SYMBOLS_SHOWN:] = [f"and {len(lines) - _MOST_SYMBOLS_SHOWN:,} more"]
    what = plural(len(named), "symbol") if named else plural(len(symbols), "symbol version")
    verb = "is" if len(named or symbols) == 1 else "are"
    first = named[0].name if named else symbols[0].version
    message = f"{what} that it needs {verb} {cause.culprit}: {cause.why}"
    return RULE.finding(
        severity, message, files, wanted=first, remedy=cause.remedy, details=tuple(lines), libraries=cause.libraries
    )


def _in_place_of_its_definer(case: Case, loaded: Loaded, symbol: Import) -> Loaded | None:
    """A library that a variable puts before the installed copy, which has the symbol."""
    for name, need in loaded.needs.items():
        if isinstance(need, Loaded) and need.reason in (PRELOADED, LIBRARY_PATH):
            copies = (case.site.open(path) for path, _ in case.site.libraries_named(name))
            if any(one and one.binary and one.binary.linkage.symbols.defines(symbol) for one in copies):
                return need
    return None


def _definer(case: Case, symbol: Import) -> Binary | None:
    """A binary of the package, or of PyTorch, that defines the symbol without being linked."""
    candidates = (*case.evidence.native, *(loaded.binary for loaded in case.loading.torch))
    return next((binary for binary in candidates if binary.linkage.symbols.defines(symbol)), None)


def _severity(case: Case, trial: Trial, loaded: Loaded, unbound: Unbound, elsewhere: Binary | None) -> Severity | None:
    """None for a symbol that whoever loads the binary is meant to supply."""
    loading, root = case.loading, trial.root.binary
    if elsewhere and root.kind is Kind.LIBRARY:
        # Plug-ins, such as Perl's and LLVM's, take symbols from the program that opens them or from its libraries.
        # Layers, such as MKL's, take them from each other, and are linked together.
        has_host = case.package.has_programs or case.package.metadata is not None or elsewhere in loading.underlinked
        if (has_host and root.is_plain_library) or loading.neighbours.names(elsewhere.name):
            return None
    if root.is_plain_library and not unbound.expected_in:
        if family_name(root.name) == "glibc":  # libthread_db calls into the debugger that opens it
            return None
        if loading.layers.has(root):
            return Severity.NOTE

    def recurs(other: Loading, their_trial: Trial, there: Loaded) -> bool:
        return any(gap.symbol == unbound.symbol for _, gap in other.unbound_of(their_trial, [there]))

    is_about_torch = unbound.family is not None and unbound.family.name == "torch"
    role = role_of(case, trial, loaded, recurs, is_about_torch=is_about_torch)
    provider = unbound.expected_in or (None if elsewhere else _likeliest_provider(case, loaded, None))
    if role is Role.LATER and provider and _is_at_odds_with_a_requirement(case, root, provider):
        return Severity.ERROR
    if unbound.expected_in:
        return Severity.WARNING if role is Role.OPTIONAL else SEVERITIES[role]
    if role is Role.OPTIONAL:
        return None
    if unbound.family and not case.site.is_whole_environment and loading.suppliers.absent_shipper_of(unbound.family):
        return Severity.UNCHECKED
    if elsewhere and root.kind is Kind.LIBRARY and case.package.metadata:
        return Severity.WARNING
    # conda also packages plug-ins for the programs of other packages, in folders of their own.
    is_plug_in = root.is_plain_library and not root.path.startswith("lib/lib")
    if case.package.ecosystem == CONDA and is_plug_in and not unbound.family:
        return Severity.WARNING
    return SEVERITIES[role]


def _is_at_odds_with_a_requirement(case: Case, module: Binary, provider: Loaded) -> bool:
    """Where users import each module themselves, as Qt's, none is an add-on that merely lacks something optional."""
    owner = provider.file.owner
    is_required = owner and any(one.name == owner.key and not one.optional for one in case.package.dependencies)
    return bool(is_required) and module.is_python_module and module in case.loading.roles.unimported_entries


def _cause(
    case: Case, trial: Trial, loaded: Loaded, unbound: Unbound, elsewhere: Binary | None, severity: Severity
) -> _Cause:
    if severity is Severity.NOTE:
        why = "its libraries are layers, which take symbols from each other and do not load alone"
        return _Cause("left to the program that links it", why, "Link the program with what defines them.")
    provider, family = unbound.expected_in, unbound.family.name if unbound.family else None
    twin = _with_other_string_abi(unbound.symbol, trial)
    provider = twin or provider or (None if elsewhere else _likeliest_provider(case, loaded, family))
    if provider is None:
        if severity is Severity.UNCHECKED:
            return _Cause("in no library that it links", f"{family} was not given", "Pass it with --with.")
        if elsewhere:
            why = "it loads only after that library was opened with RTLD_GLOBAL"
            return _Cause(f"in {elsewhere.name}, which it does not link", why, f"Link it against {elsewhere.name}.")
        why = "a library or source file was left out of the link, or one of its libraries is another version"
        return _Cause("defined nowhere", why, "Add what defines it to the link.")
    owner = provider.file.owner
    name = owner.label if owner and owner.package is not case.package else case.path_of(provider)
    blame = partial(_Cause, f"missing from {name}", libraries=(posixpath.basename(provider.path),), provider=provider)
    if twin:
        theirs = int(not mangling.uses_new_abi(unbound.symbol.name))
        remedy = f"Rebuild with -D_GLIBCXX_USE_CXX11_ABI={theirs}, as {name} was."
        return blame("the two were built with different C++11 ABI settings", remedy, is_abi_mismatch=True)
    if family == "torch":
        pins = [f"{d.name} {d.spec}".strip() for d in case.package.dependencies if "torch" in d.name and "==" in d.spec]
        remedy = (
            f"Install the torch that it was built for{f' ({pins[0]})' if pins else ''}, or rebuild it against {name}."
        )
        return blame("it was built against another torch", remedy)
    if unbound.family and unbound.family.vendor == "cuda":
        hidden = " Take that folder out of LD_LIBRARY_PATH." if provider.reason == LIBRARY_PATH else ""
        remedy = f"Install NVIDIA's libraries from one CUDA release; this {provider.file.name} is too old.{hidden}"
        return blame("NVIDIA libraries from different releases are mixed", remedy)
    if family in ("c++", "glibc"):
        library = provider.binary.linkage.soname or provider.file.name
        library = "glibc" if family == "glibc" else library.partition(".so")[0]
        remedy = f"Use a newer {library}, or build with the compiler and sysroot that go with this one."
        return blame(f"that {library} is too old", remedy)
    remedy = f"Install the version of {provider.file.name} that it was built against, or rebuild it."
    return blame(f"it was built against another version of {provider.file.name}", remedy)


def _likeliest_provider(case: Case, loaded: Loaded, family: str | None) -> Loaded | None:
    """The PyTorch that was imported, or the only other package that the binary links."""
    if family:
        return next((member for member in case.loading.torch if family_name(member.file.name) == family), None)
    needs = [need for need in loaded.needs.values() if isinstance(need, Loaded) and not family_name(need.file.name)]
    owners = {need.file.owner for need in needs}
    return needs[0] if len(owners) == 1 and needs[0].file.owner and not case.loading.is_own(needs[0]) else None


def _with_other_string_abi(symbol: Import, trial: Trial) -> Loaded | None:
    """A loaded library that has the same function, but for the other kind of std::string."""
    start = mangling.name_part(symbol.name)
    if start is None or (symbol.version or "").startswith(("GLIBCXX", "CXXABI")):
        return None
    for loaded in trial.process:
        namesakes = loaded.binary.linkage.symbols.names_starting(start)
        if any(mangling.differ_in_string_abi(symbol.name, name, len(start)) for name in namesakes):
            return loaded
    return None
