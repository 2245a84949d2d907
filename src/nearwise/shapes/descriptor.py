"""The combined spectral descriptor (Chiotellis, Triebel, Windheuser and Cremers 2016)."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from nearwise.core.hints import FilePath
from nearwise.core.notices import warn
from nearwise.core.parameters import COUNT, FINITE, Rule, one_of
from nearwise.core.registry import estimator
from nearwise.learn.base import Learner, check_parameters
from nearwise.learn.fitting.run import atomic_fit
from nearwise.shapes.spectrum import SIGNATURES, USUAL_AREA, band_means
from nearwise.shapes.survey import MeshLike, Survey, each, is_path

_ANOTHER_UNIT = 30  # in area, so about 5.5 in length


@estimator
class SpectralDescriptor(TransformerMixin, Learner):
    """Describe a mesh by one vector that stays the same when it bends, turns or is renumbered.

    Use it to compare shapes in different poses, with any learner after it. It computes a signature
    at each vertex from the Laplace-Beltrami spectrum, and pools the signatures over the surface. A
    mesh's seams are welded, and loose parts with up to 2% of its area are dropped. A broken mesh
    raises a `ValueError` that names it.

    Parameters
    ----------
    signature : {"decay", "sihks", "hks", "wks", "csd"}
        "decay" is the rate at which heat leaves each vertex, and gives 144 values. "sihks" is the
        scale-invariant heat kernel signature (50 values), "hks" the heat kernel signature (16), and
        "wks" the wave kernel signature (100). "csd" joins "wks" and "sihks". The wave kernel
        signature is said to be patented.
    scale : {"collection", "each"} or float
        The signatures need an area near 5,000. "collection" learns one factor that brings the
        median area there, so the unit does not matter and relative size does. "each" scales every
        mesh by itself. A number is the factor for all coordinates.
    n_eigenvalues : int
        The number of eigenvalues to use, from 5 to 1,000.
    max_faces : int or None
        A mesh with more triangles is decimated to this many. None keeps them all.
    cache_dir : path or None
        A folder in which each spectrum is kept, under a hash of the mesh. It takes 400 bytes for
        each vertex.
    n_jobs : int or None
        The number of processes. None uses one for each core.
    {verbose}

    Attributes
    ----------
    area_ : float
        The median area of the fitted meshes.

    See Also
    --------
    ShapeIndex : Describes meshes, learns a metric and searches them.

    Notes
    -----
    **Objective.** Nothing is optimised. With the eigenvalues l_i and eigenfunctions f_i, the heat
    that remains at a point x after the time t is ``k = sum(exp(-t l_i) * f_i(x) ** 2)``. "decay" is
    ``-d log k / d log t`` at 12 times, with the later terms faded out. At each time it is averaged
    within 12 bands of equal area, from the lowest values to the highest. The other signatures are
    averaged over the whole surface.

    **Cost.** Each mesh takes one sparse eigenvalue problem, which is about a second for 10,000
    vertices.

    References
    ----------
    Sun, Ovsjanikov and Guibas (2009). A concise and provably informative multi-scale signature
    based on heat diffusion. Computer Graphics Forum 28.

    Bronstein and Kokkinos (2010). Scale-invariant heat kernel signatures for non-rigid shape
    recognition. CVPR.

    Aubry, Schlickewei and Cremers (2011). The wave kernel signature: a quantum mechanical approach
    to shape analysis. ICCV Workshops.

    Chiotellis, Triebel, Windheuser and Cremers (2016). Non-rigid 3D shape retrieval via large
    margin nearest neighbor embedding. ECCV.

    Examples
    --------
    >>> import numpy as np
    >>> from nearwise.shapes import SpectralDescriptor
    >>> faces = [[0, 2, 1], [0, 1, 3], [0, 3, 2], [1, 2, 3]]
    >>> meshes = [(np.vstack([[0, 0, 0], np.diag([1, 1, h])]), faces) for h in (1, 1.1, 3, 3.2)]
    >>> SpectralDescriptor(n_eigenvalues=10).fit_transform(meshes).shape
    (4, 144)
    """

    _own_rules: ClassVar = {
        "signature": one_of(*SIGNATURES),
        "scale": FINITE.or_("collection", "each"),
        "n_eigenvalues": Rule(lambda v: COUNT.allows(v) and 5 <= v <= 1000, "from 5 to 1000"),
        "max_faces": Rule(lambda v: COUNT.allows(v) and v >= 500, "at least 500").or_(None),
    }

    signature: str = "decay"
    scale: float | str = "collection"
    n_eigenvalues: int = 100
    max_faces: int | None = 20_000
    cache_dir: FilePath | None = None
    n_jobs: int | None = None
    verbose: bool = False

    def fit(self, X: Iterable[MeshLike], y: object = None) -> Self:
        """Measure the median area of the meshes.

        Parameters
        ----------
        X : iterable of meshes
            The meshes, each a ``(vertices, faces)`` pair or the path of a mesh file.
        y : None
            It is ignored, and is there so that pipelines can pass it.

        Returns
        -------
        self
            The fitted estimator.
        """
        with atomic_fit(self):
            self.area_ = float(np.median(self._over(X, self._survey.area, "Reading meshes")))
        return self

    def transform(self, X: Iterable[MeshLike]) -> np.ndarray:
        """Describe each mesh by one vector.

        Parameters
        ----------
        X : iterable of meshes
            The meshes, each a ``(vertices, faces)`` pair or the path of a mesh file.

        Returns
        -------
        ndarray of shape (n_meshes, n_values)
            The vectors, each of length 1.
        """
        pool = band_means if self.signature == "decay" else _mean
        return np.array(self._described(X, partial(_pooled, pool)))

    def vertex_signatures(self, X: Iterable[MeshLike]) -> list[tuple[np.ndarray, np.ndarray]]:
        """Compute the signature at each vertex, without pooling.

        Parameters
        ----------
        X : iterable of meshes
            The meshes, each a ``(vertices, faces)`` pair or the path of a mesh file.

        Returns
        -------
        list of (ndarray, ndarray)
            For each mesh, a row of signature values for each vertex, and each vertex's fraction of
            the area.
        """
        return self._described(X, _by_vertex)

    def eigenvalues(self, mesh: MeshLike) -> np.ndarray:
        """Compute the lowest Laplace-Beltrami eigenvalues of one mesh, which needs no fit.

        Parameters
        ----------
        mesh : (vertices, faces) or path
            The mesh.

        Returns
        -------
        ndarray of shape (n_eigenvalues,)
            The eigenvalues in rising order, in the mesh's own unit.
        """
        spectrum = self._over([mesh], self._survey.spectrum, "Reading the mesh")[0]
        return spectrum.eigenvalues / spectrum.area

    def find_broken(self, X: Iterable[MeshLike]) -> dict[int, str]:
        """Find the meshes that cannot be described, which needs no fit.

        Parameters
        ----------
        X : iterable of meshes
            The meshes, each a ``(vertices, faces)`` pair or the path of a mesh file.

        Returns
        -------
        dict
            The reason for each such mesh, under its number in X.
        """
        results = self._each(list(X), partial(_area_if_sound, self._survey), "Computing spectra")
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
                f"{ratios[odd[0]]:.3g} times the collection's median area. Convert them, or pass "
                "scale='each'."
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

    def _each(self, meshes: list[Any], job: Callable[[Any], Any], title: str) -> list[Any]:
        return list(each(job, meshes, self.n_jobs, title if self.verbose else None))

    def _over(self, X: Any, job: Callable[[Any], Any], title: str) -> list[Any]:
        meshes = [] if is_path(X) else list(X)
        if not meshes or getattr(meshes[0], "dtype", object) != np.dtype(object):
            raise ValueError("X must list meshes, each a (vertices, faces) pair or a path.")
        results = self._each(meshes, job, title)
        if errors := [result for result in results if isinstance(result, ValueError)]:
            raise errors[0]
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


def _mean(signature: np.ndarray, shares: np.ndarray) -> np.ndarray:
    return shares @ signature


def _pooled(pool: Callable[..., Any], parts: list[np.ndarray], shares: np.ndarray) -> np.ndarray:
    means = [pool(part, shares) for part in parts]
    return np.concatenate([mean / np.linalg.norm(mean) for mean in means]) / np.sqrt(len(means))


def _by_vertex(parts: list[np.ndarray], shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return np.hstack(parts).astype(np.float32), shares
