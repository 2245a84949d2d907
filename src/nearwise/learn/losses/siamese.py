"""What a Siamese network pays for the unsquared distance between a pair's outputs."""

from array_api_compat import array_namespace

from nearwise.engine.interface import Array

MARGIN = 1.0


def contrastive(distances: Array, similar: Array) -> Array:
    """Hadsell, Chopra and LeCun 2006, on Euclidean distances."""
    xp = array_namespace(distances)
    return xp.where(similar, distances, xp.clip(MARGIN - distances, min=0.0)) ** 2 / 2


def energy(distances: Array, similar: Array, bound: float) -> Array:
    """Chopra, Hadsell and LeCun 2005, on L1 distances that cannot pass `bound`."""
    xp = array_namespace(distances)
    return xp.where(
        similar, 2 / bound * distances**2, 2 * bound * xp.exp(-2.77 / bound * distances)
    )


def ranking(near: Array, far: Array, margin: float) -> Array:
    """For comparisons, which say only that one pair is the nearer."""
    return array_namespace(near).clip(margin + near - far, min=0.0) ** 2 / 2
