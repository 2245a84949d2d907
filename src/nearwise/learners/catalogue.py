"""Every learner by name, for the command line and the model file."""

from __future__ import annotations

from typing import Any

from nearwise.learners.closed_form.covariance import Covariance
from nearwise.learners.closed_form.gmml import GMML
from nearwise.learners.closed_form.lda import LDA
from nearwise.learners.closed_form.lfda import LFDA
from nearwise.learners.closed_form.pca import PCA
from nearwise.learners.closed_form.rca import RCA
from nearwise.learners.constraints.boostmetric import BoostMetric
from nearwise.learners.constraints.itml import ITML
from nearwise.learners.constraints.lsml import LSML
from nearwise.learners.constraints.mmc import MMC
from nearwise.learners.constraints.scml import SCML
from nearwise.learners.constraints.sdml import SDML
from nearwise.learners.neighbours.cosine_nca import CosineNCA
from nearwise.learners.neighbours.lmnn import LMNN
from nearwise.learners.neighbours.mcml import MCML
from nearwise.learners.neighbours.mlkr import MLKR
from nearwise.learners.neighbours.nca import NCA
from nearwise.learners.nonlinear.gblmnn import GBLMNN
from nearwise.learners.nonlinear.kernelized import Kernelized
from nearwise.learners.online.lego import LEGO
from nearwise.learners.online.oasis import OASIS
from nearwise.learners.online.pola import POLA

_ALL = (
    BoostMetric,
    CosineNCA,
    Covariance,
    GBLMNN,
    GMML,
    ITML,
    Kernelized,
    LDA,
    LEGO,
    LFDA,
    LMNN,
    LSML,
    MCML,
    MLKR,
    MMC,
    NCA,
    OASIS,
    PCA,
    POLA,
    RCA,
    SCML,
    SDML,
)
LEARNERS: dict[str, Any] = {learner.__name__: learner for learner in _ALL}
