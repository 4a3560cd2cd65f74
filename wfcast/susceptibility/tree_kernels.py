"""Compiled walks over trees: prediction, and exact path-dependent SHAP values by quadrature.

A node worth v gives player i the value v·(oᵢ−zᵢ)·∫₀¹ ∏ⱼ≠ᵢ fⱼ(t) dt, with fⱼ = zⱼ(1−t) + oⱼt, over the players
on its path. zⱼ is the share of training weight that follows the path's splits on j, and oⱼ is 1 if the row
does. The integrand is a polynomial, so Gauss-Legendre quadrature is exact. Every factor lies in 0..1, which
keeps float32 accurate at any depth.
"""

from typing import Any

import numpy as np
from numba import njit

NODE = np.dtype(
    [
        ("threshold", "f8"),
        ("value", "f8"),
        ("weight", "f8"),
        ("left", "i4"),  # within the node's own tree; negative for a leaf
        ("right", "i4"),
        ("column", "i4"),
        ("missing_left", "?"),
    ],
    align=True,
)
# The way from a split to one of its children. A tree's edges are listed depth first.
EDGE = np.dtype(
    [
        ("threshold", "f8"),
        ("share_before", "f8"),  # z of the split's player, above this edge
        ("share", "f8"),  # and with it
        ("gain", "f4"),  # what reaching the child adds to the tree's value
        ("column", "i4"),
        ("player", "i4"),
        ("depth", "i4"),
        ("earlier", "i4"),  # the depth of the path's last edge of the same player, or 0
        ("players", "i4"),  # how many different ones the path has met
        ("left", "?"),
        ("missing_left", "?"),
    ],
    align=True,
)
# Rows that walk a tree together, as the lanes of vector instructions.
BLOCK = 512
CACHE_LINE = 64
# A row's state at an edge: it follows all of the player's splits so far, strays here, or strayed before.
FOLLOWS, STRAYS, STRAYED = np.float32(2), np.float32(1), np.float32(0)

# Of fast maths, only fused multiply-adds: missing values must stay NaN.
compiled = njit(cache=True, nogil=True, error_model="numpy", fastmath={"contract"})


@compiled
def add_predictions(nodes: np.ndarray, rows: np.ndarray, totals: np.ndarray) -> None:
    """Add one tree's value for each of (row, column) to `totals`.

    Rows go down in step and without branches, so that the processor works on many at once.
    """
    walking, at = np.empty(BLOCK, np.uint64), np.empty(BLOCK, np.uint32)
    for start in range(0, len(rows), BLOCK):
        count = min(BLOCK, len(rows) - start)
        for place in range(count):
            walking[place], at[place] = start + place, 0
        while count:
            kept = 0
            for place in range(count):
                row, node = walking[place], nodes[at[place]]
                goes_on = node.left >= 0
                x = rows[row, np.uint32(node.column * goes_on)]
                goes_left = (x <= node.threshold) | ((x != x) & node.missing_left)
                totals[row] += node.value * (not goes_on)
                walking[kept], at[kept] = row, node.right + goes_left * (node.left - node.right)
                kept += goes_on
            count = kept


@compiled
def list_edges(nodes: np.ndarray, player_of: np.ndarray) -> np.ndarray:
    """One tree's edges, less those to leaves that their parent can stand for.

    Shapley values are linear in the tree, so a split may take on the value of one of its leaves if all
    else below it counts from that value. That leaf then adds nothing, which saves a third of the edges.
    """
    edges = np.empty(len(nodes), EDGE)
    path = np.empty(len(nodes), np.int64)  # by depth, the edge that leads there
    count = 0
    waiting: list[tuple[Any, Any, int]] = [(0, 0, 0)]
    while waiting:
        parent, child, depth = waiting.pop()
        split, node = nodes[parent], nodes[child]
        if depth:
            edge = edges[count]
            edge.gain = _stands_for(nodes, child) - _stands_for(nodes, parent)
            if node.left < 0 and edge.gain == 0:
                continue
            edge.column, edge.player, edge.threshold = split.column, player_of[split.column], split.threshold
            edge.depth, edge.left, edge.missing_left = depth, child == split.left, split.missing_left
            earlier = depth - 1
            while earlier and edges[path[earlier]].player != edge.player:
                earlier -= 1
            edge.earlier = earlier
            edge.players = (edges[path[depth - 1]].players if depth > 1 else 0) + (earlier == 0)
            edge.share_before = edges[path[earlier]].share if earlier else 1.0
            edge.share = edge.share_before * node.weight / split.weight
            path[depth] = count
            count += 1
        if node.left >= 0:
            waiting.append((child, np.int64(node.right), depth + 1))
            waiting.append((child, np.int64(node.left), depth + 1))
    return edges[:count].copy()


