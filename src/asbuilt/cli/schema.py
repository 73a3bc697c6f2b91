"""`asbuilt schema`."""

import click


@click.command("schema")
@click.argument("name", type=click.Choice(["report", "config"], case_sensitive=False))
def command(name: str) -> None:
    """Print the JSON Schema of the reports, or of the configuration."""
    from importlib.resources import files

    click.echo((files("asbuilt.report") / "data" / f"{name}.schema.json").read_bytes(), nl=False)
