"""Every learner by name, for the command line and the model file."""

from __future__ import annotations

from typing import Any

from nearwise.learners.closed_form.lda import LDA
from nearwise.learners.closed_form.pca import PCA
from nearwise.learners.neighbours.lmnn import LMNN
from nearwise.learners.neighbours.nca import NCA

LEARNERS: dict[str, Any] = {learner.__name__: learner for learner in (LDA, LMNN, NCA, PCA)}
