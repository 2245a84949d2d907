"""Index, search and score a folder of meshes."""

from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
import pandas as pd
import typer

from nearwise.cli.model_input import source_of
from nearwise.cli.output import AsJson, check_output, emit, note, print_json, printable
from nearwise.cli.training_input import Seed
from nearwise.io.folders import list_files
from nearwise.io.model_file import load, save
from nearwise.io.shape_labels import read_labels
from nearwise.learners.neighbours.lmnn import LMNN
from nearwise.runtime.folders import cache_folder
from nearwise.shapes import ShapeIndex, SpectralDescriptor, SupervisedDictionary, protocol
from nearwise.shapes.meshes import SUFFIXES, read_mesh

app = typer.Typer(no_args_is_help=True, help="Find the same 3D shape in another pose.")

Folder = Annotated[Path, typer.Argument(metavar="FOLDER", help="Holds OBJ, OFF, PLY or STL files.")]
Labels = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE",
        help="A table of files and classes, or a .cla file. By default, the subfolders.",
    ),
]
Signature = Annotated[
    Literal["sihks", "hks", "wks", "csd"],
    typer.Option(case_sensitive=False, help="csd ranks best, but see the manual on its patent."),
]
Scale = Annotated[
    Literal["collection", "each"], typer.Option(help="Use 'each' if the meshes' units differ.")
]
Cache = Annotated[
    Path | None,
    typer.Option(
        metavar="FOLDER", help="Where spectra are kept. By default, ~/.cache/nearwise/shapes."
    ),
]
Plot = Annotated[
    Path | None, typer.Option(metavar="PICTURE", help="Also draw a .png, .svg or .pdf.")
]


class Collection(NamedTuple):
    descriptor: SpectralDescriptor
    names: list[str]
    paths: list[Path]
    labels: list[str | None]
    skipped: dict[str, str]


def _read(
    folder: Path, labels: Path | None, signature: str, scale: str, cache: Path | None
) -> Collection:
    cache = cache or cache_folder("shapes")
    names = list_files(folder, SUFFIXES)
    classes, paths = read_labels(names, labels), [folder / name for name in names]
    descriptor = SpectralDescriptor(signature=signature, scale=scale, cache_dir=cache, verbose=True)
    broken = descriptor.find_broken(paths)
    for reason in broken.values():
        note(f"Skipped. {reason}")
    if len(broken) == len(names):
        raise ValueError(f"No mesh in {folder} can be used.")
    sound = (
        [cell for n, cell in enumerate(column) if n not in broken]
        for column in (names, paths, classes)
    )
    skipped = {names[number]: reason for number, reason in broken.items()}
    return Collection(descriptor.set_params(verbose=False), *sound, skipped)  # type: ignore[call-arg, arg-type]


def _check_picture(plot: Path | None, *inputs: Path | None) -> None:
    if plot:
        from nearwise.report.plots import picture_format

        picture_format(plot)
        check_output(plot, *inputs)


@app.command()
def index(
    folder: Folder,
    *,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="INDEX", help="Where to save it.")
    ],
    labels: Labels = None,
    signature: Signature = "sihks",
    scale: Scale = "collection",
    cache: Cache = None,
    as_json: AsJson = False,
) -> None:
    """Describe every mesh, learn a metric from any labels, and save them for searching."""
    check_output(output, labels, folder)
    meshes = _read(folder, labels, signature, scale, cache)
    sizes = pd.Series(meshes.labels, dtype=object).value_counts()
    learns = bool(len(sizes) > 1 and sizes.max() > 1)
    if not learns:
        note("Kept the plain distance: learning needs 2 classes, and 2 meshes in one of them.")
    paths: Any = meshes.paths
    model = ShapeIndex(meshes.descriptor).fit(paths, meshes.labels if learns else None)
    model.source_ = {
        "folder": str(folder.resolve()),
        "names": meshes.names,
        "labels": meshes.labels,
    }
    save(model, output)
    if as_json:
        print_json(
            {
                "n_meshes": len(meshes.names),
                "n_classes": len(sizes),
                "learned": learns,
                "skipped": meshes.skipped,
            }
        )
    else:
        print(printable(f"Saved {output}, with {len(meshes.names)} meshes in {len(sizes)} classes"))


