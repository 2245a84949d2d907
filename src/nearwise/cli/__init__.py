"""The command line. `arguments` declares each command, and the module of its name runs it."""

import io
import sys
import warnings
from typing import Annotated

import typer

import nearwise
from nearwise.cli.arguments import exploring, learning, using
from nearwise.cli.arguments import shapes as meshes
from nearwise.cli.commands import new_app
from nearwise.cli.wording import note, with_flags
from nearwise.core.devices import naming_lack_of_memory

_OUT_OF_MEMORY = "This machine ran out of memory. Use fewer rows or columns."

app = new_app(
    learning.Demo,
    learning.Inspect,
    learning.Fit,
    learning.Compare,
    learning.Evaluate,
    using.Transform,
    using.Neighbors,
    using.Search,
    using.Predict,
    using.Verify,
    exploring.Cluster,
    exploring.Match,
    exploring.Ask,
    exploring.Serve,
    exploring.Embed,
    using.Export,
)
app.add_typer(
    new_app(meshes.Index, meshes.Query, meshes.Evaluate, module="shapes"),
    name="shapes",
    help="Find the same 3D shape in another pose.\n\nThese commands need the extra 'shapes'.",
)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"nearwise {nearwise.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version and exit.")
    ] = False,
) -> None:
    """Learn what "near" means for your data, and use it to search, match and predict.

    Start with 'nearwise demo'. To read about a command, add --help, as in 'nearwise fit --help'.
    """


def main(arguments: list[str] | None = None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Redirected on Windows, it has a code page that lacks most of Unicode.
        sys.stdout.reconfigure(errors="backslashreplace")
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: note(f"Warning: {with_flags(message)}")
        warnings.simplefilter("default", UserWarning)
        try:
            with naming_lack_of_memory():
                app(arguments, prog_name="nearwise")
        except (ValueError, OSError, MemoryError, ImportError) as error:
            cause = with_flags(error) or _OUT_OF_MEMORY
            if isinstance(error, OSError) and error.filename:
                cause = f"Cannot open {error.filename}: {error.strerror}."
            note(f"Error: {cause}")
            sys.exit(1)
