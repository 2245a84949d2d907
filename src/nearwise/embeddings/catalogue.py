"""Every embedding by name, for the command line and the model file."""

from __future__ import annotations

from typing import Any

from nearwise.embeddings.classical_mds import ClassicalMDS
from nearwise.embeddings.eigenmaps import LaplacianEigenmaps
from nearwise.embeddings.isomap import Isomap
from nearwise.embeddings.mds import MDS
from nearwise.embeddings.mvu import MVU

EMBEDDINGS: dict[str, Any] = {
    kind.__name__: kind for kind in (ClassicalMDS, Isomap, LaplacianEigenmaps, MDS, MVU)
}
