"""The module that defines each name, so that it is imported only when the name is used."""

PUBLIC = {
    "GBLMNN": "learn.metrics.nonlinear.gblmnn",
    "GMML": "learn.metrics.closed_form.gmml",
    "ITML": "learn.metrics.constraints.itml",
    "LDA": "learn.metrics.closed_form.lda",
    "LEGO": "learn.metrics.online.pairs",
    "LFDA": "learn.metrics.closed_form.lfda",
    "LMNN": "learn.metrics.neighbours.lmnn",
    "LSML": "learn.metrics.constraints.lsml",
    "MCML": "learn.metrics.neighbours.mcml",
    "MDS": "learn.maps.mds",
    "MLKR": "learn.metrics.neighbours.mlkr",
    "MMC": "learn.metrics.constraints.mmc",
    "MVU": "learn.maps.mvu",
    "NCA": "learn.metrics.neighbours.nca",
    "OASIS": "learn.metrics.online.oasis",
    "PCA": "learn.metrics.closed_form.pca",
    "POLA": "learn.metrics.online.pairs",
    "RCA": "learn.metrics.closed_form.rca",
    "RFM": "learn.metrics.neighbours.rfm",
    "SCML": "learn.metrics.constraints.scml",
    "SDML": "learn.metrics.constraints.sdml",
    "AutoClassifier": "jobs.predict.classifier",
    "AutoMetric": "jobs.metric.auto_metric",
    "AutoRegressor": "jobs.predict.regressor",
    "BoostMetric": "learn.metrics.constraints.boostmetric",
    "Chunks": "supervise.tuples",
    "ClassicalMDS": "learn.maps.classical_mds",
    "ConstrainedKMeans": "use.clustering",
    "CosineNCA": "learn.metrics.neighbours.cosine_nca",
    "Covariance": "learn.metrics.closed_form.pca",
    "ImageEncoder": "encode.images.encoder",
    "Index": "use.index",
    "Isomap": "learn.maps.isomap",
    "Kernelized": "learn.metrics.nonlinear.kernelized",
    "LaplacianEigenmaps": "learn.maps.eigenmaps",
    "Links": "supervise.links",
    "Matcher": "jobs.match.matcher",
    "MetricClassifier": "use.classifier",
    "MultiMetricLMNN": "use.multi_metric",
    "PairVerifier": "use.verifier",
    "Pairs": "supervise.tuples",
    "Quadruplets": "supervise.tuples",
    "Questions": "use.questions",
    "SearchAdapter": "jobs.search.adapter",
    "Siamese": "learn.metrics.siamese.estimator",
    "TableEncoder": "encode.tables.encoder",
    "TextEncoder": "encode.text.encoder",
    "Triplets": "supervise.tuples",
    "cluster_profiles": "use.profiles",
    "column_importance": "jobs.importance",
    "column_weights": "use.explanation",
    "compare": "jobs.metric.auto_metric",
    "estimate_dimension": "learn.maps.dimension",
    "evaluate": "jobs.evaluation",
    "explain": "use.explanation",
    "export": "io.export.metrics",
    "fit_file": "io.fit_file",
    "load": "io.model.file",
    "predict_by_neighbors": "jobs.metric.prediction",
    "read_table": "io.read.read_table",
    "retrieval_scores": "use.retrieval",
    "save": "io.model.file",
}
"""The names that `nearwise` offers."""

SAVED = {
    "Affine": "learn.affine",
    "BellmanBasis": "rl.basis",
    "BentRFM": "judge.bent_learner",
    "ColumnWeights": "judge.column_learner",
    "MatchVerdict": "jobs.match.verdict",
    "ShapeIndex": "shapes.gallery",
    "SpectralDescriptor": "shapes.descriptor",
    "SupervisedDictionary": "shapes.dictionary",
    "Verdict": "judge.verdict",
}
"""The other classes that a model file may name."""

MODULES = {name: f"nearwise.{module}" for name, module in (PUBLIC | SAVED).items()}


def classes_in(package: str) -> list[str]:
    return sorted(
        n for n, module in MODULES.items() if module.startswith(package) and n[0].isupper()
    )
