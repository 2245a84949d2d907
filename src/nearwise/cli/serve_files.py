"""The files in which `serve` keeps what it is taught."""

from pathlib import Path

from nearwise.cli.arguments.exploring import Serve
from nearwise.cli.output import refuse
from nearwise.cli.wording import note
from nearwise.io.answer_file import AnswerFile, judged
from nearwise.io.file_rows import file_digest
from nearwise.serve.curve import Curve
from nearwise.serve.dataset import Dataset
from nearwise.serve.rankings import Run
from nearwise.serve.teachers import MetricTeacher
from nearwise.serve.teaching import Teaching


def start_teaching(dataset: Dataset, args: Serve, run: Run) -> Teaching | None:
    if dataset.teacher is None:
        if dataset.marking is None:
            refuse(args, f"{args.model or args.data}, which cannot be taught here,", "answers")
        return None
    path = answers_path(args)
    file = AnswerFile(path, [side.names for side in dataset.sides], are_matches=dataset.matches)
    if file.kind and file.kind not in dataset.teacher.kinds:
        raise ValueError(f"{path} holds triplets, and records are matched from pairs.")
    if isinstance(dataset.teacher, MetricTeacher):
        dataset.teacher.resume(file.answers)
    note(f"Answers are saved in {path}, which holds {len(judged(file.answers))} so far.")
    model = args.model and file_digest(args.model)
    settings = model, dataset.matches, dataset.inputs.columns, args.column, args.encoder
    curve = Curve(beside_answers(args, "curve.json"), repr(settings))
    teaching = Teaching(dataset.teacher, dataset.start, file, curve, run)
    teaching.ask()  # The first question loads kernels, which a user should not wait for.
    return teaching


def titles(args: Serve) -> list[str]:
    """Two files of one name are told apart by their folders."""
    paths = [path.resolve() for path in (args.data, args.right) if path]
    are_alike = len({path.name for path in paths}) < len(paths)
    return [f"{path.parent.name}/{path.name}" if are_alike else path.name for path in paths]


def answers_path(args: Serve, ending: str = "answers.csv") -> Path:
    files = (path.resolve().name.removesuffix(".gz") for path in (args.data, args.right) if path)
    return args.answers or Path("-".join(Path(name).stem for name in files) + f".{ending}")


def beside_answers(args: Serve, ending: str) -> Path:
    answers = answers_path(args)
    return answers.with_name(f"{answers.stem.removesuffix('.answers')}.{ending}")
