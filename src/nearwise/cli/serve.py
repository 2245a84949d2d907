from contextlib import ExitStack, closing
from pathlib import Path
from typing import Annotated

import typer

from nearwise import extras
from nearwise.cli import match_input
from nearwise.cli import training_input as given
from nearwise.cli.output import note
from nearwise.cli.saved_models import save_model
from nearwise.cli.serve_options import Options
from nearwise.tasks.tables.reading import UNSET, Reading


def serve(
    data: Annotated[
        Path, typer.Argument(metavar="DATA", help="A table, texts, or a folder of images.")
    ],
    right: match_input.Right = None,
    *,
    model: Annotated[
        Path | None, typer.Option("--model", metavar="MODEL", help="Start from this saved model.")
    ] = None,
    answers: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="The CSV file to add answers to. By default, DATA's name with .answers.csv, here.",
        ),
    ] = None,
    port: Annotated[
        int, typer.Option(metavar="N", min=0, max=65535, help="0 takes any free port.")
    ] = 8000,
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="Any but this machine's own needs a token.")
    ] = "127.0.0.1",
    token: Annotated[
        str | None,
        typer.Option(metavar="SECRET", envvar="NEARWISE_TOKEN", help="Every request needs this."),
    ] = None,
    target: Annotated[
        str | None, typer.Option(metavar="COL", help="A column to predict, and to colour the map.")
    ] = None,
    task: given.Task = "auto",
    match: Annotated[
        bool, typer.Option("--match", help="Find the rows of one table that are the same thing.")
    ] = False,
    id_column: given.Id = None,
    right_id: match_input.RightId = None,
    column: match_input.ColumnPairs = None,
    ignore: given.Ignore = None,
    keep: given.Keep = None,
    encoder: given.Encoder = None,
    seed: given.Seed = 0,
    reading: Reading = UNSET,
) -> None:
    """Start a local page on which to look at neighbours and teach the distance, and a JSON API."""
    for module in "fastapi", "uvicorn":
        extras.require(module, "serve")
    from nearwise.cli import serve_input
    from nearwise.serve import listening
    from nearwise.serve.app import create_app
    from nearwise.serve.worker import Worker

    options = Options(
        data, right, model, answers, target, task, match, id_column, right_id, column, ignore,
        keep, encoder, seed, reading,
    )  # fmt: skip
    with ExitStack() as stack:
        # First, so that a port that is taken fails before the long work.
        listener = stack.enter_context(listening.listen(host, port, token))
        dataset = serve_input.read_dataset(options)
        dataset.warm_up()
        worker = stack.enter_context(closing(Worker()))
        if teaching := serve_input.start_teaching(dataset, options, worker):
            stack.callback(teaching.close)
        title = " and ".join(path.resolve().name for path in (data, right) if path)
        app = create_app(title, dataset, teaching, save_model, token)
        note(f"Open this address{', with /?token=TOKEN after it' * bool(token)}. Ctrl-C stops.")
        print(listening.address_of(listener), flush=True)
        listening.run(app, listener)
