"""The `asbuilt` command. Each subcommand is a module here, which imports what it needs only when it runs."""

import gc
import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

import click

from asbuilt import __version__
from asbuilt.cli import completers
from asbuilt.cli.completion import VARIABLE
from asbuilt.errors import AsbuiltError

# In the order of a build's stages. `asbuilt NAME` is `command` in the module NAME.
COMMANDS = (
    *("target", "lint", "env", "preflight", "matrix"),
    *("watch", "build", "explain"),
    *("audit", "inspect", "fix", "wrap", "downstream"),
    *("expect", "triage", "history"),
    *("cache", "rules", "schema", "completion"),
)

# Scripts may pass it to any command. Those that keep results between runs have a --no-cache of their own.
_NO_CACHE = click.Option(["--no-cache"], is_flag=True, expose_value=False, hidden=True)
_COULD_NOT_RUN, _INTERRUPTED, _BROKEN_PIPE = 2, 130, 141


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """Wrap each summary, where click would cut it off."""
        commands = {name: self.get_command(ctx, name) for name in COMMANDS}
        with formatter.section("Commands"):
            formatter.write_dl([(name, cmd.get_short_help_str(200)) for name, cmd in commands.items() if cmd])

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = import_module(f"{__name__}.{cmd_name}").command
        if not any("--no-cache" in parameter.opts for parameter in command.params):
            command.params.append(_NO_CACHE)
        completers.offer_paths(command)
        return command


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__, message="asbuilt %(version)s")
def asbuilt() -> None:
    """Hold a native ML build to one explicit target, with no GPU.

    \b
    Exit codes: 0 fine, 1 something is wrong with what was checked, 2 could not run.
    """


def run(arguments: Sequence[str] | None = None) -> int:
    """Run the command line and return its exit code."""
    try:
        code = asbuilt.main(arguments, "asbuilt", VARIABLE, standalone_mode=False)
        sys.stdout.flush()
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return _COULD_NOT_RUN
    except click.ClickException as error:
        context = error.ctx if isinstance(error, click.UsageError) else None
        return _fail(error.format_message() + (f" See `{context.command_path} --help`." if context else ""))
    except AsbuiltError as error:
        return _fail(str(error))
    except (click.Abort, KeyboardInterrupt):
        return _INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _BROKEN_PIPE
    except OSError as error:
        return _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    return int(code or 0)


def _fail(message: str) -> int:
    from asbuilt.text import printable

    click.echo("asbuilt: " + "\n".join(map(printable, message.split("\n"))), err=True)
    return _COULD_NOT_RUN


def main() -> NoReturn:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    # Readers make many objects and few cycles, and a decompressing thread should not wait 5 ms for the GIL.
    gc.set_threshold(200_000)
    sys.setswitchinterval(0.0005)
    code = run()
    gc.freeze()  # spares the collection at exit
    sys.exit(code)
