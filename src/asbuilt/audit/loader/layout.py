"""Put packages where pip or conda would."""

import posixpath
import re
from collections.abc import Sequence
from pathlib import Path

from asbuilt.audit.loader.site import Owner, Site
from asbuilt.audit.loader.system import System
from asbuilt.package import Form, Package
from asbuilt.package.environment import NOWHERE, Environment
from asbuilt.package.inputs import Companion, Group
from asbuilt.package.installer import Installer
from asbuilt.package.metadata import CONDA, PIP, wheel_place

_SITE_FOLDER = re.compile(r"(lib(64)?/python\d[^/]*|Lib)/site-packages(?=/)")


def lay_out(group: Group, companions: Sequence[Companion] = (), system: System | None = None) -> Site:
    """The system, by default this machine, counts only for packages that are installed."""
    subjects, home = group.packages, group.home
    given = [companion for companion in companions if isinstance(companion, Environment)]
    packages = [companion for companion in companions if isinstance(companion, Package)]
    # Installing a package replaces its other version.
    packages = [package for package in packages if not package.key or package.key not in {s.key for s in subjects}]
    environments = [*([home] if home else []), *given]
    prefix, site_folders = _anchor(subjects[0], packages, environments)
    site = Site(
        prefix,
        site_folders,
        is_conda=any(env.is_conda for env in environments) or any(p.ecosystem == CONDA for p in (*subjects, *packages)),
        system=(system or System.read(None)) if subjects[0].root or group.has_sysroot else None,
        is_whole_environment=subjects[0].form is Form.INSTALLED,
        shows_every_import=group.is_whole_environment and bool(home and home.site_folders),
    )
    # While conda builds a package, there is no record of it yet.
    if home and site.is_whole_environment and subjects[0].source != home.prefix:
        site.installer = Installer.of(home)
    site.environment = environments[0] if environments else None
    site.show_disk([path for env in environments for path in (env.prefix, *env.site_folders)])
    for package in (*subjects, *packages):
        is_subject = package in subjects
        # An unpacked package is not yet where it belongs, if somewhere else was given.
        is_unpacked = package.form is Form.FOLDER and (package.metadata is not None or _is_importable(package))
        moves = is_unpacked and (not is_subject or (bool(given) and home is None))
        stays = package.root is not None and site.system is not None and not moves
        owner = Owner(package.label, package.metadata, package, is_companion=not is_subject)
        site.add(owner, _in_place(package) if stays else _installed(package, site), on_disk=stays)
    # conda's libblas is nothing but a link, and no disk shows it.
    for package in home.only_in_memory if home else ():
        if package.contents.symlinks and package not in subjects:
            site.add(Owner(package.label, package.metadata, package), _installed(package, site), on_disk=False)
    for environment in environments:
        site.add_environment(environment, is_companion=environment is not home)
    return site


def _anchor(
    subject: Package, companions: list[Package], environments: list[Environment]
) -> tuple[str, tuple[str, ...]]:
    """The prefix, and the site-packages folders with the one to install into first."""
    searched = (folder for one in environments for folder in (*one.site_folders, *one.import_path.folders))
    folders = tuple(dict.fromkeys(folder.as_posix() for folder in searched))
    if environments and folders:
        return _prefix_of(environments[0]), folders
    names = (name for one in (subject, *companions) for name in one.contents.files if "site-packages/" in name)
    inner = next((match[0] for match in map(_SITE_FOLDER.match, names) if match), None)
    if environments or subject.root is None:
        prefix = _prefix_of(environments[0]) if environments else NOWHERE
        is_windows = any(binary.os == "windows" for binary in subject.host_binaries) and subject.ecosystem == CONDA
        return prefix, (f"{prefix}/{inner or ('Lib' if is_windows else 'lib/python3') + '/site-packages'}",)
    root = subject.root.as_posix()
    if inner:
        return root, (f"{root}/{inner}",)
    return root, (posixpath.dirname(root) if _is_importable(subject) else root,)


def _prefix_of(environment: Environment) -> str:
    return re.sub(r"/(lib(64)?/python[^/]*|Lib)/(site|dist)-packages$", "", environment.prefix.as_posix())


def _is_importable(package: Package) -> bool:
    return package.form is Form.FOLDER and "__init__.py" in package.contents.files


def _in_place(package: Package) -> dict[str, str]:
    root = Path(package.root or "").as_posix().rstrip("/")
    return {
        name: posixpath.normpath(f"{root}/{name}") if ".." in name else f"{root}/{name}"
        for name in package.contents.files
    }


def _installed(package: Package, site: Site) -> dict[str, str]:
    files, site_folder = package.contents.files, site.site_folders[0]
    if package.ecosystem == PIP:
        prefix, root = f"{site.prefix}/", f"{site_folder}/"
        return {name: wheel_place(name, prefix, root) if ".data/" in name else root + name for name in files}
    if package.metadata and package.metadata.is_noarch_python:
        root = posixpath.dirname(site_folder)
        return {name: f"{root if name.startswith('site-packages/') else site.prefix}/{name}" for name in files}
    if _is_importable(package):
        root = f"{site_folder}/{package.label}"
    elif package.metadata or any(name.startswith(("lib/", "lib64/", "Library/")) for name in files):
        root = site.prefix
    else:
        root = site_folder
    return {name: f"{root}/{name}" for name in files}
