"""`asbuilt completion`."""

import click

VARIABLE = "_ASBUILT_COMPLETE"


@click.command("completion")
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"], case_sensitive=False))
def command(shell: str) -> None:
    """Print the script that makes a shell complete commands, flags, targets and rule ids.

    \b
    bash:  eval "$(asbuilt completion bash)"    in ~/.bashrc
    zsh:   eval "$(asbuilt completion zsh)"     in ~/.zshrc, after compinit
    fish:  asbuilt completion fish | source     in ~/.config/fish/config.fish
    """
    from click.shell_completion import get_completion_class

    completion = get_completion_class(shell)
    assert completion is not None
    click.echo(completion(click.get_current_context().find_root().command, {}, "asbuilt", VARIABLE).source())
