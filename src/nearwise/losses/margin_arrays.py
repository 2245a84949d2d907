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
    targets = slots[is_target]
    margins = xp.where(is_target, D[slots] + (1 + width / 2), -1.0)
    anchors = xp.repeat(xp.arange(len(starts) - 1, device=where), starts[1:] - starts[:-1])
    is_inside = take(xp.max(margins, axis=0), anchors) > D
    is_inside[targets] = False
    (inside,) = xp.nonzero(is_inside)
    anchors, near, runs = take(anchors, inside), take(D, inside), xp.searchsorted(inside, starts)
    rates = xp.astype((1 - pull_weight) * edges.multiplicity, D.dtype)
    push = take(rates, anchors)
    if n_impostors:
        order = xp.argsort(near)
        order = take(order, xp.argsort(take(anchors, order)))
        ranks = xp.arange(len(order), device=where) - take(runs, anchors)
        near[order[ranks >= n_impostors]] = xp.finfo(D.dtype).max / 4

    excess = xp.stack([take(margin, anchors) for margin in margins]) - near
    slopes = xp.minimum(xp.maximum(excess / width, xp.zeros_like(D[0])), xp.ones_like(D[0]))
    hinges = xp.sum(slopes * (excess - slopes * (width / 2)), axis=0)
    value = pull_weight * xp.sum(take(D, targets), dtype=xp.float64)
    value += xp.sum(push * hinges, dtype=xp.float64)
    # In whole numbers, since a GPU's running sum of floats differs from run to run.
    scale = 2.0 ** (62 - len(inside).bit_length())
    running = xp.cumulative_sum(xp.astype(slopes * scale, xp.int64), axis=1, include_initial=True)
    on_targets = rates * (xp.astype(xp.diff(running[:, runs]), D.dtype) / scale)
    weights = xp.zeros_like(D)
    weights[inside] = -push * xp.sum(slopes, axis=0)
    weights[targets] = pull_weight + on_targets[is_target]
    return float(value), weights
