"""The module that defines each name, so that it is imported only when the name is used."""

PUBLIC = {
    "GBLMNN": "learners.nonlinear.gblmnn",
    "GMML": "learners.closed_form.gmml",
    "ITML": "learners.constraints.itml",
    "LDA": "learners.closed_form.lda",
    "LEGO": "learners.online.lego",
    "LFDA": "learners.closed_form.lfda",
    "LMNN": "learners.neighbours.lmnn",
    "LSML": "learners.constraints.lsml",
    "MCML": "learners.neighbours.mcml",
    "MDS": "embeddings.mds",
    "MLKR": "learners.neighbours.mlkr",
    "MMC": "learners.constraints.mmc",
    "MVU": "embeddings.mvu",
    "NCA": "learners.neighbours.nca",
    "OASIS": "learners.online.oasis",
    "PCA": "learners.closed_form.pca",
    "POLA": "learners.online.pola",
    "RCA": "learners.closed_form.rca",
    "RFM": "learners.neighbours.rfm",
    "SCML": "learners.constraints.scml",
    "SDML": "learners.constraints.sdml",
    "AutoClassifier": "prediction.classifier",
    "AutoMetric": "auto.auto_metric",
    "AutoRegressor": "prediction.regressor",
    "BoostMetric": "learners.constraints.boostmetric",
    "Chunks": "supervision.tuples",
    "ClassicalMDS": "embeddings.classical_mds",
    "ConstrainedKMeans": "tasks.clustering",
    "CosineNCA": "learners.neighbours.cosine_nca",
    "Covariance": "learners.closed_form.covariance",
    "ImageEncoder": "tasks.images.encoder",
    "Index": "tasks.index",
    "Isomap": "embeddings.isomap",
    "Kernelized": "learners.nonlinear.kernelized",
    "LaplacianEigenmaps": "embeddings.eigenmaps",
    "Links": "supervision.links",
    "Matcher": "matching.matcher",
    "MetricClassifier": "tasks.classifier",
    "MultiMetricLMNN": "tasks.multi_metric",
    "PairVerifier": "tasks.verifier",
    "Pairs": "supervision.tuples",
    "Quadruplets": "supervision.tuples",
    "Questions": "tasks.questions",
    "SearchAdapter": "search.adapter",
    "Siamese": "learners.siamese.estimator",
    "TableEncoder": "tasks.tables.encoder",
    "TextEncoder": "tasks.text.encoder",
    "Triplets": "supervision.tuples",
    "column_importance": "auto.importance",
    "column_weights": "auto.explanation",
    "compare": "auto.auto_metric",
    "estimate_dimension": "embeddings.dimension",
    "evaluate": "auto.evaluation",
    "explain": "auto.explanation",
    "export": "io.exports",
    "load": "io.model_file",
    "read_table": "io.read_table",
    "retrieval_scores": "tasks.retrieval",
    "save": "io.model_file",
}
"""The names that `nearwise` offers."""

SAVED = {
    "Affine": "tasks.affine",
    "BellmanBasis": "rl.basis",
    "BentRFM": "auto.bent_learner",
    "ColumnWeights": "auto.column_learner",
    "MatchVerdict": "matching.verdict",
    "ShapeIndex": "shapes.gallery",
    "SpectralDescriptor": "shapes.descriptor",
    "SupervisedDictionary": "shapes.dictionary",
    "Verdict": "auto.verdict",
}
"""The other classes that a model file may name."""

MODULES = {name: f"nearwise.{module}" for name, module in (PUBLIC | SAVED).items()}


def classes_in(package: str) -> list[str]:
    return sorted(
        n for n, module in MODULES.items() if module.startswith(package) and n[0].isupper()
    )
