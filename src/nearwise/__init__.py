"""Learn what "near" means for your data. The names in `__all__` are the public interface."""

from importlib.metadata import version

from nearwise.auto.auto_metric import AutoMetric, compare
from nearwise.auto.evaluation import evaluate
from nearwise.auto.explanation import column_weights, explain
from nearwise.auto.importance import column_importance
from nearwise.embeddings.classical_mds import ClassicalMDS
from nearwise.embeddings.dimension import estimate_dimension
from nearwise.embeddings.eigenmaps import LaplacianEigenmaps
from nearwise.embeddings.isomap import Isomap
from nearwise.embeddings.mds import MDS
from nearwise.embeddings.mvu import MVU
from nearwise.io.exports import export
from nearwise.io.model_file import load, save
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
from nearwise.learners.neighbours.rfm import RFM
from nearwise.learners.nonlinear.gblmnn import GBLMNN
from nearwise.learners.nonlinear.kernelized import Kernelized
from nearwise.learners.online.lego import LEGO
from nearwise.learners.online.oasis import OASIS
from nearwise.learners.online.pola import POLA
from nearwise.learners.siamese.estimator import Siamese
from nearwise.matching.matcher import Matcher
from nearwise.prediction.classifier import AutoClassifier
from nearwise.prediction.regressor import AutoRegressor
from nearwise.search.adapter import SearchAdapter
from nearwise.supervision.links import Links
from nearwise.supervision.tuples import Chunks, Pairs, Quadruplets, Triplets
from nearwise.tasks.classifier import MetricClassifier
from nearwise.tasks.clustering import ConstrainedKMeans
from nearwise.tasks.index import Index
from nearwise.tasks.multi_metric import MultiMetricLMNN
from nearwise.tasks.questions import Questions
from nearwise.tasks.retrieval import retrieval_scores
from nearwise.tasks.tables.encoder import TableEncoder
from nearwise.tasks.text.encoder import TextEncoder
from nearwise.tasks.verifier import PairVerifier

__version__ = version("nearwise")

__all__ = [
    "GBLMNN",
    "GMML",
    "ITML",
    "LDA",
    "LEGO",
    "LFDA",
    "LMNN",
    "LSML",
    "MCML",
    "MDS",
    "MLKR",
    "MMC",
    "MVU",
    "NCA",
    "OASIS",
    "PCA",
    "POLA",
    "RCA",
    "RFM",
    "SCML",
    "SDML",
    "AutoClassifier",
    "AutoMetric",
    "AutoRegressor",
    "BoostMetric",
    "Chunks",
    "ClassicalMDS",
    "ConstrainedKMeans",
    "CosineNCA",
    "Covariance",
    "Index",
    "Isomap",
    "Kernelized",
    "LaplacianEigenmaps",
    "Links",
    "Matcher",
    "MetricClassifier",
    "MultiMetricLMNN",
    "PairVerifier",
    "Pairs",
    "Quadruplets",
    "Questions",
    "SearchAdapter",
    "Siamese",
    "TableEncoder",
    "TextEncoder",
    "Triplets",
    "column_importance",
    "column_weights",
    "compare",
    "estimate_dimension",
    "evaluate",
    "explain",
    "export",
    "load",
    "retrieval_scores",
    "save",
]
