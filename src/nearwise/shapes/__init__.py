"""Find the same 3D shape in another pose. The names in `__all__` are public."""

from nearwise.shapes.descriptor import SpectralDescriptor
from nearwise.shapes.dictionary import SupervisedDictionary, evaluate_dictionary
from nearwise.shapes.gallery import ShapeIndex
from nearwise.shapes.meshes import read_mesh
from nearwise.shapes.protocol import evaluate, ranking_scores

__all__ = [
    "ShapeIndex",
    "SpectralDescriptor",
    "SupervisedDictionary",
    "evaluate",
    "evaluate_dictionary",
    "ranking_scores",
    "read_mesh",
]
