"""Judge a run's test results."""

import os
from collections.abc import Sequence
from pathlib import Path

from asbuilt.finding import Finding, Report, Severity
from asbuilt.results.junit import read_junit
from asbuilt.results.model import Tests
from asbuilt.results.sources import pieces


def triage(results: str | os.PathLike[str] | Sequence[str | os.PathLike[str]]) -> Report:
    tests, findings = Tests(), []
    for path in map(Path, [results] if isinstance(results, str | os.PathLike) else results):
        for file in sorted(path.rglob("*.xml")) if path.is_dir() else [path]:
            for session in read_junit(file, pieces(file)):
                tests.absorb(session.tests, as_retry=False)
                findings += [Finding("incomplete", Severity.ERROR, gap.reason) for gap in session.gaps]
    failed = [str(key) for key, outcome in tests.troubled() if outcome.failed]
    findings += [Finding("new-failure", Severity.ERROR, f"{test} failed") for test in failed]
    counts, ran = tests.tally()
    if not ran:
        findings.append(Finding("no-tests", Severity.ERROR, "no test ran"))
    return Report(findings=tuple(findings), extra={"counts": counts, "failed": failed})
