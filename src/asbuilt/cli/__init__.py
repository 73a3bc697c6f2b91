"""The `asbuilt` command. Each subcommand is a module here, which imports what it needs only when it runs."""

import errno
import gc
import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import Any, NoReturn

import click

from asbuilt import __version__
from asbuilt.cli import completers, output
from asbuilt.cli.completion import VARIABLE
from asbuilt.core.errors import AsbuiltError

# `asbuilt NAME` is `command` in the module NAME.
_STAGES = {
    "Before a build": ("lint", "env", "preflight"),
    "During it": ("watch", "build", "matrix", "explain"),
    "After it": ("audit", "inspect", "fix", "wrap", "downstream"),
    "Tests": ("expect", "triage", "history"),
    "At any time": ("target", "rules", "schema", "completion", "cache"),
}
COMMANDS = tuple(name for names in _STAGES.values() for name in names)

# Scripts may pass it to any command. Those that keep results between runs have a --no-cache of their own.
_NO_CACHE = click.Option(["--no-cache"], is_flag=True, expose_value=False, hidden=True)
_COULD_NOT_RUN, _INTERRUPTED, _BROKEN_PIPE = 2, 130, 141


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """By stage, and with each summary wrapped where click would cut it off."""
        width = max(map(len, COMMANDS))
        for stage, names in _STAGES.items():
            commands = {name.ljust(width): self.get_command(ctx, name) for name in names}
            with formatter.section(stage):
                formatter.write_dl([(name, cmd.get_short_help_str(200)) for name, cmd in commands.items() if cmd])

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        """click suggests only commands that are already loaded."""
        if args[0] not in COMMANDS and not args[0].startswith("-") and not ctx.resilient_parsing:
            from asbuilt.target.errors import did_you_mean

            if os.path.exists(args[0]):
                ctx.fail(f"Name a command first, as in `asbuilt audit {args[0]}`.")
            ctx.fail(f"No such command '{args[0]}'{did_you_mean(args[0].lower(), [*COMMANDS, '--help', '--version'])}")
        return super().resolve_command(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        """click would exit with 1 on a closed pipe, which here means that something is wrong with what was checked."""
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            return _end_output()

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
      asbuilt audit demo.whl -t cuda12.6-sm80    is it that, and will it load?
      asbuilt audit                              what is wrong in this environment?
      asbuilt explain build.log                  why did it fail?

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
        message = _usual_slip(error) or error.format_message()
        stop = "" if message.rstrip(")").endswith((".", "?")) else "."
        return _fail(f"{message}{stop} See `{context.command_path} --help`." if context else message)
    except AsbuiltError as error:
        return _fail(str(error))
    except (click.Abort, KeyboardInterrupt):
        return _INTERRUPTED
    except BrokenPipeError:
        return _end_output()
    except OSError as error:
        # Every other write names its file.
        if not error.filename and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            return _fail(f"standard output or a temporary file cannot be written: {str(error.strerror).lower()}")
        return _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    return int(code or 0)


def _usual_slip(error: click.ClickException) -> str | None:
    """Other tools' flags for output, such as --json, where click would suggest --jobs."""
    if not isinstance(error, click.NoSuchOption) or error.ctx is None:
        return None
    flag, params = error.option_name, {name: param for param in error.ctx.command.params for name in param.opts}
    if "--format" in params and flag[2:] in getattr(params["--format"].type, "choices", ()):
        return f"No such option '{flag}'; write --format {flag[2:]}."
    if "--report" in params and flag in ("-o", "--output"):
        return f"No such option '{flag}'; write --report FILE."
    return None


def _end_output() -> int:
    """Python would try the closed pipe again at exit."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return _BROKEN_PIPE


def _fail(message: str) -> int:
    output.say(f"asbuilt: {message}")
    return _COULD_NOT_RUN


def _fill_closed_streams() -> None:
    """A service may start us with one closed. The next file to be opened would then take its place."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            descriptor = os.open(os.devnull, os.O_RDWR)
            os.set_inheritable(descriptor, True)
            setattr(sys, name, os.fdopen(descriptor, mode))


def main() -> NoReturn:
    _fill_closed_streams()
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    # Readers make many objects and few cycles, and a decompressing thread should not wait 5 ms for the GIL.
    gc.set_threshold(400_000)
    sys.setswitchinterval(0.0005)
    code = run()
    gc.freeze()  # spares the collection at exit
    sys.exit(code)
