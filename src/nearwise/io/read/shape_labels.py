"""The class of each mesh in a folder: from its subfolder, a table or a Princeton .cla file."""

import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

import numpy as np
import pandas as pd

from nearwise.core.notices import warn
from nearwise.encode.tables.reading import Reading, encoding_named
from nearwise.encode.tables.spelling import name_key
from nearwise.io.read.folders import subfolder_labels
from nearwise.io.read.tables import Table, errors_of
from nearwise.io.read.text import read_text


def read_labels(
    names: list[str], path: Path | None, encoding: str | None = None
) -> list[str | None]:
    if path is None:
        return subfolder_labels(names)
    read = _from_cla if path.suffix.lower() == ".cla" else _from_table
    labels = read(names, path, encoding_named(encoding))
    if missing := [name for number, name in enumerate(names) if number not in labels]:
        warn(f"{path} gives no class to {len(missing)} mesh(es), such as {missing[0]}.")
    return [labels.get(number) for number in range(len(names))]


def _from_table(names: list[str], path: Path, encoding: str | None) -> dict[int, str]:
    """One column names the meshes, and one other holds their classes. A header is optional."""
    cells = Table(path, Reading(encoding=encoding, header=0)).all_text()
    known = _spellings(names)
    found = cells.map(lambda cell: known.get(name_key(cell.replace("\\", "/")), -1))
    files = (found >= 0).sum().idxmax()
    rest = [column for column in cells if column != files]
    if (found[files] < 0).all():
        raise ValueError(f"{path} needs a column that names each mesh once, such as {names[0]!r}.")
    if found[files][0] < 0:
        rest = [c for c in rest if name_key(cells[c][0]) in ("class", "label")] or rest
        cells, found = cells[1:], found[1:]
    if len(rest) != 1:
        raise ValueError(f"{path} needs one column of classes beside the meshes. Name it 'class'.")
    if (found[files] < 0).any():
        name = cells[files][found[files] < 0].iloc[0]
        raise ValueError(f"{path} names {name!r}, but no single mesh in the folder has that name.")
    text = cells[rest[0]][cells[rest[0]] != ""]
    classes = text.groupby(text.map(name_key)).transform("first")
    return _one_each(zip(found[files][text.index], classes, strict=True), names, path)


def _spellings(names: list[str]) -> dict[str, int]:
    """A mesh may go with or without its folder and its suffix, where that leaves no doubt."""
    paths = map(PurePosixPath, names)
    forms = [{name_key(str(f)) for f in (p, p.with_suffix(""), p.name, p.stem)} for p in paths]
    counts = Counter(form for some in forms for form in some)
    return {form: number for number, some in enumerate(forms) for form in some if counts[form] == 1}


def _from_cla(names: list[str], path: Path, encoding: str | None) -> dict[int, str]:
    """An id is the number that ends a file's name. Failing that, it is a position in the folder."""
    with errors_of(path):
        text = read_text(path, encoding).content
    members = _parse_cla(path, text)
    ids = [model for model, _ in members]
    endings = [re.search(r"(\d+)\D*$", PurePosixPath(n).stem) for n in names]
    numbers = pd.Index([int(ending[1]) if ending else -1 - n for n, ending in enumerate(endings)])
    meshes = numbers.get_indexer(ids) if numbers.is_unique else np.full(len(ids), -1)
    if (meshes < 0).any():
        if sorted(ids) != list(range(len(names))):
            raise ValueError(
                f"{path} lists {len(ids)} models, and the folder has {len(names)} meshes. No "
                f"single file's name ends in the id {ids[meshes.argmin()]}."
            )
        warn(
            f"The numbers in the file names are not the ids of {path}, so the ids were read as "
            f"positions in the folder: 0 is {names[0]}, and {len(names) - 1} is {names[-1]}."
        )
        meshes = np.array(ids)
    return _one_each(zip(meshes, [name for _, name in members], strict=True), names, path)


def _parse_cla(path: Path, text: str) -> list[tuple[int, str]]:
    words = iter(text.split())
    members = []
    try:
        mark, _, n_classes, n_models = (next(words, "") for _ in range(4))
        for _ in range(int(n_classes)):
            name, _, size = (next(words, "") for _ in range(3))
            members += [(int(next(words, "")), name) for _ in range(int(size))]
        if mark.upper() != "PSB" or len(members) != int(n_models) or next(words, None):
            raise ValueError
    except ValueError:
        raise ValueError(
            f"{path} is not a complete .cla file. Such a file has the line 'PSB 1', the counts of "
            "classes and models, and then each class's name, parent, size and ids."
        ) from None
    return members


def _one_each(entries: Iterable[tuple[int, str]], names: list[str], path: Path) -> dict[int, str]:
    labels: dict[int, str] = {}
    for number, label in entries:
        if labels.setdefault(int(number), label) != label:
            raise ValueError(
                f"{path} puts {names[number]} in both {labels[number]!r} and {label!r}."
            )
    return labels
