import sys
from pathlib import Path
from typing import Annotated

import pandas as pd
import typer

from nearwise.cli import match_input
from nearwise.cli import training_input as given
from nearwise.cli.cluster import Model, embedded_rows
from nearwise.cli.output import check_output, note, print_table, printable
from nearwise.io import json_tables, judgement_files, parquet
from nearwise.io.judgement_files import ANSWERS_HEADER, RowNames
from nearwise.supervision.links import Links
from nearwise.supervision.tuples import Pairs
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
    right: match_input.Right = None,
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
    match: Annotated[
        bool, typer.Option("--match", help="Ask which rows of one table are the same thing.")
    ] = False,
    model: Model = None,
    id_column: given.Id = None,
    right_id: match_input.RightId = None,
    column: match_input.ColumnPairs = None,
    ignore: given.Ignore = None,
    keep: given.Keep = None,
    seed: given.Seed = 0,
    reading: Reading = UNSET,
) -> None:
    """Ask whether pairs of rows are alike. Each answer is saved at once; run it again to go on."""
    check_output(answers, data, right, model)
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
    if right or match:
        if model:
            raise ValueError("Questions about matches come from the answers. Leave out --model.")
        files = match_input.read_files(data, right, (id_column, right_id), ignore, reading)
        if _has_answers(answers):  # This names any contradiction by the user's ids.
            match_input.read_answer_file(answers, files)
        matcher = match_input.new_matcher(files, column, keep, reading, seed)
        sides = [(file.cells, file.names) for file in (files[0], files[-1])]
        tables = [file.records for file in files]
        questions = Questions(tables[0], to=tables[1] if right else None, learner=matcher)
    elif right_id or column:
        raise ValueError("--right-id and --column are for two tables.")
    else:
        E, ids, cells, *_ = embedded_rows(data, model, id_column, ignore, keep, reading)
        judgement_files.check_ids(ids)
        sides, questions = [(cells, RowNames(ids, len(E)))] * 2, Questions(E, random_state=seed)
    row_names, n_asked = [names for _, names in sides], 0
    n_saved = _resume(questions, answers, row_names) if _has_answers(answers) else 0
    while n_asked != count and (pair := questions.ask()):
        first, second = map(RowNames.name, row_names, pair)
        words = ("left", "right") if right else ("row", "row")
        rows = [cells.iloc[row, :_MOST_SHOWN] for (cells, _), row in zip(sides, pair, strict=True)]
        print()
        _show(f"{words[0]} {first}", f"{words[1]} {second}", rows, 70 if right or match else 40)
        if (reply := _reply("The same?" if right or match else "Alike?")) is None:
            break
        judgement_files.append_answer(answers, first, second, _REPLIES[reply])
        questions.tell(*pair, _REPLIES[reply])
        n_asked += 1
    print(printable(f"{answers} holds {n_saved + n_asked} answer(s)."))


def _has_answers(path: Path) -> bool:
    if not (path.exists() and path.stat().st_size):
        return False
    judgement_files.check_appendable(path)
    return path.stat().st_size > len(ANSWERS_HEADER) + 4


def _resume(questions: Questions, path: Path, sides: list[RowNames]) -> int:
    """Returns the number of answers that the file holds."""
    index, same, weights = judgement_files.read_judged_pairs(path, sides)
    old, is_skip = questions.answers, weights == 0
    if isinstance(old, Links):
        questions.answers = Links(index[~is_skip], old.to, same[~is_skip], n_rows=len(old))
        for first, second in index[is_skip].tolist():
            questions.tell(first, second, None)
    else:
        questions.answers = Pairs(index, same, n_rows=len(old), weights=weights)
    note(f"Going on after the {len(index)} answer(s) in {path}.")
    return len(index)


def _show(first: str, second: str, rows: list[pd.Series], width: int) -> None:
    left, right = rows
    print_table(
        [
            {"": name[:30], first: left.get(name, "")[:width], second: right.get(name, "")[:width]}
            for name in dict.fromkeys([*left.index, *right.index])
        ]
    )


def _reply(question: str) -> str | None:
    while True:
        print(f"{question} y for yes, n for no, ? to skip, q to quit: ", end="", flush=True)
        line = sys.stdin.readline()
        if not sys.stdin.isatty() or not line:
            print()
        if not line or line.strip().lower() in ("q", "quit"):
            return None
        if line.strip().lower() in _REPLIES:
            return line.strip().lower()
