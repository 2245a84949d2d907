"""Learn what "near" means for your data. The names in `__all__` are the public interface."""

from importlib.metadata import version

from nearwise.io.model_file import load, save
from nearwise.learners.closed_form.lda import LDA
from nearwise.learners.closed_form.pca import PCA
from nearwise.learners.neighbours.lmnn import LMNN
from nearwise.learners.neighbours.nca import NCA
from nearwise.supervision.tuples import Chunks, Pairs, Quadruplets, Triplets
from nearwise.tasks.index import Index

__version__ = version("nearwise")

__all__ = [
    "LDA",
    "LMNN",
    "NCA",
    "PCA",
    "Chunks",
    "Index",
    "Pairs",
    "Quadruplets",
    "Triplets",
    "load",
    "save",
]
