"""Try every way into a package: each module, program and library that nothing else in it loads."""

import posixpath
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property, partial

from asbuilt.audit.loader import opened
from asbuilt.audit.loader.binding import Binder, Scope, Unbound
from asbuilt.audit.loader.layers import Layers
from asbuilt.audit.loader.neighbours import Neighbours
from asbuilt.audit.loader.process import Loaded, Miss, find, load
from asbuilt.audit.loader.roles import Chosen, Role, Roles
from asbuilt.audit.loader.search import SEARCHES
from asbuilt.audit.loader.site import File, Site
from asbuilt.audit.loader.supply import Supplier, Suppliers, Supply
from asbuilt.binary import Binary, Kind
from asbuilt.package import Package, pytorch
from asbuilt.package.claims import Claims
from asbuilt.package.evidence import Evidence
from asbuilt.package.libraries import family_name, family_of
from asbuilt.package.model import Need

_TORCH_IMPORTS = ("libtorch_python.so", "libtorch_python.dylib", "torch_python.dll", "libc10.so")


@dataclass(frozen=True, eq=False)
class Trial:
    """One binary, loaded in a process of its own."""

    process: list[Loaded]
    roles: Roles

    @property
    def role(self) -> Role:
        return self.roles.of(self.root.binary)

    @property
    def root(self) -> Loaded:
        return self.process[0]


