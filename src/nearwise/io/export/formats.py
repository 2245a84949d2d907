"""What the exports of metrics and of adapters share: the choice of a format, and ONNX graphs."""

import json
from pathlib import Path
from typing import Any

from nearwise.core import extras
from nearwise.core.atomic import check_parent, check_writable

LIST_OF_FILES = "nearwise_files.json"  # It tells an earlier export from a folder of other things.


def export_format(path: Path, *, may_be_folder: bool = False) -> str:
    """The suffix, or "" for a folder, once it is clear that an export can be written there."""
    if not (suffix := path.suffix.lower()) and may_be_folder:
        check_replaceable(path)
        return suffix
    if suffix not in (".npz", ".onnx", ".faiss"):
        other = ", or one with no dot for a sentence-transformers folder" if may_be_folder else ""
        raise ValueError(
            f"Cannot export to {path}: choose a name that ends in .npz, .onnx or .faiss{other}."
        )
    check_writable(path)
    if suffix != ".npz":
        extras.require(suffix[1:], "export")
    return suffix


def check_replaceable(folder: Path) -> None:
    """Refuse a folder that holds anything but an earlier export."""
    check_parent(folder)
    if folder.exists() and not folder.is_dir():
        raise OSError(f"Cannot write the folder {folder}: a file has that name. Choose another.")
    listing = folder / LIST_OF_FILES
    listed = json.loads(listing.read_bytes()) if listing.is_file() else []
    if others := [name for name in contents(folder) if name not in (*listed, LIST_OF_FILES)]:
        raise OSError(
            f"Cannot write {folder}: it holds {others[0]}, which is not part of an earlier export. "
            "Choose a new name."
        )


def contents(folder: Path) -> list[str]:
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*"))


class OnnxGraph:
    """A graph from the rows of floats "X" to some outputs, built a step at a time."""

    def __init__(self, n_inputs: int) -> None:
        self._onnx = extras.require("onnx", "export")
        self._nodes, self._constants, self._widths = list[Any](), list[Any](), {"X": n_inputs}

    def then(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        """An input is the name of an earlier result, or an array. Return the result's name."""
        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        result = f"step{len(self._nodes)}"
        self._nodes.append(self._onnx.helper.make_node(operator, names, [result], **attributes))
        return result

    def _constant(self, array: Any) -> str:
        name = f"constant{len(self._constants)}"
        self._constants.append(self._onnx.numpy_helper.from_array(array, name))
        return name

    def output(self, name: str, width: int) -> None:
        """Make the last result an output. No later step may use it."""
        self._nodes[-1].output[0], self._widths[name] = name, width

    def serialized(self, name: str, **properties: str) -> bytes:
        helper, floats = self._onnx.helper, self._onnx.TensorProto.FLOAT
        X, *outputs = (
            helper.make_tensor_value_info(end, floats, ["n_rows", width])
            for end, width in self._widths.items()
        )
        graph = helper.make_graph(self._nodes, name, [X], outputs, self._constants)
        # Old versions, so that old runtimes read it.
        versions = {"ir_version": 7, "opset_imports": [helper.make_opsetid("", 13)]}
        model = helper.make_model(graph, producer_name="nearwise", **versions)
        helper.set_model_props(model, properties)
        return model.SerializeToString()
