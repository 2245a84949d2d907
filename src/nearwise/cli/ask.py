import sys
from pathlib import Path
from typing import Annotated

import typer

from nearwise.cli import training_input as given
from nearwise.cli.cluster import Model, embedded_rows
from nearwise.cli.output import check_output, note, print_table, printable
from nearwise.io import json_tables, judgement_files, parquet
from nearwise.io.judgement_files import ANSWERS_HEADER
from nearwise.tasks.questions import Questions
from nearwise.tasks.tables.reading import UNSET, Reading

_REPLIES = {
    "y": True,
    "yes": True,
    "same": True,
    "n": False,
    "no": False,
    "different": False,
    "?": None,
    "skip": None,
}
_MOST_SHOWN = 30


def ask(
    data: given.Data,
    *,
    answers: Annotated[
        Path,
        typer.Option(
            "--answers",
            "--output",
            "-o",
            metavar="FILE",
            help="The CSV file to add answers to. It suits --pairs.",
        ),
    ],
    count: Annotated[
        int | None, typer.Option("--count", "-n", min=1, help="Stop after this many.")
    ] = None,
    model: Model = None,
    id_column: given.Id = None,
    ignore: given.Ignore = None,
    keep: given.Keep = None,
    seed: given.Seed = 0,
    reading: Reading = UNSET,
) -> None:
    """Ask whether pairs of rows are alike. Each answer is saved at once; run it again to go on."""
    check_output(answers, data, model)
    if answers.suffix.lower() in {
        *parquet.SUFFIXES,
        ".npy",
        ".npz",
        ".xlsx",
        ".xlsm",
        ".gz",
        *json_tables.SUFFIXES,
    }:
        raise ValueError(
            f"Answers are written as CSV, so {answers} needs a name that ends in .csv."
        )
    E, ids, cells, *_ = embedded_rows(data, model, id_column, ignore, keep, reading)
    judgement_files.check_ids(ids)
    known = None
    if answers.exists() and answers.stat().st_size:
        judgement_files.check_appendable(answers)
        if answers.stat().st_size > len(ANSWERS_HEADER) + 4:
            known = judgement_files.read_pairs(answers, ids, len(E))
            note(f"Going on after the {len(known.index)} answer(s) in {answers}.")
    questions, n_asked = Questions(E, known, random_state=seed), 0
    while n_asked != count and (pair := questions.ask()):
        first, second = (str(row if ids is None else ids[row]) for row in pair)
        print()
        print_table(
            [
                {
                    "": name[:30],
                    f"row {first}": column[pair[0]][:40],
                    f"row {second}": column[pair[1]][:40],
                }
                for name, column in cells.iloc[:, :_MOST_SHOWN].items()
            ]
        )
        if (reply := _reply()) is None:
            break
        judgement_files.append_answer(answers, first, second, _REPLIES[reply])
        questions.tell(*pair, _REPLIES[reply])
        n_asked += 1
    print(printable(f"{answers} holds {len(questions.answers.index)} answer(s)."))


def _reply() -> str | None:
    while True:
        print("Alike? y for yes, n for no, ? to skip, q to quit: ", end="", flush=True)
        line = sys.stdin.readline()
        if not sys.stdin.isatty() or not line:
            print()
        if not line or line.strip().lower() in ("q", "quit"):
            return None
        if line.strip().lower() in _REPLIES:
            return line.strip().lower()
