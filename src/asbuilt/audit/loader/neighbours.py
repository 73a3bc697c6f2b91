"""Libraries that are in the process, or within reach, for reasons that no binary records."""

import posixpath
import re
from collections.abc import Iterator
from functools import cached_property

from asbuilt.audit.loader.process import PRELOADED, Loaded, Place
from asbuilt.audit.loader.site import Owner, Site
from asbuilt.binary import Kind
from asbuilt.package import Package, pytorch
from asbuilt.package.libraries import family_name, is_vendor_package, vendor_of

_LOADS_BY_HAND = re.compile(r"CDLL\(|LoadLibrary|load_library\(|_load_lib\(|dlopen\(")
_EXTENDS_DLL_PATH = re.compile(r"add_dll_directory|AddDllDirectory|environ\[.PATH.\]|WinDLL\(")


class Neighbours:
    def __init__(self, package: Package, site: Site) -> None:
        self._package = package
        self._site = site
        # What `import torch` has loaded, by the names that it answers to. Set by whoever can load it.
        self.from_torch: dict[str, str] = {}
        self.preloaded: dict[str, str] = {}

    @cached_property
    def imports_torch(self) -> bool:
        if pytorch.is_pytorch(self._package):
            return False
        declared = any(d.name in pytorch.PACKAGE_NAMES and not d.optional for d in self._package.dependencies)
        needed = (name for binary in self._package.loadable for name in binary.linkage.needed)
        return declared or any(family_name(name) == "torch" for name in needed) or self._imports_torch_unsaid()

    def _imports_torch_unsaid(self) -> bool:
        """Many leave it out of their requirements, so that pip does not replace the user's build."""
        is_there = self._site.is_whole_environment and any(map(self._site.has, pytorch.PACKAGE_NAMES))
        if not (is_there and self._imports("torch")):
            return False
        from asbuilt.package.reach import Reach

        names = Reach(self._package, self._site.note_read).others_imported()
        return any(name.partition(".")[0] == "torch" for name in names)

    @cached_property
    def _python(self) -> str:
        return "\n".join(text for path, text in self._package.contents.texts.items() if path.endswith(".py"))

    @cached_property
    def loads_by_hand(self) -> bool:
        """Whether its Python code opens libraries itself. PyTorch's does, but only ones that `within_reach` knows."""
        return not pytorch.is_pytorch(self._package) and _LOADS_BY_HAND.search(self._python) is not None

    def names(self, library: str) -> bool:
        """Whether its Python code opens a library of that name."""
        return self.loads_by_hand and library.partition(".")[0] in self._python

    def loaded_before(self, name: str, requester: Loaded) -> Iterator[Place]:
        if name in self.preloaded:
            yield Place(self.preloaded[name], PRELOADED)
        if name in self.from_torch and requester.first.binary.kind is Kind.LIBRARY:
            yield Place(self.from_torch[name], "loaded by `import torch`")

    def within_reach(self, name: str, requester: Loaded) -> Iterator[Place]:
        """Tried last, and only where a file of that name exists."""
        for path, owner in self._site.libraries_named(posixpath.basename(name)):
            if owner.metadata is None and owner.is_companion:
                yield Place(path, "given with --with")
            elif requester.binary.os == "windows" and self._is_on_dll_path(path, owner, requester):
                yield Place(path, "added to the DLL search path")
            elif requester.first.binary.kind is Kind.LIBRARY and (reason := self._loader_of(path, owner, requester)):
                yield Place(path, reason)

    def _is_on_dll_path(self, path: str, owner: Owner, requester: Loaded) -> bool:
        # A Python package is imported, with its modules and their DLLs, before its subpackages.
        is_above = requester.path.startswith(posixpath.dirname(path) + "/")
        return owner.package is self._package and (owner.metadata is None or is_above or self._extends_dll_path)

    @cached_property
    def _extends_dll_path(self) -> bool:
        return _EXTENDS_DLL_PATH.search(self._python) is not None or pytorch.is_pytorch(self._package)

    def _loader_of(self, path: str, owner: Owner, requester: Loaded) -> str | None:
        folder, name = posixpath.split(path)
        top = next((path[len(s) + 1 :].partition("/")[0] for s in self._site.site_folders if path.startswith(s)), "")
        if self.imports_torch and folder.endswith("/torch/lib"):
            return "loaded by `import torch`"
        if vendor_of(name) and top and is_vendor_package(owner.key) and self._uses_vendor_wheels:
            return f"loaded beforehand from {owner.label}"
        if owner.package is self._package and ".data/data/" in requester.binary.path:
            return "the prefix's lib folder, which its users search"
        if owner.package is self._package:
            beside = self.imports_torch and self.loads_by_hand and folder == posixpath.dirname(requester.path)
            return "loaded by the package's Python code" if beside or self.names(name) else None
        if self.names(name) or (top.isidentifier() and self._imports(top) and owner.key in self._declared):
            return f"loaded by importing {owner.label}"
        return None

    def _imports(self, module: str) -> bool:
        return re.search(rf"^[ \t]*(import|from)\s+{module}\b", self._python, re.MULTILINE) is not None

    @cached_property
    def _declared(self) -> frozenset[str]:
        return frozenset(dependency.name for dependency in self._package.dependencies)

    @cached_property
    def _uses_vendor_wheels(self) -> bool:
        names = (self._package.key, *self._declared)
        return self.imports_torch or pytorch.is_pytorch(self._package) or any(map(is_vendor_package, names))
