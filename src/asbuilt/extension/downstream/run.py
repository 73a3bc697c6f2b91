"""`downstream`: build a generated extension against a PyTorch package, audit it, and call it."""

import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from pathlib import Path

from asbuilt.audit.run import audit
from asbuilt.config import Config
from asbuilt.config.waivers import Waivers, waivable_ids
from asbuilt.core.documents import text_of
from asbuilt.core.errors import InputError
from asbuilt.core.files import scratch_folder
from asbuilt.core.finding import Finding, Report, Severity, Subject
from asbuilt.core.programs import Words, ask, run_logged
from asbuilt.core.steps import Step
from asbuilt.extension.downstream import failures, routes
from asbuilt.extension.downstream.failures import Unavailable
from asbuilt.extension.downstream.installation import Installation, install, locate
from asbuilt.extension.downstream.planning import compiler_for, contradiction, extension_target, gpu_for, with_cuda
from asbuilt.extension.downstream.result import DownstreamResult
from asbuilt.extension.downstream.routes import Job
from asbuilt.extension.downstream.rules import DOWNSTREAM
from asbuilt.package.environment import environment_at
from asbuilt.package.inputs import PathLike, as_list
from asbuilt.target import Target

STEPS = ("package", "toolchain", "cmake", "cpp_extension", "audit", "call")

# These would send the build to another PyTorch, or choose its GPU architectures.
_MISLEADING = ("TORCH_INSTALL_PREFIX", "Torch_DIR", "Torch_ROOT", "Caffe2_DIR", "Caffe2_ROOT", "TORCH_CUDA_ARCH_LIST")
_LOADER_RULES = ("missing-library", "undefined-symbol", "stub-library", "corrupt")


def downstream(
    path: PathLike,
    target: str | Target | None = None,
    *,
    with_: PathLike | Sequence[PathLike] = (),
    keep: PathLike | None = None,
    config: Config | PathLike | None = None,
    strict: bool = False,
    environ: Mapping[str, str] | None = None,
    on_step: Callable[[str], None] | None = None,
) -> Report[DownstreamResult]:
    """Unlike `audit`, this runs the package's CMake files and code. `extra["steps"]` says which steps ran.

    `environ` is the build tools' environment, in place of ours. Raises AsbuiltError where the command exits with 2.
    """
    settings = Config.of(config)
    asked = Target() if target is None else settings.target(target)
    waivers = Waivers(settings, waivable_ids("audit"))
    source, companions = locate(path), [locate(name) for name in as_list(with_)]
    variables = {k: v for k, v in (os.environ if environ is None else environ).items() if k not in _MISLEADING}
    name = source.resolve().name
    with _scratch(keep) as scratch:
        excuse = partial(waivers.apply, subject=name, target=asked)
        trial = _Trial(source, companions, asked, scratch, variables, excuse, on_step)
        trial.run()
    findings = [replace(finding, subject=name) for finding in trial.findings]
    if keep is None:
        findings = [_without_scratch(finding, scratch) for finding in findings]
    findings.sort(key=lambda finding: finding.severity.rank)
    subject = Subject(name, str(asked or trial.built), None if asked else "the package's platform", path=str(source))
    steps = [step.to_json(label) for label, step in trial.steps.items()]
    extra = DownstreamResult(steps=steps, kept=None if keep is None else str(scratch))
    return Report((subject,), tuple(findings), strict, extra)


@contextmanager
def _scratch(keep: PathLike | None) -> Iterator[Path]:
    if keep is None:
        with scratch_folder() as folder:
            yield folder.resolve()
        return
    Path(keep).mkdir(parents=True, exist_ok=True)
    if any(Path(keep).iterdir()):
        raise InputError(keep, "the folder for --keep must be new or empty")
    yield Path(keep).resolve()


def _without_scratch(finding: Finding, scratch: Path) -> Finding:
    def short(text: str) -> str:
        return text.replace(f"{scratch}/prefix/", "$PREFIX/").replace(f"{scratch}/", "")

    found = finding.found and short(finding.found)
    return replace(finding, message=short(finding.message), found=found, details=tuple(map(short, finding.details)))