@compiled
def _stands_for(nodes: np.ndarray, at: int) -> float:
    node = nodes[at]
    if node.left >= 0 and nodes[node.left].left < 0:
        return nodes[node.left].value
    if node.left >= 0 and nodes[node.right].left < 0:
        return nodes[node.right].value
    return node.value


@compiled
def add_shap(
    edges: np.ndarray, points: np.ndarray, weights: np.ndarray, blocks: np.ndarray, totals: np.ndarray
) -> None:
    """Add one tree's values for (block, column, row) to `totals`, which is (block, player, row)."""
    levels = edges["depth"].max() + 1
    path = np.empty(levels, np.int64)
    state = _filled(levels * BLOCK, FOLLOWS).reshape(levels, BLOCK)
    # At each quadrature point: ∏f along the path, and the sum of gain·∏f over the nodes below.
    shape = (levels, len(points), BLOCK)
    product = _filled(levels * len(points) * BLOCK, 1).reshape(shape)
    below = _filled(product.size, 0).reshape(shape)
    credit = _filled(BLOCK, 0)
    for block in range(len(blocks)):
        columns, credits = blocks[block], totals[block]
        depth = 0
        for at in range(len(edges) + 1):
            while depth >= (edges[at].depth if at < len(edges) else 1):
                _climb(edges[path[depth]], points, weights, state, below, credit, credits)
                depth -= 1
            if at < len(edges):
                depth += 1
                path[depth] = at
                _descend(edges[at], points, columns, state, product, below)


@compiled
def _filled(size: int, value: np.float32 | int) -> np.ndarray:
    """Floats that start on a cache line, so that no vector straddles two."""
    spare = np.full(size + CACHE_LINE, value, np.float32)
    start = np.int64(CACHE_LINE - spare.ctypes.data % CACHE_LINE) // spare.itemsize
    return spare[start : start + size]


@compiled
def _descend(
    edge: np.record,
    points: np.ndarray,
    columns: np.ndarray,
    state: np.ndarray,
    product: np.ndarray,
    below: np.ndarray,
) -> None:
    """Replace the player's factor in the product."""
    depth, earlier, column, gain = edge.depth, edge.earlier, edge.column, edge.gain
    threshold, left, missing_left = edge.threshold, edge.left, edge.missing_left
    for row in range(BLOCK):
        x = columns[column, row]
        goes_left = (x <= threshold) | ((x != x) & missing_left)
        here = FOLLOWS if goes_left == left else STRAYS
        state[depth, row] = here if state[earlier, row] == FOLLOWS else STRAYED
    before, after = edge.share_before, edge.share
    strayed = np.float32(after / before)
    for point in range(len(points)):
        t = points[point]
        undo = 1 / (before * (1 - t) + t)
        follows, strays = np.float32((after * (1 - t) + t) * undo), np.float32(after * (1 - t) * undo)
        for row in range(BLOCK):
            value = product[depth - 1, point, row] * _by_state(state[depth, row], follows, strays, strayed)
            product[depth, point, row] = value
            below[depth, point, row] = gain * value


@compiled
def _climb(
    edge: np.record,
    points: np.ndarray,
    weights: np.ndarray,
    state: np.ndarray,
    below: np.ndarray,
    credit: np.ndarray,
    credits: np.ndarray,
) -> None:
    """Credit the player with the edge's change in (o−z)/f, for all nodes below. Along a path these add up."""
    depth, player, before, after = edge.depth, edge.player, edge.share_before, edge.share
    for row in range(BLOCK):
        credit[row] = 0
    for point in range(len(points)):
        t, weight = points[point], weights[point]
        so_far = (1 - before) / (before * (1 - t) + t)
        follows = np.float32(weight * ((1 - after) / (after * (1 - t) + t) - so_far))
        strays = np.float32(weight * (-1 / (1 - t) - so_far))
        for row in range(BLOCK):
            value = below[depth, point, row]
            below[depth - 1, point, row] += value
            credit[row] += value * _by_state(state[depth, row], follows, strays, np.float32(0))
    for row in range(BLOCK):
        credits[player, row] += credit[row]


@compiled
def _by_state(state: np.float32, follows: np.float32, strays: np.float32, strayed: np.float32) -> np.float32:
    return follows if state == FOLLOWS else strays if state == STRAYS else strayed
