"""The combined spectral descriptor (Chiotellis, Triebel, Windheuser and Cremers 2016)."""

import os
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from nearwise.fitting.run import atomic_fit
from nearwise.learners.base import Learner
from nearwise.notices import warn
from nearwise.registry import estimator
from nearwise.shapes.signatures import SIGNATURES, USUAL_AREA
from nearwise.shapes.survey import Survey, each, is_path
from nearwise.validation.parameters import COUNT, FINITE, Rule, check_parameters, one_of

_ANOTHER_UNIT = 30  # in area, so about 5.5 in length


@estimator
class SpectralDescriptor(TransformerMixin, Learner):
    """Describe a mesh by one vector that stays put when the mesh bends, turns or is renumbered.

    A mesh is a ``(vertices, faces)`` pair or a file's path. Its seams are welded, and loose parts
    with up to 2% of its area are dropped. A broken one raises a `ValueError` that names it.

    Parameters
    ----------
    signature : "sihks", "hks", "wks" or "csd"
        What is averaged over the surface: 50, 16, 100 or 150 values. "csd" joins "wks" and
        "sihks", and ranks best. It is not the default because WKS is said to be patented.
    scale : "collection", "each" or float
        The signatures need an area near 5,000. "collection" learns one factor that brings the
        median there, so the unit does not matter and relative size does. "each" scales every
        mesh by itself. A number is the factor for all coordinates.
    n_eigenvalues : int
    max_faces : int or None
        Larger meshes are decimated to this.
    cache_dir : path, optional
        Keep each spectrum here, under the mesh's content: 400 bytes for each vertex.
    n_jobs, verbose
        Processes, by default one for each core; a progress bar.

    Attributes
    ----------
    area_ : float
        The median area of the fitted meshes.
    """

    _own_rules: ClassVar = {
        "signature": one_of(*SIGNATURES),
        "scale": FINITE.or_("collection", "each"),
        "n_eigenvalues": Rule(lambda v: COUNT.allows(v) and 5 <= v <= 1000, "from 5 to 1000"),
        "max_faces": Rule(lambda v: COUNT.allows(v) and v >= 500, "at least 500").or_(None),
    }

    signature: str = "sihks"
    scale: float | str = "collection"
    n_eigenvalues: int = 100
    max_faces: int | None = 20_000
    cache_dir: str | os.PathLike[str] | None = None
    n_jobs: int | None = None
    verbose: bool = False

    def fit(self, X: Iterable[Any], y: Any = None) -> Self:
        """Measure the median area of the meshes `X`."""
        with atomic_fit(self):
            self.area_ = float(np.median(self._over(X, self._survey.area, "Reading meshes")))
        return self

    def transform(self, X: Iterable[Any]) -> np.ndarray:
        """Return one vector of length 1 for each mesh."""
        return np.array(self._described(X, _pooled))

    def vertex_signatures(self, X: Iterable[Any]) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each mesh, every vertex's signature and its share of the area."""
        return self._described(X, _by_vertex)

    def eigenvalues(self, mesh: Any) -> np.ndarray:
        """The lowest eigenvalues of one mesh, in its own unit. This needs no fit."""
        spectrum = self._over([mesh], self._survey.spectrum, "Reading the mesh")[0]
        return spectrum.eigenvalues / spectrum.area

    def find_broken(self, X: Iterable[Any]) -> dict[int, str]:
        """Map the number of each mesh that cannot be described to the reason. This needs no fit."""
        results = each(
            partial(_area_if_sound, self._survey),
            list(X),
            self.n_jobs,
            self._title("Computing spectra"),
        )
        return {number: str(r) for number, r in enumerate(results) if isinstance(r, ValueError)}

    def _described(self, X: Any, finish: Callable[..., Any]) -> list[Any]:
        check_is_fitted(self)
        job = partial(_describe, self._survey, self.signature, self._factor, finish)
        areas, results = zip(*self._over(X, job, "Describing meshes"), strict=True)
        ratios = np.array(areas) / self.area_
        odd = np.flatnonzero(np.abs(np.log(ratios)) > np.log(_ANOTHER_UNIT))
        if len(odd) and self.scale != "each":
            warn(
                f"{len(odd)} mesh(es) may be in another unit: number {odd[0]} has "
                f"{ratios[odd[0]]:.3g} times the collection's median area. Convert them, or set "
                "scale to 'each'."
            )
        return list(results)

    @property
    def _factor(self) -> float | None:
        """For areas, or None if each mesh gets its own."""
        if isinstance(self.scale, str):
            return None if self.scale == "each" else USUAL_AREA / self.area_
        return self.scale**2

    @property
    def _survey(self) -> Survey:
        check_parameters(self)
        return Survey(self.n_eigenvalues, self.max_faces, self.cache_dir)

    def _title(self, title: str) -> str | None:
        return title if self.verbose else None

    def _over(self, X: Any, job: Callable[[Any], Any], title: str) -> list[Any]:
        if (
            is_path(X)
            or not len(X := list(X))
            or getattr(X[0], "dtype", object) != np.dtype(object)
        ):
            raise ValueError("X must list meshes, each a (vertices, faces) pair or a path.")
        results = list(each(job, X, self.n_jobs, self._title(title)))
        for error in (result for result in results if isinstance(result, ValueError)):
            raise error
        return results

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = tags.input_tags.sparse = tags.target_tags.required = False
        return tags


def _area_if_sound(survey: Survey, mesh: Any) -> float:
    return survey.spectrum(mesh).area


def _describe(
    survey: Survey, signature: str, factor: float | None, finish: Callable[..., Any], mesh: Any
) -> tuple[float, Any]:
    values, squares, shares, area = survey.spectrum(mesh)
    values = values / (USUAL_AREA if factor is None else factor * area)
    with np.errstate(all="ignore"):
        parts = [part(values, squares) for part in SIGNATURES[signature]]
    if not all(np.isfinite(part).all() and part.max() > 1e-100 for part in parts):
        raise ValueError("at this scale it has no signature; set scale to 'each'")
    return area, finish(parts, shares)


def _pooled(parts: list[np.ndarray], shares: np.ndarray) -> np.ndarray:
    means = [shares @ part for part in parts]
    return np.concatenate([mean / np.linalg.norm(mean) for mean in means]) / np.sqrt(len(means))


def _by_vertex(parts: list[np.ndarray], shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return np.hstack(parts).astype(np.float32), shares
