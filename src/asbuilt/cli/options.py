"""The flags that several commands share."""

import click

target = click.option(
    "-t", "--target", metavar="TARGET", help="What the build should be, such as linux-x86_64-cuda12.6-sm80-mkl."
)
config = click.option(
    "--config", "config_path", metavar="FILE", help="Use this in place of the nearest asbuilt.toml or pyproject.toml."
)
output_format = click.option(
    "--format", "output_format", type=click.Choice(["text", "json"], case_sensitive=False), default="text"
)
strict = click.option("--strict", is_flag=True, help="Fail on warnings, and on anything unchecked.")
verbose = click.option("-v", "--verbose", is_flag=True, help="Shorten no list.")
with_ = click.option(
    "--with",
    "with_",
    metavar="PATH",
    multiple=True,
    help="A package, folder or environment that is installed beside it. May be repeated.",
)
python = click.option(
    "--python", metavar="PATH", help="The interpreter or environment to look in, in place of the active one."
)
sysroot = click.option("--sysroot", metavar="DIR", help="The system to resolve an installed folder's libraries in.")
