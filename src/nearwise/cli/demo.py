from contextlib import chdir
from importlib.resources import as_file, files
from pathlib import Path
from tempfile import TemporaryDirectory

from nearwise.cli.arguments.learning import Demo, Fit
from nearwise.cli.arguments.using import Neighbors
from nearwise.cli.fit import fit
from nearwise.cli.neighbors import neighbors


def demo(_: Demo) -> None:
    print("Letter Recognition, by David Slate (UCI Machine Learning Repository, CC BY 4.0)")
    model = Path("letter.nw")
    letters = as_file(files("nearwise") / "data" / "letter.csv")
    with letters as data, TemporaryDirectory() as folder, chdir(folder):
        print("\n$ nearwise fit letter.csv --target letter -o letter.nw", flush=True)
        fit(Fit(data=data, target=["letter"], output=model))
        print("\n$ nearwise neighbors letter.nw letter.csv --row 0", flush=True)
        neighbors(Neighbors(model=model, data=data, row="0"))
