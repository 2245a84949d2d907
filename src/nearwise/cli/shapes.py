"""Index, search and score a folder of meshes."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import nearwise as nw
from nearwise.cli.arguments.shapes import Evaluate, Index, Query
from nearwise.cli.output import check_output, check_outputs, emit, print_json
from nearwise.cli.wording import note, printable
from nearwise.core.folders import cache_folder
from nearwise.io.read.folders import list_files
from nearwise.io.read.shape_labels import read_labels
from nearwise.io.source import ShapeSource
from nearwise.shapes import ShapeIndex, SpectralDescriptor, evaluate_dictionary, protocol
from nearwise.shapes.meshes import SUFFIXES, read_mesh


class Collection(NamedTuple):
    descriptor: SpectralDescriptor
    names: list[str]
    paths: list[Path]
    labels: list[str | None]
    skipped: dict[str, str]


def _read(args: Index | Evaluate) -> Collection:
    folder, cache = args.folder, args.cache or cache_folder("shapes")
    names = list_files(folder, SUFFIXES)
    classes = read_labels(names, args.labels, args.encoding)
    paths = [folder / name for name in names]
    descriptor = SpectralDescriptor(
        signature=args.signature, scale=args.scale, cache_dir=cache, verbose=True
    )
    broken = descriptor.find_broken(paths)
    for reason in broken.values():
        note(f"Skipped. {reason}")
    if len(broken) == len(names):
        raise ValueError(f"No mesh in {folder} can be used.")
    sound = [number for number in range(len(names)) if number not in broken]
    skipped = {names[number]: reason for number, reason in broken.items()}
    names, classes = [names[n] for n in sound], [classes[n] for n in sound]
    paths = [folder / name for name in names]
    return Collection(descriptor.set_params(verbose=False), names, paths, classes, skipped)


def index(args: Index) -> None:
    check_output(args.output, args.labels, args.folder)
    meshes = _read(args)
    sizes = pd.Series(meshes.labels, dtype=object).value_counts()
    learns = bool(len(sizes) > 1 and sizes.max() > 1)
    if not learns:
        note(
            "Kept the plain distance, because learning needs 2 classes, and 2 meshes in one of "
            "them."
        )
    model = ShapeIndex(meshes.descriptor).fit(meshes.paths, meshes.labels if learns else None)
    ShapeSource(str(args.folder.resolve()), meshes.names, meshes.labels).attach(model)
    nw.save(model, args.output)
    if args.as_json:
        counts = {"n_meshes": len(meshes.names), "n_classes": len(sizes)}
        print_json(counts | {"learned": learns, "skipped": meshes.skipped})
    else:
        contents = f"{len(meshes.names)} meshes in {len(sizes)} classes"
        print(printable(f"Saved {args.output}, with {contents}"))


def query(args: Query) -> None:
    check_outputs(args.saved, args.mesh, picture=args.plot)
    source = ShapeSource.of(model := nw.load(args.saved))
    if not isinstance(model, ShapeIndex) or source == ShapeSource():
        raise ValueError(f"{args.saved} was not written by 'nearwise shapes index'.")
    if missing := sorted(name for name, part in vars(source).items() if not part):
        raise ValueError(
            f"{args.saved} is damaged: it lacks {', '.join(missing)}. Index the meshes again."
        )
    names, classes, label = source.names, source.labels, args.label
    folder = (args.folder or Path(source.folder)).resolve()
    if label is not None and label not in classes:
        raise ValueError(f"No mesh of {args.saved} has the class {label!r}.")
    (distances,), (rows,) = model.search([args.mesh], min(args.k + 1, len(names)))
    is_itself = np.array([(folder / names[row]).resolve() == args.mesh.resolve() for row in rows])
    label = label or next((classes[row] for row in rows[is_itself]), None)
    others = zip(rows[~is_itself][: args.k], distances[~is_itself], strict=False)
    matches: list[dict[str, Any]] = [
        {"rank": rank, "mesh": names[row], "distance": distance, "label": classes[row]}
        | ({"right": classes[row] == label} if label else {})
        for rank, (row, distance) in enumerate(others, 1)
    ]
    if not matches:
        raise ValueError(f"{args.saved} holds no other mesh.")
    emit(pd.DataFrame(matches, dtype=object), None, args.as_json)
    if args.plot:
        from nearwise.report.meshes import Shown, draw_meshes
        from nearwise.report.rendering import picture

        shown = [Shown(read_mesh(args.mesh), ["query", args.mesh.name, label or ""])]
        for match in matches[:10]:
            caption = [f"match {match['rank']}", Path(match["mesh"]).name, match["label"] or ""]
            shown.append(Shown(read_mesh(folder / match["mesh"]), caption, match.get("right")))
        with picture(args.plot, 1.7 * len(shown), 3.2) as figure:
            draw_meshes(figure, shown)


def evaluate(args: Evaluate) -> None:
    check_outputs(args.labels, picture=args.plot)
    meshes = _read(args)
    if not any(meshes.labels):
        raise ValueError(
            "The meshes have no classes. Put them in subfolders, or give --labels FILE."
        )
    y = np.array(meshes.labels, object)
    # Before the long work, since it also checks that the classes are large enough.
    train, held = next(protocol.class_splits(y, args.train_share, args.splits, args.seed))
    splits: dict[str, Any] = {"train_share": args.train_share, "n_splits": args.splits}
    splits["random_state"] = args.seed
    vectors = meshes.descriptor.fit_transform(meshes.paths)
    scores = protocol.evaluate(vectors, y, **splits)
    if args.baseline:
        scores.loc["dictionary"] = evaluate_dictionary(
            meshes.paths, y, descriptor=meshes.descriptor, verbose=True, **splits
        )
    if args.as_json:
        print_json({"n_meshes": len(y), "skipped": meshes.skipped, **scores.to_dict("index")})
    else:
        emit(scores.round(3).reset_index(names="metric"), None, False)
    if args.plot:
        from nearwise.report.plots import plot_map
        from nearwise.report.rendering import picture

        learned = protocol.new_learner(None).fit(vectors[train], y[train]).transform(vectors[held])
        with picture(args.plot, 9, 4.8) as figure:
            stages = {"before": vectors[held], "after": learned}
            for ax, (title, E) in zip(figure.subplots(1, 2), stages.items(), strict=True):
                plot_map(E, y[held], ax=ax).set_title(f"Held-out meshes, {title} learning")