class Loading:
    def __init__(self, package: Package, claims: Claims, site: Site) -> None:
        self.package = package
        self.site = site
        self.neighbours = Neighbours(package, site)
        self.suppliers = Suppliers(package, claims, site, self.neighbours)
        self._searches = {name: search(site, self.neighbours) for name, search in SEARCHES.items()}
        self._binder = Binder()
        self._preloaded = [loaded for file in site.preloads for loaded in self._load(file)]
        self.neighbours.preloaded = {one.binary.linkage.soname or one.file.name: one.path for one in self._preloaded}
        self.roles = Roles(self)
        self.layers = Layers(self)
        self._misses = cache(self._find_misses)
        self._broken = cache(self._find_broken)
        self.unbound = cache(self._find_unbound)
        self.torch = self._torch_library(*_TORCH_IMPORTS) if self.neighbours.imports_torch else []
        self.neighbours.from_torch = {
            name: need.path
            for loaded in self.torch
            for name, need in loaded.needs.items()
            if isinstance(need, Loaded) and not name.startswith(("$", "@loader_path"))
        }

    def _load(self, file: File) -> list[Loaded]:
        assert file.binary is not None
        return load(file, self.site, self._searches[file.binary.format])

    def _torch_library(self, *names: str) -> list[Loaded]:
        files = (self.site.open(path) for name in names for path, _ in self.site.libraries_named(name))
        return next((self._load(file) for file in files if file and file.binary and file.binary.is_loadable), [])

    @cached_property
    def _global_scope(self) -> list[Loaded]:
        """`import torch` opens one library with RTLD_GLOBAL, so that every module sees what that one needs."""
        with_torch = self.neighbours.imports_torch or pytorch.is_pytorch(self.package)
        return self._torch_library("libtorch_global_deps.so") if with_torch else []

    @cached_property
    def trials(self) -> list[Trial]:
        binaries = [binary for binary in Evidence(self.package).native if not binary.is_stub]
        files = {binary: self.site.file_of(self.package, binary) for binary in binaries}
        needed = {posixpath.basename(n).lower() for b in binaries for n in b.linkage.needed if n != b.linkage.soname}
        first = [b for b in binaries if b.kind is Kind.PROGRAM or b.is_python_module or not self._names(b) & needed]
        processes = {binary: self._load(files[binary]) for binary in first}
        members = [loaded for process in processes.values() for loaded in process]
        reached = {loaded.binary for loaded in members}
        missed = {posixpath.basename(miss.name).lower() for loaded in members for miss in loaded.misses}
        # What is needed by name but was not reached lies in a cycle or is a second copy, unless it is out of reach.
        for binary in binaries:
            if binary not in reached and not self._names(binary) & missed:
                processes[binary] = self._load(files[binary])
                reached.update(loaded.binary for loaded in processes[binary])
        return [Trial(process, self.roles) for process in processes.values()]

    def alone(self, binary: Binary) -> Trial:
        """Its own trial, which is made now if it was tried only as another's library."""
        own = next((trial for trial, loaded in self._memberships.get(binary, ()) if loaded is trial.root), None)
        return own or Trial(self._load(self.site.file_of(self.package, binary)), self.roles)

    def _names(self, binary: Binary) -> set[str]:
        return {binary.name.lower(), posixpath.basename(binary.linkage.soname or binary.name).lower()}

    @cached_property
    def _memberships(self) -> dict[Binary, list[tuple[Trial, Loaded]]]:
        found = defaultdict(list)
        for trial in self.trials:
            for loaded in trial.process:
                found[loaded.binary].append((trial, loaded))
        return dict(found)

    def loaded_by_others(self, loaded: Loaded) -> Iterator[tuple["Loading", Trial, Loaded]]:
        """Where the other packages of its environment load the same file."""
        for other in self.site.loadings:
            if other is not self:
                yield from ((other, *pair) for pair in other._memberships.get(loaded.binary, ()))

    def loads(self, trial: Trial) -> bool:
        """Whether its libraries are all there, or will be."""
        return not any(supplier.supply is Supply.NOBODY for _, _, supplier in self._misses(trial))

    def works(self, binary: Binary) -> bool:
        """Whether it loads somewhere with all its libraries and symbols."""
        return any(loaded not in self._broken(trial) for trial, loaded in self._memberships.get(binary, ()))

    def _find_broken(self, trial: Trial) -> set[Loaded]:
        """Those with a fault, and those that need them."""
        pending = [loaded for loaded, _, supplier in self._misses(trial) if supplier.supply is Supply.NOBODY]
        pending += [loaded for loaded, _ in self.unbound(trial)]
        users = defaultdict(list)
        for loaded in trial.process if pending else ():
            for need in loaded.needs.values():
                users[id(need)].append(loaded)
        for loaded in pending:
            pending += users.pop(id(loaded), ())
        return set(pending)

    @cached_property
    def essential(self) -> Chosen:
        """What the package cannot do without, whichever package holds it."""

        def matters(binary: Binary) -> bool:
            return self.roles.of(binary) is Role.ESSENTIAL or binary in self.roles.unimported_entries

        def is_needed(binary: Binary) -> bool:
            return any(
                matters(trial.root.binary) or (self.is_own(loaded) and matters(binary))
                for trial, loaded in self._memberships[binary]
            )

        return Chosen(self._memberships.keys(), is_needed)

    def finds(self, name: str, opener: Loaded) -> bool:
        """Whether `dlopen` would."""
        return isinstance(find(name, opener, self.site, self._searches[opener.binary.format]), Loaded)

    @cached_property
    def unopened(self) -> tuple[opened.Unopened, ...]:
        return opened.unopened(self)

    @cached_property
    def lacking_variant(self) -> opened.LackingVariant | None:
        return opened.lacking_variant(self)

    @cached_property
    def optional_kernels(self) -> frozenset[Binary]:
        """Modules with GPU code, among others, that the package goes on without if their import fails."""
        holders = [binary for binary in self.package.loadable if binary.device.fatbins]
        return frozenset(b for b in holders if len(holders) > 1 and b.is_python_module and self.roles.is_only_tried(b))

    def is_own(self, loaded: Loaded) -> bool:
        return loaded.file.owner is not None and loaded.file.owner.package is self.package

    def answers_for(self, loaded: Loaded) -> bool:
        """Faults in a companion are not reported, and those in another subject are reported there."""
        owner = loaded.file.owner
        return owner is None or owner.package is self.package or (owner.package is None and not owner.is_companion)

    def misses(self, trial: Trial) -> Iterator[tuple[Loaded, Miss, Supplier]]:
        for loaded, miss, supplier in self._misses(trial):
            is_there = not supplier.is_sure and self._is_loaded_by_import(miss, trial)
            yield loaded, miss, Supplier(Supply.SYSTEM) if is_there else supplier

    def _find_misses(self, trial: Trial) -> list[tuple[Loaded, Miss, Supplier]]:
        members = filter(self.answers_for, trial.process)
        return [(loaded, miss, self.suppliers.of(miss, loaded)) for loaded in members for miss in loaded.misses]

    def _is_loaded_by_import(self, miss: Miss, trial: Trial) -> bool:
        """The loader takes a library that is in the process for any later request of its SONAME."""
        holders = [other for other in self._by_soname.get(miss.name, ()) if other is not trial]
        if not holders or trial.root.binary.kind is not Kind.LIBRARY or trial.root.is_musl:
            return False
        if self.roles.is_plug_in(trial.root.binary):
            return any(map(self.loads, holders))
        own_need = self.roles.need(trial.root.binary.path)
        # Two that are loaded alike may come in either order, unless one is opened by hand for the other's sake.
        return any(
            need >= Need.MAYBE and (need > own_need or not other.root.binary.is_python_module) and self.loads(other)
            for other in holders
            for need in [self.roles.need(other.root.binary.path)]
        )

    @cached_property
    def _by_soname(self) -> dict[str | None, list[Trial]]:
        found: dict[str | None, list[Trial]] = defaultdict(list)
        for binary, pairs in self._memberships.items():
            found[binary.linkage.soname] += (trial for trial, _ in pairs)
        return found

    @cached_property
    def underlinked(self) -> set[Binary]:
        return {loaded.binary for trial in self.trials for loaded, _ in self.unbound(trial)}

    def _find_unbound(self, trial: Trial) -> list[tuple[Loaded, Unbound]]:
        # The system's own C library is taken to be whole.
        members = filter(self.answers_for, trial.process)
        return self.unbound_of(trial, [m for m in members if m.file.owner or family_name(m.file.name) != "glibc"])

    def unbound_of(self, trial: Trial, members: list[Loaded]) -> list[tuple[Loaded, Unbound]]:
        root = trial.root.binary
        if root.format != "elf":
            return []
        is_library = root.kind is Kind.LIBRARY
        has_host = root.is_python_module or self.package.metadata is not None or self.package.has_programs
        scope = Scope(trial.process + self._preloaded + (self._global_scope if is_library else []))
        bind = partial(self._binder.unbound, scope=scope, in_interpreter=is_library and has_host)
        return [(loaded, unbound) for loaded in members for unbound in bind(loaded)]

    @cached_property
    def evidence(self) -> Evidence:
        """The package together with what it loads from other packages."""
        trials = (t for t in self.trials if not self.roles.is_spare(t.root.binary))
        members = [loaded for t in trials if self.loads(t) or t.role > Role.LATER for loaded in t.process]
        files = [loaded.file for loaded in members]
        files += filter(None, (self.site.open(self.site.place(self.package, name)) for name in self._library_links))
        reached = [file.binary for file in files if file.owner and file.owner.package is not self.package]
        reached += [f.binary for f in files if f.owner is None and family_name(f.name) not in ("glibc", "c++")]
        unseen = {
            posixpath.basename(miss.name)
            for loaded in members
            if self.is_own(loaded) or family_name(loaded.file.name) == "torch"
            for miss in loaded.misses
            if self._may_hold_part_of_build(miss, loaded)
        }
        likeliest_first = sorted(unseen, key=lambda name: ("torch_c" not in name, name))
        absent = tuple(d for d in self.package.dependencies if not self.site.has(d.name))
        return Evidence(self.package, tuple(dict.fromkeys(filter(None, reached))), tuple(likeliest_first), absent)

    @cached_property
    def _own_names(self) -> set[str]:
        return {name for binary in self.package.loadable for name in self._names(binary)}

    @property
    def _library_links(self) -> list[str]:
        return [name for name in self.package.contents.symlinks if family_of(name)]

    def _may_hold_part_of_build(self, miss: Miss, loaded: Loaded) -> bool:
        family = family_name(miss.name)
        if posixpath.basename(miss.name).lower() in self._own_names:
            return False
        # PyTorch keeps its BLAS, its features and its kernels in its own libraries.
        if family != "torch" and (
            family or family_name(loaded.file.name) == "torch" or pytorch.is_pytorch(self.package)
        ):
            return False
        return self.suppliers.of(miss, loaded).supply is not Supply.SYSTEM
