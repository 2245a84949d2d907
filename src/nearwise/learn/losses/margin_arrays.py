"""LMNN's loss in array operations, for an engine whose arrays are not NumPy's."""

from array_api_compat import array_namespace, device

from nearwise.engine.interface import Array, Edges


def margin_loss(
    D: Array,
    edges: Edges,
    n_targets: int,
    pull_weight: float,
    width: float,
    n_impostors: int | None,
) -> tuple[float, Array]:
    """See `MarginLoss`. Most edges lie beyond every margin, and are only compared once."""
    xp, where, starts = array_namespace(D), device(D), edges.starts

    def take(values: Array, places: Array) -> Array:
        # The standard `take` allows for negative places, which costs more than the rest does.
        return values.index_select(0, places) if hasattr(values, "index_select") else values[places]

    slots = starts[:-1] + xp.arange(n_targets, device=where)[:, None]
    exists, slots = slots < starts[1:], xp.where(slots < starts[1:], slots, 0)
    is_target = exists & (edges.y[edges.heads[slots]] == edges.y[edges.rows])
    margins = xp.where(is_target, D[slots] + (1 + width / 2), -1.0)
    reach, n_anchors = xp.max(margins, axis=0), starts.shape[0] - 1
    anchors = xp.repeat(xp.arange(n_anchors, device=where), starts[1:] - starts[:-1])
    is_inside = take(reach, anchors) >= D  # Each target lies inside its own margin.
    (inside,) = xp.nonzero(is_inside)
    anchors, runs = take(anchors, inside), xp.searchsorted(inside, starts)
    places = inside - take(starts, anchors)
    is_pulled = places < take(xp.count_nonzero(is_target, axis=0), anchors)
    near, edge = take(D, inside), take(reach, anchors)
    value = pull_weight * xp.sum(xp.where(is_pulled, near, 0.0), dtype=xp.float64)
    near = xp.where(is_pulled, edge, near)  # At the outermost margin, nothing is pushed.
    rates = xp.astype((1 - pull_weight) * edges.multiplicity, D.dtype)
    push = take(rates, anchors)
    if n_impostors:
        order = xp.argsort(near)
        order = take(order, xp.argsort(take(anchors, order)))
        near = xp.where(xp.argsort(order) - take(runs, anchors) < n_impostors, near, edge)

    excess = xp.stack([take(margins[rank, :], anchors) for rank in range(n_targets)]) - near
    slopes = xp.minimum(xp.maximum(excess / width, xp.zeros_like(D[0])), xp.ones_like(D[0]))
    hinges = xp.sum(slopes * (excess - slopes * (width / 2)), axis=0)
    value += xp.sum(push * hinges, dtype=xp.float64)
    # In whole numbers, since a GPU's running sum of floats differs from run to run.
    scale = 2.0 ** (62 - inside.shape[0].bit_length())
    running = xp.cumulative_sum(xp.astype(slopes * scale, xp.int64), axis=1, include_initial=True)
    pulls = xp.astype(xp.diff(xp.take(running, runs, axis=1)), D.dtype) / scale
    pulls = pull_weight + rates * pulls
    pulls = take(xp.reshape(pulls, (-1,)), xp.where(is_pulled, places, 0) * n_anchors + anchors)
    weights = xp.zeros_like(D)
    weights[is_inside] = xp.where(is_pulled, pulls, -push * xp.sum(slopes, axis=0))
    return float(value), weights
