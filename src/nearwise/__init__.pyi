# Type checkers and editors read this file, since they cannot follow the imports on first use.

from nearwise import base as base
from nearwise import rl as rl
from nearwise import shapes as shapes
from nearwise.encode.images.encoder import ImageEncoder as ImageEncoder
from nearwise.encode.tables.encoder import TableEncoder as TableEncoder
from nearwise.encode.text.encoder import TextEncoder as TextEncoder
from nearwise.io.export.metrics import export as export
from nearwise.io.fit_file import fit_file as fit_file
from nearwise.io.model.file import load as load
from nearwise.io.model.file import save as save
from nearwise.io.parquet_parts import open_parquet as open_parquet
from nearwise.io.parquet_parts import write_parquet as write_parquet
from nearwise.io.read.documents import read_documents as read_documents
from nearwise.io.read.read_table import read_table as read_table
from nearwise.jobs.evaluation import evaluate as evaluate
from nearwise.jobs.importance import column_importance as column_importance
from nearwise.jobs.match.matcher import Matcher as Matcher
from nearwise.jobs.match.review import Review as Review
from nearwise.jobs.metric.auto_metric import AutoMetric as AutoMetric
from nearwise.jobs.metric.auto_metric import compare as compare
from nearwise.jobs.metric.prediction import predict_by_neighbors as predict_by_neighbors
from nearwise.jobs.predict.classifier import AutoClassifier as AutoClassifier
from nearwise.jobs.predict.regressor import AutoRegressor as AutoRegressor
from nearwise.jobs.search.adapter import SearchAdapter as SearchAdapter
from nearwise.learn.maps.classical_mds import ClassicalMDS as ClassicalMDS
from nearwise.learn.maps.dimension import estimate_dimension as estimate_dimension
from nearwise.learn.maps.eigenmaps import LaplacianEigenmaps as LaplacianEigenmaps
from nearwise.learn.maps.isomap import Isomap as Isomap
from nearwise.learn.maps.mds import MDS as MDS
from nearwise.learn.maps.mvu import MVU as MVU
from nearwise.learn.metrics.closed_form.gmml import GMML as GMML
from nearwise.learn.metrics.closed_form.lda import LDA as LDA
from nearwise.learn.metrics.closed_form.lfda import LFDA as LFDA
from nearwise.learn.metrics.closed_form.pca import PCA as PCA
from nearwise.learn.metrics.closed_form.pca import Covariance as Covariance
from nearwise.learn.metrics.closed_form.rca import RCA as RCA
from nearwise.learn.metrics.constraints.boostmetric import BoostMetric as BoostMetric
from nearwise.learn.metrics.constraints.itml import ITML as ITML
from nearwise.learn.metrics.constraints.lsml import LSML as LSML
from nearwise.learn.metrics.constraints.mmc import MMC as MMC
from nearwise.learn.metrics.constraints.scml import SCML as SCML
from nearwise.learn.metrics.constraints.sdml import SDML as SDML
from nearwise.learn.metrics.neighbours.cosine_nca import CosineNCA as CosineNCA
from nearwise.learn.metrics.neighbours.lmnn import LMNN as LMNN
from nearwise.learn.metrics.neighbours.mcml import MCML as MCML
from nearwise.learn.metrics.neighbours.mlkr import MLKR as MLKR
from nearwise.learn.metrics.neighbours.nca import NCA as NCA
from nearwise.learn.metrics.neighbours.rfm import RFM as RFM
from nearwise.learn.metrics.nonlinear.gblmnn import GBLMNN as GBLMNN
from nearwise.learn.metrics.nonlinear.kernelized import Kernelized as Kernelized
from nearwise.learn.metrics.online.oasis import OASIS as OASIS
from nearwise.learn.metrics.online.pairs import LEGO as LEGO
from nearwise.learn.metrics.online.pairs import POLA as POLA
from nearwise.learn.metrics.siamese.estimator import Siamese as Siamese
from nearwise.supervise.links import Links as Links
from nearwise.supervise.tuples import Chunks as Chunks
from nearwise.supervise.tuples import Pairs as Pairs
from nearwise.supervise.tuples import Quadruplets as Quadruplets
from nearwise.supervise.tuples import Triplets as Triplets
from nearwise.use.classifier import MetricClassifier as MetricClassifier
from nearwise.use.clustering import ConstrainedKMeans as ConstrainedKMeans
from nearwise.use.explanation import column_weights as column_weights
from nearwise.use.explanation import explain as explain
from nearwise.use.index import Index as Index
from nearwise.use.multi_metric import MultiMetricLMNN as MultiMetricLMNN
from nearwise.use.profiles import cluster_profiles as cluster_profiles
from nearwise.use.questions import Questions as Questions
from nearwise.use.retrieval import retrieval_scores as retrieval_scores
from nearwise.use.verifier import PairVerifier as PairVerifier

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
    "Review",
    "SearchAdapter",
    "Siamese",
    "TableEncoder",
    "TextEncoder",
    "Triplets",
    "cluster_profiles",
    "column_importance",
    "column_weights",
    "compare",
    "estimate_dimension",
    "evaluate",
    "explain",
    "export",
    "fit_file",
    "load",
    "open_parquet",
    "predict_by_neighbors",
    "read_documents",
    "read_table",
    "retrieval_scores",
    "save",
    "write_parquet",
]
