import pandas as pd

from nearwise.cli import match_input
from nearwise.cli.arguments.exploring import Ask
from nearwise.cli.cluster import embedded_rows
from nearwise.cli.output import check_output, print_table
from nearwise.cli.prompts import read_reply
from nearwise.cli.wording import note, printable
from nearwise.io.answer_file import AnswerFile, ContradictionError, Judgement, resumed
from nearwise.io.read import json_tables, judgement_files, parquet
from nearwise.io.read.judgement_files import RowNames
from nearwise.use.questions import Questions

_REPLIES: dict[str, bool | None] = {"?": None, "skip": None}
_REPLIES |= dict.fromkeys(["y", "yes", "same"], True)
_REPLIES |= dict.fromkeys(["n", "no", "different"], False)
_HELP = "Type y for yes, n for no, ? to skip, or q to quit: "
_BINARY = ".npy", ".npz", ".xlsx", ".xlsm", ".gz"
_NOT_CSV = {*parquet.SUFFIXES, *json_tables.SUFFIXES, *_BINARY}
_MOST_SHOWN = 30  # columns, so that a question fits on one screen
_Sides = list[tuple[pd.DataFrame, RowNames]]


def ask(args: Ask) -> None:
    answers = args.answers
    check_output(answers, args.data, args.right, args.model)
    if answers.suffix.lower() in _NOT_CSV:
        raise ValueError(
            f"Answers are written as CSV, so {answers} needs a name that ends in .csv."
        )
    is_matching = bool(args.right or args.match)
    sides, questions = _about_matches(args) if is_matching else _about_likeness(args)
    row_names, n_asked = [names for _, names in sides], 0
    file = AnswerFile(answers, row_names, are_matches=is_matching)
    if file.kind == "triplets":
        raise ValueError(
            f"{answers} holds triplets, and 'ask' asks about pairs. Choose a new name."
        )
    if file.answers:
        questions = resumed(questions, file.answers)
        note(f"Continuing after the {len(file.answers)} answer(s) in {file.path}.")
    while n_asked != args.count and (pair := questions.ask()):
        first, second = map(RowNames.name, row_names, pair)
        words = ("left", "right") if args.right else ("row", "row")
        rows = [cells.iloc[row, :_MOST_SHOWN] for (cells, _), row in zip(sides, pair, strict=True)]
        print()
        _show(f"{words[0]} {first}", f"{words[1]} {second}", rows, 70 if is_matching else 40)
        question = "Are they the same?" if is_matching else "Are they alike?"
        if (reply := read_reply(f"{question} {_HELP}", lambda own: own in _REPLIES)) is None:
            break
        try:
            file.add(Judgement(pair, _REPLIES[reply], stands_for=questions.stands_for(*pair)))
        except ContradictionError as error:
            note(str(error))
            continue
        questions.tell(pair[0], pair[1], _REPLIES[reply])
        n_asked += 1
    print(printable(f"{answers} holds {len(file.answers)} answer(s)."))


def _about_matches(args: Ask) -> tuple[_Sides, Questions]:
    if args.model:
        raise ValueError(
            "Questions about matches are chosen from your earlier answers alone. Leave out --model."
        )
    files = match_input.read_files([args.data, args.right], args)
    if args.answers.exists():
        for file in files:
            match_input.warn_of_unused_ids(args.answers, file)
    matcher, to = match_input.new_matcher(files, args), files[1].records if args.right else None
    sides = [(file.cells, file.names) for file in (files[0], files[-1])]
    return sides, Questions(files[0].records, to=to, learner=matcher, random_state=args.seed)


def _about_likeness(args: Ask) -> tuple[_Sides, Questions]:
    if args.right_id or args.column:
        raise ValueError("--right-id and --column are for two tables, but only one was given.")
    rows, E, _ = embedded_rows(args)
    judgement_files.check_ids(rows.ids)
    shown = [name for name in rows.table.names if name not in rows.left_out]
    cells = pd.DataFrame({name: rows.table.text(name) for name in shown})
    return [(cells, rows.names)] * 2, Questions(E, random_state=args.seed)


def _show(first: str, second: str, rows: list[pd.Series], width: int) -> None:
    left, right = rows
    print_table(
        [
            {"": name[:30], first: left.get(name, "")[:width], second: right.get(name, "")[:width]}
            for name in dict.fromkeys([*left.index, *right.index])
        ]
    )
