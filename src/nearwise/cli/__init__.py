"""The command line. Each command parses, calls and prints."""

import io
import sys
import warnings
from importlib.metadata import version
from typing import Annotated

import typer

from nearwise.cli import (
    ask,
    cluster,
    compare,
    demo,
    embed,
    evaluate,
    export,
    fit,
    inspect,
    match,
    neighbors,
    predict,
    search,
    shapes,
    transform,
)
from nearwise.cli.output import note
from nearwise.cli.reading_flags import with_reading_flags

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
for command in (
    demo.demo,
    inspect.inspect,
    fit.fit,
    compare.compare,
    evaluate.evaluate,
    transform.transform,
    neighbors.neighbors,
    search.search,
    predict.predict,
    cluster.cluster,
    match.match,
    ask.ask,
    embed.embed,
    export.export,
):
    app.command()(with_reading_flags(command))
app.add_typer(shapes.app, name="shapes")


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"nearwise {version('nearwise')}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Learn what "near" means for a table, test it on held-out rows, and search with it."""


def main(arguments: list[str] | None = None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Redirected on Windows, it has a code page that lacks most of Unicode.
        sys.stdout.reconfigure(errors="backslashreplace")
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: note(f"Warning: {message}")
        warnings.simplefilter("default", UserWarning)
        try:
            app(arguments, prog_name="nearwise")
        except (ValueError, OSError, MemoryError, ImportError) as error:
            cause = str(error) or "This machine ran out of memory. Use fewer rows or columns."
            if isinstance(error, OSError) and error.filename:
                cause = f"Cannot open {error.filename}: {error.strerror}."
            note(f"Error: {cause}")
            sys.exit(1)
