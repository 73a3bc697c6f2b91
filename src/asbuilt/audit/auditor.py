"""Audit one install at a time, from the cache where it can. The rules are imported while the files are being read."""

import os
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

from asbuilt.audit.cache.footprint import Footprint
from asbuilt.audit.cache.store import Cache, own_code
from asbuilt.audit.jobs import Job, Outcome, Request, Unfinished
from asbuilt.core import chores
from asbuilt.core.errors import AsbuiltError, InputError
from asbuilt.core.registry import checks_of
from asbuilt.package import Form, Package, Progress, Workers, inputs
from asbuilt.package.environment import Environment, environment_at
from asbuilt.package.inputs import Companion, Group, PathLike
from asbuilt.package.opening import NothingReadable
from asbuilt.package.root_system import enclosing_root

if TYPE_CHECKING:
    from asbuilt.audit.case import Case
    from asbuilt.audit.loader import System
    from asbuilt.audit.reading import Reading

_TO_JUDGE = ("asbuilt.audit.evaluate", partial(checks_of, "audit"))
_TO_KEEP = ("asbuilt.audit.cache.snapshot", "asbuilt.audit.cache.sources", own_code)
_HIDDEN_BY_MODULE = "its module file does not tell where it is without being run; audit the tree of installs instead"


class Auditor:
    """What the jobs of a run have in common is read once, and only if the cache leaves one to need it."""

    def __init__(self, request: Request, progress: Progress | None = None, cores: int | None = None) -> None:
        self.request = request
        self._progress = progress
        self._cores = cores
        self._systems: dict[Path | None, System] = {}
        # A comparison and a library map need the loader's whole model, which is not kept.
        folder = None if request.base is not None or request.maps or request.conda else request.cache_folder
        self._cache = Cache(folder, "audits") if folder else None
        chores.add(*_TO_JUDGE, *(_TO_KEEP if folder else ()))

    def run(self, job: Job) -> Outcome:
        """An install that cannot be read is an outcome. A bad --with, --base or --sysroot raises."""
        if job.is_hidden_by_module:
            return Outcome(error=NothingReadable(job.source, _HIDDEN_BY_MODULE))
        question = self._question(job) if self._cache else None
        data = self._cache.recall(question) if self._cache and question else None
        kept, outcome = self._from_cache(data, job) if data else (None, None)
        if outcome:
            return outcome
        reading, outcome, footprint = self._read(job, is_kept=question is not None)
        if self._cache and footprint:
            from asbuilt.audit.cache import snapshot

            if kept:
                reading.learn_from(kept)
            self._cache.remember(question, snapshot.dump(reading), footprint)
        return outcome

    def _from_cache(self, data: bytes, job: Job) -> "tuple[Reading | None, Outcome | None]":
        """There is no outcome if this target needs something that was not kept."""
        from asbuilt.audit import evaluate
        from asbuilt.audit.cache import snapshot
        from asbuilt.audit.reading import Reading

        if not isinstance(kept := snapshot.load(data), Reading):
            return None, None
        with suppress(snapshot.NotKept):
            return kept, evaluate.judge(kept, job, self.request)
        return kept, None

    def _read(self, job: Job, *, is_kept: bool) -> "tuple[Reading, Outcome, Footprint | None]":
        companions, base = self._companions, self._base
        if self.request.sysroot:
            self._system_at(None)  # a wrong one is refused before the reading, which may be long
        group = self._opened(job)
        from asbuilt.audit import evaluate
        from asbuilt.audit.cache import sources
        from asbuilt.audit.loader import lay_out
        from asbuilt.audit.reading import Reading

        if isinstance(group, InputError):
            outcome = Outcome(error=group)
            if not (is_kept and outcome.is_empty and job.is_in_tree and job.source and os.path.isdir(job.source)):
                return Reading(), outcome, None
            folder = Path(job.source).resolve()
            footprint = sources.footprint_of_nothing(folder, job.environment or environment_at(folder))
            return Reading(why_empty=group.cause), outcome, footprint
        system = self._system_at(self._root_of(job))
        site = lay_out(group, companions, replace(system, library_path=job.library_path + system.library_path))
        if self.request.conda:  # its test step has it installed, but whoever reads the report is its packager
            site.installer = None
        reading = Reading.of(group, site)
        outcome = evaluate.judge(reading, job, self.request, base)
        if not is_kept or self._passed_over_a_folder(job, group):
            return reading, outcome, None
        reading.settle_usual_targets()
        return reading, outcome, sources.footprint_of(group, companions, site)

    def _opened(self, job: Job) -> Group | InputError:
        try:
            with Workers(self._progress, self._cores) as workers:
                return self._open(job, workers)
        except InputError as error:
            return error

    def _open(self, job: Job, workers: Workers) -> Group:
        if job.source is None and self.request.conda:
            from asbuilt.package.conda_build import conda_package

            return Group((conda_package(os.environ, workers),), environment_at(Path(os.environ["PREFIX"])))
        if job.environment:
            return inputs.open_environment(job.environment, workers)
        return inputs.open_install(job.source, self.request.python, workers)

    def _passed_over_a_folder(self, job: Job, group: Group) -> bool:
        """Whether a name may have meant an installed package only because that folder holds no binary yet."""
        named = [*self._companions, *(() if group.is_whole_environment else group.packages)]
        if not any(isinstance(one, Package) and one.form is Form.INSTALLED for one in named):
            return False
        names = filter(None, (job.source, *self.request.with_))
        return any(os.path.isdir(name) and not environment_at(Path(name)) for name in names)

    def _question(self, job: Job) -> object:
        """All that decides which files are read. None if that cannot be told, which reading will explain."""
        try:
            return [
                self._identity(job.source, job.environment),
                self._root_of(job),
                job.library_path,
                self._common_question,
            ]
        except (InputError, OSError, ValueError, RuntimeError):
            return None

    @cached_property
    def _common_question(self) -> object:
        request = self.request
        sysroot = request.sysroot and [os.path.realpath(request.sysroot), os.path.isdir(request.sysroot)]
        companions = [self._identity(one) for name in request.with_ for one in inputs.packages_in(name)]
        return [companions, sysroot, request.library_path]

    def _identity(self, name: PathLike | None, home: Environment | None = None) -> object:
        home = home or inputs.home_of(name, self.request.python)
        is_path = name is not None and os.path.lexists(name)
        place = [os.path.abspath(name), os.path.realpath(name)] if name and is_path else []
        path = home and home.import_path
        searched = path and [[*path.folders.items()], path.preloads]
        return [name and os.fspath(name), place, home and [home.prefix, home.site_folders, str(home.python)], searched]

    def _root_of(self, job: Job) -> Path | None:
        """The other machine's root file system that it lies in. --sysroot overrules it."""
        place = job.source if job.source and os.path.lexists(job.source) else self.request.python
        return enclosing_root(place) if place and not self.request.sysroot else None

    def _system_at(self, root: Path | None) -> "System":
        """Without a root, the system of --sysroot or else this machine."""
        from asbuilt.audit.loader import System

        if root not in self._systems:
            sysroot = Path(self.request.sysroot) if self.request.sysroot else None
            self._systems[root] = System.read(root or sysroot, () if root else self.request.library_path)
        return self._systems[root]

    @cached_property
    def _companions(self) -> list[Companion]:
        with Workers(self._progress, self._cores) as workers:
            return inputs.open_companions(self.request.with_, self.request.python, workers)

    @cached_property
    def _base(self) -> "Case | None":
        if self.request.base is None:
            return None
        from asbuilt.audit.case import Case
        from asbuilt.audit.loader import lay_out

        with Workers(self._progress, self._cores) as workers:
            old = inputs.open_group(self.request.base, self.request.python, workers)
        return Case.at(lay_out(old, self._companions, self._system_at(None)), old.packages[0])


def run_guarded(auditor: Auditor, job: Job) -> Outcome:
    """Run one job of many, so that nothing about its install can stop the others."""
    try:
        return auditor.run(job)
    except InputError as error:
        if job.source and Path(job.source).absolute() in Path(error.path).parents:
            return Outcome(error=error)
        raise
    except AsbuiltError:
        raise
    except MemoryError:
        return unfinished(job, "reading it took more memory than there is")
    except Exception as error:
        return unfinished(job, f"asbuilt failed on it ({type(error).__name__}: {error})")


def unfinished(job: Job, why: str) -> Outcome:
    return Outcome(error=Unfinished(job.source, why))
