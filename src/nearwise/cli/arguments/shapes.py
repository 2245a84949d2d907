"""The commands under `nearwise shapes`."""

from pathlib import Path
from typing import Annotated, Literal

from nearwise.cli.arguments import flags
from nearwise.cli.arguments.flags import argument, command, option, switch
from nearwise.cli.arguments.reading import Encoding

_Folder = Annotated[Path, argument("FOLDER", "The folder of OBJ, OFF, PLY or STL files.")]
_Labels = Annotated[
    Path | None,
    option(
        "FILE",
        "Read each mesh's class from this table of file names and classes, or from this .cla file. "
        "By default, each subfolder is a class.",
    ),
]
_Signature = Annotated[
    Literal["decay", "sihks", "hks", "wks", "csd"],
    option(
        None,
        "Describe the meshes by the decay rates of heat, the scale-invariant heat kernel "
        "signature, the heat kernel signature, the wave kernel signature, or csd, which joins "
        "sihks and wks. wks is said to be patented.",
        case_sensitive=False,
    ),
]
_Scale = Annotated[
    Literal["collection", "each"],
    option(
        None,
        "Scale the whole collection by one factor, so that size counts, or each mesh by its own. "
        "Use each if the meshes are in different units.",
    ),
]
_Cache = Annotated[
    Path | None,
    option(
        "FOLDER",
        "Keep what is computed for each mesh in this folder, for later runs. The default is "
        "~/.cache/nearwise/shapes.",
    ),
]
_Plot = Annotated[
    Path | None, option("PICTURE", "Also draw the result in this .png, .svg or .pdf file.")
]


@command
class Index:
    """Prepare a folder of meshes for searching.

    If the meshes have classes, a distance is learned from them.
    """

    folder: _Folder
    output: Annotated[Path, flags.output("INDEX", "Save the index to this file.")]
    labels: _Labels = None
    encoding: Encoding = None
    signature: _Signature = "decay"
    scale: _Scale = "collection"
    cache: _Cache = None
    as_json: flags.AsJson = False


@command
class Query:
    """List the meshes that are most like a given one."""

    saved: Annotated[Path, argument("INDEX", "The file that 'nearwise shapes index' saved.")]
    mesh: Annotated[Path, argument("MESH", "The mesh to look up, which may be in the index.")]
    k: Annotated[int, option("N", "List this many matches.", "-k", min=1)] = 5
    label: Annotated[
        str | None,
        option("CLASS", "Give a new mesh's class, so that the right matches can be marked."),
    ] = None
    folder: Annotated[
        Path | None,
        option("FOLDER", "Look for the indexed meshes here, if they have moved.", "--folder"),
    ] = None
    plot: _Plot = None
    as_json: flags.AsJson = False


@command
class Evaluate:
    """Measure how well meshes of the same class find each other.

    A distance is learned from part of each class, and scored on the other meshes.
    """

    folder: _Folder
    labels: _Labels = None
    encoding: Encoding = None
    signature: _Signature = "decay"
    scale: _Scale = "collection"
    train_share: Annotated[
        float, option("SHARE", "Learn from this share of each class.", min=0, max=1)
    ] = 0.4
    splits: Annotated[int, option("N", "Average over this many random splits.", min=1)] = 5
    baseline: Annotated[
        bool,
        switch("--baseline", "Also score supervised dictionary learning, a slower rival method."),
    ] = False
    cache: _Cache = None
    seed: flags.Seed = 0
    plot: _Plot = None
    as_json: flags.AsJson = False
