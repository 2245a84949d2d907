"""Shape retrieval on generated bodies: train on 40% of each person, and rank the rest."""

import tempfile

import numpy as np

from measures import timed
from nearwise.shapes import SpectralDescriptor, SupervisedDictionary, evaluate, ranking_scores
from nearwise.shapes.protocol import class_splits
from tables import header, line


def humans(folder):
    data = dict(np.load(folder / "shapes" / "humans.npz"))
    vertices = np.split(data["vertices"] * data["unit"], data["vertex_offsets"][1:-1])
    faces = np.split(data["faces"], data["face_offsets"][1:-1])
    return list(zip(vertices, faces, strict=True)), data["person"]


def show(name, scores):
    line(name, *(f"{score:.3f}" for score in scores))


def run(options):
    if not options.data:
        return
    meshes, y = humans(options.data)
    header("Generated bodies", "metric", "NN", "first tier", "second tier", "E", "DCG", "mAP")
    with tempfile.TemporaryDirectory() as cache:
        descriptor = SpectralDescriptor(cache_dir=cache)
        seconds = timed(descriptor.find_broken, meshes)[1]
        for signature in "csd", "sihks":
            vectors = descriptor.set_params(signature=signature).fit_transform(meshes)
            for metric, scores in evaluate(vectors, y).iterrows():
                show(f"{signature}, {metric}", scores)
        train, held = next(class_splits(y, 0.4, 1, 0))
        for name, steps in ("unsupervised start", {"n_steps": 0}), ("trained", {}):
            model = SupervisedDictionary(descriptor, **steps).fit(
                [meshes[i] for i in train], y[train]
            )
            codes = model.transform([meshes[i] for i in held])
            show(
                f"dictionary, {name}; one split",
                ranking_scores(codes, y[held], metric="cityblock").values(),
            )
        ours = np.array([descriptor.eigenvalues(mesh) for mesh in meshes])
    reference = np.load(options.data / "shapes" / "humans_reference.npz")["eigenvalues"]
    error = np.abs(ours[:, 1:] / reference[:, 1:] - 1).max()
    print(f"\n{len(meshes)} spectra in {seconds:.0f} s, within {error:.0e} of the reference.")
