# Type checkers and editors read this file, since they cannot follow the imports on first use.

from nearwise import base as base
from nearwise import rl as rl
from nearwise import shapes as shapes
from nearwise.auto.auto_metric import AutoMetric as AutoMetric
from nearwise.auto.auto_metric import compare as compare
from nearwise.auto.evaluation import evaluate as evaluate
from nearwise.auto.explanation import column_weights as column_weights
from nearwise.auto.explanation import explain as explain
from nearwise.auto.importance import column_importance as column_importance
from nearwise.embeddings.classical_mds import ClassicalMDS as ClassicalMDS
from nearwise.embeddings.dimension import estimate_dimension as estimate_dimension
from nearwise.embeddings.eigenmaps import LaplacianEigenmaps as LaplacianEigenmaps
from nearwise.embeddings.isomap import Isomap as Isomap
from nearwise.embeddings.mds import MDS as MDS
from nearwise.embeddings.mvu import MVU as MVU
from nearwise.io.exports import export as export
from nearwise.io.model_file import load as load
from nearwise.io.model_file import save as save
from nearwise.io.read_table import read_table as read_table
from nearwise.learners.closed_form.covariance import Covariance as Covariance
from nearwise.learners.closed_form.gmml import GMML as GMML
from nearwise.learners.closed_form.lda import LDA as LDA
from nearwise.learners.closed_form.lfda import LFDA as LFDA
from nearwise.learners.closed_form.pca import PCA as PCA
from nearwise.learners.closed_form.rca import RCA as RCA
from nearwise.learners.constraints.boostmetric import BoostMetric as BoostMetric
from nearwise.learners.constraints.itml import ITML as ITML
from nearwise.learners.constraints.lsml import LSML as LSML
from nearwise.learners.constraints.mmc import MMC as MMC
from nearwise.learners.constraints.scml import SCML as SCML
from nearwise.learners.constraints.sdml import SDML as SDML
from nearwise.learners.neighbours.cosine_nca import CosineNCA as CosineNCA
from nearwise.learners.neighbours.lmnn import LMNN as LMNN
from nearwise.learners.neighbours.mcml import MCML as MCML
from nearwise.learners.neighbours.mlkr import MLKR as MLKR
from nearwise.learners.neighbours.nca import NCA as NCA
from nearwise.learners.neighbours.rfm import RFM as RFM
from nearwise.learners.nonlinear.gblmnn import GBLMNN as GBLMNN
from nearwise.learners.nonlinear.kernelized import Kernelized as Kernelized
from nearwise.learners.online.lego import LEGO as LEGO
from nearwise.learners.online.oasis import OASIS as OASIS
from nearwise.learners.online.pola import POLA as POLA
from nearwise.learners.siamese.estimator import Siamese as Siamese
from nearwise.matching.matcher import Matcher as Matcher
from nearwise.prediction.classifier import AutoClassifier as AutoClassifier
from nearwise.prediction.regressor import AutoRegressor as AutoRegressor
from nearwise.search.adapter import SearchAdapter as SearchAdapter
from nearwise.supervision.links import Links as Links
from nearwise.supervision.tuples import Chunks as Chunks
from nearwise.supervision.tuples import Pairs as Pairs
from nearwise.supervision.tuples import Quadruplets as Quadruplets
from nearwise.supervision.tuples import Triplets as Triplets
from nearwise.tasks.classifier import MetricClassifier as MetricClassifier
from nearwise.tasks.clustering import ConstrainedKMeans as ConstrainedKMeans
from nearwise.tasks.images.encoder import ImageEncoder as ImageEncoder
from nearwise.tasks.index import Index as Index
from nearwise.tasks.multi_metric import MultiMetricLMNN as MultiMetricLMNN
from nearwise.tasks.questions import Questions as Questions
from nearwise.tasks.retrieval import retrieval_scores as retrieval_scores
from nearwise.tasks.tables.encoder import TableEncoder as TableEncoder
from nearwise.tasks.text.encoder import TextEncoder as TextEncoder
from nearwise.tasks.verifier import PairVerifier as PairVerifier

__version__: str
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
    "ImageEncoder",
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
    "read_table",
    "retrieval_scores",
    "save",
]
