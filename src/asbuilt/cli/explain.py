"""`asbuilt explain`."""

import sys

import click

from asbuilt.cli import options, output


@click.command("explain")
@click.argument("log", required=False)
@options.target
@click.option("--base", metavar="GOOD_LOG", help="The log of a run that worked: list what changed since.")
@click.option("--rules", metavar="FILE", multiple=True, help="A TOML file of your own rules. May be repeated.")
@options.config
@options.output_format
@options.strict
@options.verbose
def command(
    log: str | None,
    target: str | None,
    base: str | None,
    rules: tuple[str, ...],
    config_path: str | None,
    output_format: str,
    strict: bool,
    verbose: bool,
) -> int:
    """Name the root cause in a build or test log.

    LOG is a file, plain or compressed, or - for standard input. A run that succeeded has a cause too if it lost
    something that the target names, or that the log shows was asked for.
    """
    from asbuilt.api.explaining import explain
    from asbuilt.config import load_config

    if log is None and sys.stdin.isatty():
        raise click.UsageError("Name a log, or pipe one in.")
    if log in (None, "-") and base == "-":
        raise click.UsageError("Only one of the two logs can come from standard input.")
    report = explain(
        sys.stdin.buffer if log is None or log == "-" else log,
        target,
        base=sys.stdin.buffer if base == "-" else base,
        rules=rules,
        config=load_config(config_path),
        strict=strict,
    )
    if output_format == "json":
        return output.print_report(report, output_format)
    from asbuilt.report import explanation
    from asbuilt.report.terminal import Terminal

    explanation.render(report, Terminal(), verbose=verbose)
    return report.exit_code