@dataclass
class _Trial:
    _source: Path
    _companions: list[Path]
    _target: Target
    _scratch: Path
    _environ: Mapping[str, str]
    _excuse: Callable[[Sequence[Finding]], list[Finding]]
    _on_step: Callable[[str], None] | None

    def __post_init__(self) -> None:
        self.steps = {name: Step(ran=False) for name in STEPS}
        self.findings: list[Finding] = []
        self.built = Target()
        self._current = self.steps[STEPS[0]]

    def run(self) -> None:
        with self._step("package") as step:
            torch = install(self._source, self._companions, self._scratch)
            self.built = torch.built
            version = ".".join(map(str, torch.version)) or "of unknown version"
            step.summary = f"PyTorch {version} for {torch.built}, {'with' if torch.has_cuda else 'without'} CUDA"
            self._add(*contradiction(torch, self._target))
        job = None if step.outcome == "failed" else self._prepare(torch)
        if job is None:
            return
        libraries = {}
        for name, commands in (("cmake", routes.cmake_commands), ("cpp_extension", routes.cpp_extension_commands)):
            with self._step(name) as step:
                if lost := failures.unshipped(name, torch):
                    self._add(lost)
                    step.summary = lost.rule
                elif self._build(job, commands(job, self._scratch / name), self._scratch / name):
                    libraries[name] = self._scratch / name / routes.LIBRARY
                    step.summary = "built with find_package(Torch)" if name == "cmake" else "built with its paths"
        if libraries:
            with self._step("audit") as step:
                step.summary = self._audit(job, libraries)
            with self._step("call") as step:
                step.summary = self._call(job, libraries)
        elif not any(finding.severity is Severity.ERROR for finding in self.findings):
            self.findings = [f if f.waived else replace(f, asked=bool(self._target)) for f in self.findings]

    @contextmanager
    def _step(self, name: str, *, asked: bool = False) -> Iterator[Step]:
        step = self._current = self.steps[name]
        step.ran, start = True, time.monotonic()
        if self._on_step:
            self._on_step(name)
        try:
            yield step
        except Unavailable as lack:
            self._unchecked(lack, asked=asked)
            step.summary = str(lack)
        step.seconds = time.monotonic() - start

    def _add(self, *findings: Finding) -> None:
        """A cause that stops both builds is reported once."""
        for finding in self._excuse(findings):
            if not any((known.rule, known.message) == (finding.rule, finding.message) for known in self.findings):
                self.findings.append(finding)
            self._current.findings = [*self._current.findings, finding]

    def _unchecked(self, lack: Unavailable, *, asked: bool = False) -> None:
        self._add(DOWNSTREAM.unchecked(str(lack), remedy=lack.remedy, asked=asked))

    def _prepare(self, torch: Installation) -> Job | None:
        job = None
        with self._step("toolchain", asked=bool(self._target)) as step:
            job = Job(torch, self._scratch / "sample", compiler_for(torch, self._environ), self._environ)
            try:
                job = with_cuda(job, self._target)
            except Unavailable as lack:
                self._unchecked(lack, asked=self._target.accelerator in ("cuda", "rocm"))
            routes.write_sources(job)
            step.summary = routes.describe(job)
        return job

    def _build(self, job: Job, commands: Iterable[Words], folder: Path) -> bool:
        folder.mkdir()
        log = folder / "build.log"
        if all(run_logged(command, log, self._environ).ok for command in commands):
            finding = failures.foreign_headers(list(folder.glob(routes.PREPROCESSED)), job.torch)
        else:
            failures.blame_machine(log, lacks_dependencies=job.torch.is_conda and not self._source.is_dir())
            finding = failures.explain(log)
        if finding:
            self._add(finding)
            self._current.summary = finding.rule
        return finding is None

    def _audit(self, job: Job, libraries: dict[str, Path]) -> str:
        wanted = extension_target(job, self._target)
        sysroot = job.compiler.sysroot(self._environ) if job.is_cross else None
        folder = job.torch.prefix if environment_at(job.torch.prefix) else job.torch.root
        beside = [folder if self._source.is_dir() else self._source, *self._companions]
        report = audit(list(libraries.values()), wanted, with_=beside, sysroot=sysroot)
        for finding in report.findings:
            if finding.severity is not Severity.NOTE:
                self._add(failures.about_extension(finding))
        return f"against {wanted} and the package"

    def _call(self, job: Job, libraries: dict[str, Path]) -> str:
        if job.is_cross:
            arch = job.torch.built.arch
            raise Unavailable(f"the extension was not loaded: this machine is not {arch}", f"Run this on {arch}.")
        devices = ["cpu", *(["cuda"] if gpu_for(job, self._target) else [])]
        folders = [*([job.torch.root / "lib"] if job.torch.others else []), *job.torch.other_libraries]
        search = os.pathsep.join([*map(str, folders), *filter(None, [self._environ.get("LD_LIBRARY_PATH")])])
        environ = {**self._environ, "LD_LIBRARY_PATH": search}
        for library, device in product(libraries.values(), devices):
            log = library.with_name(f"call-{device}.log")
            if not run_logged(routes.call_command(job, device, library), log, environ).ok:
                self._add(finding := self._why_no_call(job, log, environ))
                return finding.rule
        if job.has_kernel and "cuda" not in devices:
            message = "the CUDA kernel was not run: this machine has no GPU that it was compiled for"
            self._unchecked(Unavailable(message, "Run this on such a machine."))
        return f"right answer, wrong sizes refused, on {' and '.join(devices)}"

    def _why_no_call(self, job: Job, log: Path, environ: Mapping[str, str]) -> Finding:
        """A library that cannot be found may be a dependency that was not given, which the package's audit knows."""
        finding = failures.explain(log)
        is_lack = finding.rule in ("load-missing-library", "symbol-version-missing")
        if is_lack and not ask(routes.call_command(job), environ).ok:
            package = (job.torch.python or job.torch.root) if self._source.is_dir() else self._source
            found = audit(package, with_=self._companions).findings
            if not any(other.rule in _LOADER_RULES and other.severity is Severity.ERROR for other in found):
                cause = text_of(log).strip().splitlines()[-1].removeprefix("OSError: ")
                remedy = "Pass the packages that it depends on with --with, or name an environment that has them."
                raise Unavailable(f"the extension was not called, since PyTorch does not load here: {cause}", remedy)
        return finding
