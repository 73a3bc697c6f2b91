"""`asbuilt.audit`: is this package what was asked for, and will it load?"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from asbuilt.audit.cache.store import cache_folder
from asbuilt.audit.images import Images
from asbuilt.audit.jobs import Request
from asbuilt.audit.planned.options import Inputs, Options, require_resolvers
from asbuilt.audit.result import AuditResult
from asbuilt.audit.stack.planning import Plan, plan
from asbuilt.audit.stack.running import run_jobs
from asbuilt.config import Config
from asbuilt.config.waivers import Waivers, waivable_ids
from asbuilt.core import chores
from asbuilt.core.finding import Report
from asbuilt.package import Progress
from asbuilt.package.import_path import own_library_path
from asbuilt.package.inputs import PathLike, as_list
from asbuilt.target import Target


def audit(
    paths: PathLike | Sequence[PathLike] | None = None,
    target: str | Target | None = None,
    *,
    with_: PathLike | Sequence[PathLike] = (),
    base: PathLike | None = None,
    conda: bool = False,
    python: PathLike | None = None,
    sysroot: PathLike | None = None,
    config: Config | PathLike | None = None,
    strict: bool = False,
    stack: bool = False,
    modules: PathLike | Sequence[PathLike] = (),
    jobs: int | None = None,
    scheduler: str | None = None,
    cache: bool = False,
    maps: bool = False,
    progress: Progress | None = None,
    requirements: PathLike | Sequence[PathLike] = (),
    with_deps: bool = False,
    python_version: str | None = None,
    extras: Sequence[str] = (),
    offline: bool = False,
    suggest: bool = False,
    budget: str | None = None,
) -> Report[AuditResult]:
    """Audit packages, lock files or stacks, given by path, pin or installed name; with none, the active environment.

    The keywords are the command's flags, except that `conda` picks only the package and not the target, and that
    `maps` adds the library maps that the HTML page draws. No configuration is read unless `config` names one, and no
    cache is used unless `cache` is true.
    Raises AsbuiltError where the command would exit with 2.
    """
    settings = Config.of(config)
    asked = None if target is None else settings.target(target)
    waivers = Waivers(settings, waivable_ids("audit"))
    options = Options(
        as_list(requirements), with_deps, python_version, extras, offline, suggest, Options.budget_of(budget)
    )
    named = Inputs.among(as_list(paths), options, python)
    if needs_resolvers := named.needs_resolving or suggest:
        require_resolvers()
    with Images(progress) as images:
        planned = Plan((), is_stack=False)
        if named.on_disk or not named.needs_resolving:
            planned = plan(named.on_disk, asked, is_stack=stack, modules=as_list(modules), images=images)
        folder = cache_folder() if cache and not images.names else None
        request = Request(asked, as_list(with_), base, conda, python, sysroot, own_library_path(), folder)
        run = partial(run_jobs, cores=jobs, scheduler=scheduler, progress=progress)
        first = replace(request, maps=maps and not planned.is_stack)
        chores.add("asbuilt.audit.reporting", "asbuilt.audit.stack.reconciling")
        results = run(first, planned.jobs) if planned.jobs else []
        from asbuilt.audit import reporting
        from asbuilt.audit.stack.reconciling import reconcile

        outcomes = reconcile(planned.jobs, results, asked) if results else {}
        extra: AuditResult = {}
        if needs_resolvers:
            from asbuilt.audit.planned.planner import Planner
            from asbuilt.audit.planned.run import audit_planned

            planner, for_trials = Planner(first, options, progress, jobs), Waivers(settings, waivable_ids("audit"))
            outcomes, extra = audit_planned(named, planner, outcomes, for_trials, strict=strict)
        report = reporting.report_of(outcomes, request, waivers, extra, is_stack=planned.is_stack, strict=strict)
        if maps:
            mapped = outcomes
            if planned.is_stack:
                with_maps = partial(run, request=replace(request, maps=True))
                mapped = reporting.read_for_maps(outcomes, extra["stack"], with_maps)
            extra["maps"] = reporting.maps_of(mapped, outcomes)
        return images.shown(report, {outcome.environment for outcome in outcomes.values()})