@app.command()
def query(
    saved: Annotated[Path, typer.Argument(metavar="INDEX", help="From: nearwise shapes index.")],
    mesh: Annotated[Path, typer.Argument(metavar="MESH", help="A new mesh, or one of the index.")],
    *,
    k: Annotated[int, typer.Option("-k", min=1, help="How many matches to list.")] = 5,
    label: Annotated[
        str | None, typer.Option(metavar="CLASS", help="A new mesh's class, to mark the matches.")
    ] = None,
    folder: Annotated[
        Path | None,
        typer.Option(
            "--folder", metavar="FOLDER", help="Where the indexed meshes are, if they have moved."
        ),
    ] = None,
    plot: Plot = None,
    as_json: AsJson = False,
) -> None:
    """List a mesh's best matches, other than itself."""
    _check_picture(plot, saved, mesh)
    if not isinstance(model := load(saved), ShapeIndex) or not (source := source_of(model)):
        raise ValueError(f"{saved} is not from 'nearwise shapes index'.")
    if missing := sorted({"names", "labels", "folder"} - source.keys()):
        raise ValueError(
            f"{saved} is damaged: it lacks {', '.join(missing)}. Index the meshes again."
        )
    names, classes = source["names"], source["labels"]
    folder = (folder or Path(source["folder"])).resolve()
    if label is not None and label not in classes:
        raise ValueError(f"No mesh of {saved} has the class {label!r}.")
    (distances,), (rows,) = model.search([mesh], min(k + 1, len(names)))
    is_itself = np.array([(folder / names[row]).resolve() == mesh.resolve() for row in rows])
    label = label or next((classes[row] for row in rows[is_itself]), None)
    matches: list[dict[str, Any]] = [
        {"rank": rank + 1, "mesh": names[row], "distance": distance, "label": classes[row]}
        | ({"right": classes[row] == label} if label else {})
        for rank, (row, distance) in enumerate(
            zip(rows[~is_itself][:k], distances[~is_itself], strict=False)
        )
    ]
    if not matches:
        raise ValueError(f"{saved} holds no other mesh.")
    emit(pd.DataFrame(matches, dtype=object), None, as_json)
    if plot:
        from nearwise.report.meshes import Shown, draw_meshes
        from nearwise.report.plots import picture

        shown = [Shown(read_mesh(mesh), ["query", mesh.name, label or ""])] + [
            Shown(
                read_mesh(folder / m["mesh"]),
                [f"match {m['rank']}", Path(m["mesh"]).name, m["label"] or ""],
                m.get("right"),
            )
            for m in matches[:10]
        ]
        with picture(plot, 1.7 * len(shown), 3.2) as figure:
            draw_meshes(figure, shown)


@app.command()
def evaluate(
    folder: Folder,
    *,
    labels: Labels = None,
    signature: Signature = "sihks",
    scale: Scale = "collection",
    train_share: Annotated[float, typer.Option(min=0, max=1, help="Of each class.")] = 0.4,
    splits: Annotated[int, typer.Option(min=1, help="How many splits to average.")] = 5,
    baseline: Annotated[
        bool,
        typer.Option("--baseline", help="Also train the supervised dictionary, which is slow."),
    ] = False,
    cache: Cache = None,
    seed: Seed = 0,
    plot: Plot = None,
    as_json: AsJson = False,
) -> None:
    """Train on part of each class, and score how the other meshes rank each other."""
    _check_picture(plot, labels)
    meshes = _read(folder, labels, signature, scale, cache)
    if not any(meshes.labels):
        raise ValueError(
            "The meshes have no classes. Put them in subfolders, or give --labels FILE."
        )
    y, paths = np.array(meshes.labels, object), np.array(meshes.paths)
    parts = list(protocol.class_splits(y, train_share, splits, seed))
    vectors = meshes.descriptor.fit_transform(paths)
    scores = protocol.evaluate(
        vectors, y, train_share=train_share, n_splits=splits, random_state=seed
    )
    if baseline:
        dictionary, lines = SupervisedDictionary(meshes.descriptor, random_state=seed), []
        for number, (train, held) in enumerate(parts):
            note(f"Training dictionary {number + 1} of {splits}")
            codes = dictionary.fit(paths[train], y[train]).transform(paths[held])
            lines.append(protocol.ranking_scores(codes, y[held], metric="cityblock"))
        scores.loc["dictionary"] = pd.DataFrame(lines).mean()
    if as_json:
        print_json({"n_meshes": len(y), "skipped": meshes.skipped, **scores.to_dict("index")})
    else:
        emit(scores.round(3).reset_index(names="metric"), None, False)
    if plot:
        from nearwise.report.plots import picture, plot_map

        train, held = parts[0]
        learned = LMNN().fit(vectors[train], y[train]).transform(vectors[held])
        with picture(plot, 9, 4.8) as figure:
            for ax, title, E in zip(
                figure.subplots(1, 2), ("before", "after"), (vectors[held], learned), strict=True
            ):
                plot_map(E, y[held], ax=ax).set_title(f"Held-out meshes, {title} learning")
