"""The commands under `nearwise shapes`."""

from pathlib import Path
from typing import Literal

from nearwise.cli.arguments import flags
from nearwise.cli.arguments.flags import argument, command, option, switch
from nearwise.cli.arguments.reading import ENCODING

_FOLDER = argument("FOLDER", "The folder of OBJ, OFF, PLY or STL files.")
_LABELS = option(
    "FILE",
    "Read each mesh's class from this table of file names and classes, or from this .cla file. "
    "By default, each subfolder is a class.",
)
_Signature = Literal["decay", "sihks", "hks", "wks", "csd"]
_SIGNATURE = option(
    None,
    "Describe the meshes by the decay rates of heat, the scale-invariant heat kernel "
    "signature, the heat kernel signature, the wave kernel signature, or csd, which joins "
    "sihks and wks. wks is said to be patented.",
    case_sensitive=False,
    default="decay",
)
_Scale = Literal["collection", "each"]
_SCALE = option(
    None,
    "Scale the whole collection by one factor, so that size counts, or each mesh by its own. "
    "Use each if the meshes are in different units.",
    default="collection",
)
_CACHE = option(
    "FOLDER",
    "Keep what is computed for each mesh in this folder, for later runs. The default is "
    "~/.cache/nearwise/shapes.",
)
_PLOT = option("PICTURE", "Also draw the result in this .png, .svg or .pdf file.")


@command
class Index:
    """Prepare a folder of meshes for searching.

    If the meshes have classes, a distance is learned from them.
    """

    folder: Path = _FOLDER
    output: Path = flags.output("INDEX", "Save the index to this file.")
    labels: Path | None = _LABELS
    encoding: str | None = ENCODING
    signature: _Signature = _SIGNATURE
    scale: _Scale = _SCALE
    cache: Path | None = _CACHE
    as_json: bool = flags.AS_JSON


@command
class Query:
    """List the meshes that are most like a given one."""

    saved: Path = argument("INDEX", "The file that 'nearwise shapes index' saved.")
    mesh: Path = argument("MESH", "The mesh to look up, which may be in the index.")
    k: int = option("N", "List this many matches.", "-k", min=1, default=5)
    label: str | None = option(
        "CLASS", "Give a new mesh's class, so that the right matches can be marked."
    )
    folder: Path | None = option(
        "FOLDER", "Look for the indexed meshes here, if they have moved.", "--folder"
    )
    plot: Path | None = _PLOT
    as_json: bool = flags.AS_JSON


@command
class Evaluate:
    """Measure how well meshes of the same class find each other.

    A distance is learned from part of each class, and scored on the other meshes.
    """

    folder: Path = _FOLDER
    labels: Path | None = _LABELS
    encoding: str | None = ENCODING
    signature: _Signature = _SIGNATURE
    scale: _Scale = _SCALE
    train_share: float = option(
        "SHARE", "Learn from this share of each class.", min=0, max=1, default=0.4
    )
    splits: int = option("N", "Average over this many random splits.", min=1, default=5)
    baseline: bool = switch(
        "--baseline", "Also score supervised dictionary learning, a slower rival method."
    )
    cache: Path | None = _CACHE
    seed: int = flags.SEED
    plot: Path | None = _PLOT
    as_json: bool = flags.AS_JSON
