"""`asbuilt audit`."""

from typing import Any

import click

from asbuilt.cli import guard_options, options, output


@click.command("audit")
@click.argument("paths", metavar="[PATH]...", nargs=-1)
@click.option(
    "-r", "--requirement", "requirements", metavar="FILE", multiple=True, help="A requirements file. May be repeated."
)
@options.target
@click.option("--with-deps", is_flag=True, help="Fetch the dependencies of a package or pin too.")
@click.option("--python-version", metavar="X.Y", help="The Python to resolve for, in place of the active one.")
@click.option("--extra", "extras", metavar="NAME", multiple=True, help="An extra or environment of a lock file.")
@click.option("--offline", is_flag=True, help="Use the cache alone, and never the network.")
@click.option("--suggest", is_flag=True, help="If it fails, look for the nearest versions that pass.")
@click.option("--budget", metavar="SIZE", help="The most that --suggest may download, in place of 10G.")
@options.with_
@click.option("--base", metavar="PATH", help="The previous release, whose build then is the target.")
@click.option("--conda", is_flag=True, help="Inside a conda build: audit PKG_NAME against the variant.")
@options.python
@options.sysroot
@click.option("--stack", is_flag=True, help="Each folder holds many installs, which share the target.")
@click.option("--modules", metavar="DIR", multiple=True, help="Where the installs' module files are. May be repeated.")
@click.option("-j", "--jobs", type=click.IntRange(1), metavar="N", help="Use so many cores, in place of all.")
@click.option("--scheduler", metavar="ADDRESS", help="Work on this Dask cluster. Also takes a scheduler file.")
@click.option("--no-cache", is_flag=True, help="Read every file afresh, and keep nothing.")
@options.reporting
def command(target: str | None, conda: bool, no_cache: bool, config: "options.Config", **flags: Any) -> int:
    """Check that a package is what was asked for, and that it will load.

    PATH is a wheel, conda package, tar or zip archive, folder, binary, environment, or the name of an installed
    package; or a whole stack: a folder of packages, a tree of installs, or its module files. With none, every native
    package of the active environment is checked. With no target, a package is held to its own claims. Nothing in it
    is run.

    To ask before installing, give -r FILE, NAME==VERSION, or a uv.lock, pylock.toml, environment.yml, conda-lock.yml
    or pixi.lock. Only these, --with-deps and --suggest use the network.
    """
    from asbuilt.audit.run import audit
    from asbuilt.core import chores

    chores.add("asbuilt.audit.text", "asbuilt.report.formats", "asbuilt.core.secrets")
    wanted, maps = guard_options.given_target(target, conda, config), output.wants_html()
    with output.progress_bar() as bar:
        report = audit(target=wanted, conda=conda, config=config, cache=not no_cache, maps=maps, progress=bar, **flags)
    from asbuilt.audit import text

    return output.print_report(report, text)
