"""Shape retrieval on generated bodies: train on 40% of each person, and rank the rest."""

import tempfile

import numpy as np
import trimesh
from scipy.spatial.distance import cdist

from measures import timed
from nearwise.shapes import SpectralDescriptor, SupervisedDictionary, evaluate, ranking_scores
from nearwise.shapes.meshes import decimated, welded
from nearwise.shapes.protocol import class_splits
from tables import header, line

SIGNATURES = "decay", "csd", "sihks"  # The dictionary takes the last.


def humans(folder):
    data = dict(np.load(folder / "shapes" / "humans.npz"))
    vertices = np.split(data["vertices"] * data["unit"], data["vertex_offsets"][1:-1])
    faces = np.split(data["faces"], data["face_offsets"][1:-1])
    return list(zip(vertices, faces, strict=True)), data["person"]


def scanned(mesh, rng):
    """Imitate a scan: swellings of 2 mm, noise of 0.7 mm, another triangulation and small holes."""
    V, F = welded(mesh)
    waves = np.cos(V @ rng.normal(0, 1 / 0.15, (3, 30)) + rng.uniform(0, 2 * np.pi, 30))
    heights = 0.002 * waves.sum(axis=1) / np.sqrt(15) + rng.normal(0, 0.0007, len(V))
    V = V + heights[:, None] * trimesh.Trimesh(V, F, process=False).vertex_normals
    V, F = decimated((V, F), int(rng.uniform(3200, 4400)))
    centres = V[F].mean(axis=1)
    return V, F[cdist(centres, rng.choice(centres, 3)).min(axis=1) > 0.012]


def rough_copies(meshes, y):
    """These ten people played no part in choosing the signature "decay"."""
    rng, rows = np.random.default_rng(0), np.flatnonzero(y >= 30)
    rough = [scanned(meshes[row], rng) for row in rows]
    title = "100 of them, roughened like scans: mAP"
    header(title, "signature", "plain", "learned", "plain, one size", "learned, one size")
    with tempfile.TemporaryDirectory() as cache:
        for signature in SIGNATURES:
            vectors = (
                SpectralDescriptor(signature=signature, scale=scale, cache_dir=cache).fit_transform(
                    rough
                )
                for scale in ("collection", "each")
            )
            show(signature, np.ravel([evaluate(each, y[rows])["mAP"] for each in vectors]))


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
        for signature in SIGNATURES:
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
    rough_copies(meshes, y)
