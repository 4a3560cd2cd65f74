"""The compiled growth of one tree by Gini impurity: scikit-learn's algorithm, without its sort at every node.

Values are ranked once for all trees. A node adds its rows up by rank, and a bitmap leads through the ranks
that it holds in rising order, so its work is linear in its rows.
"""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from wfcast.susceptibility.tree_kernels import NODE, compiled

# The rank of a missing value, and so the number of all other ranks.
MISSING = 2**16 - 1
# A tally is a weight of rows, plus their weight with fire times this: one addition counts both.
FIRE = 2**32


@compiled
def grow_nodes(
    ranks: np.ndarray,
    ends: np.ndarray,
    rows: np.ndarray,
    tallies: np.ndarray,
    most_depth: int,
    tried: int,
    seed: int,
) -> np.ndarray:
    """A tree on these rows, each with its tally. Both arrays are reordered.

    `ranks` is (column, row), and `ends` each rank's lowest and highest value, as (column, rank, 2).
    """
    np.random.seed(seed)
    nodes, count = np.zeros(2 * len(rows), NODE), 1
    columns, spare = np.arange(len(ranks)), np.empty((2, len(rows)), np.int64)
    by_rank, bits = np.zeros(MISSING + 1, np.int64), np.zeros((2, 1024), np.uint64)
    waiting = [(0, 0, len(rows), 0)]
    while waiting:
        at, start, stop, depth = waiting.pop()
        node, own, own_tallies = nodes[at], rows[start:stop], tallies[start:stop]
        total = own_tallies.sum()
        node.weight, node.value, node.left = total % FIRE, total // FIRE / (total % FIRE), -1
        if depth == most_depth or node.value == 0 or node.value == 1:
            continue
        best = (-1.0, 0, 0, False)
        for turn in range(len(columns)):
            if turn >= tried and best[0] >= 0:
                break
            other = np.random.randint(turn, len(columns))
            columns[turn], columns[other] = columns[other], columns[turn]
            _add_up(ranks[columns[turn]], own, own_tallies, by_rank, bits)
            split = _best_split(by_rank, bits, total)
            if split[0] > best[0]:
                best, node.column = split, columns[turn]
        purity, last, following, node.missing_left = best
        if purity < 0:
            continue
        between = ends[node.column, last, 1] / 2 + ends[node.column, min(following, ends.shape[1] - 1), 0] / 2
        node.threshold = np.inf if following == MISSING else between
        middle = start + _part(ranks[node.column], last, node.missing_left, own, own_tallies, spare)
        node.left, node.right = count, count + 1
        waiting += [(count + 1, middle, stop, depth + 1), (count, start, middle, depth + 1)]
        count += 2
    return nodes[:count].copy()


@compiled
def _add_up(
    ranks: np.ndarray, rows: np.ndarray, tallies: np.ndarray, by_rank: np.ndarray, bits: np.ndarray
) -> None:
    """The first row of `bits` marks the ranks that occur, and the second the words of the first that have a mark."""
    for at in range(len(rows)):
        rank = np.uint64(ranks[np.uint64(rows[at])])
        by_rank[rank] += tallies[at]
        bits[0, rank >> np.uint64(6)] |= np.uint64(1) << (rank & np.uint64(63))
        bits[1, rank >> np.uint64(12)] |= np.uint64(1) << (rank >> np.uint64(6) & np.uint64(63))


@compiled
def _best_split(by_rank: np.ndarray, bits: np.ndarray, total: int) -> tuple[float, int, int, bool]:
    """Its purity or -1, the ranks on either side, and whether missing values go left. Both arrays are left empty."""
    best, missing, below, last = (-1.0, 0, 0, False), by_rank[MISSING], 0, 0
    for group in range(16):
        words, bits[1, group] = bits[1, group], 0
        while words:
            word = group * 64 + _lowest_bit(words)
            words &= words - np.uint64(1)
            marks, bits[0, word] = bits[0, word], 0
            while marks:
                rank = word * 64 + _lowest_bit(marks)
                marks &= marks - np.uint64(1)
                if below > 0:
                    purity = _purity(below, total - below)
                    if purity > best[0]:
                        # Where training met no missing value, one follows the majority.
                        best = (purity, last, rank, (missing == 0) & (2 * (below % FIRE) > total % FIRE))
                    if missing > 0 and rank != MISSING:
                        purity = _purity(below + missing, total - below - missing)
                        if purity > best[0]:
                            best = (purity, last, rank, True)
                below, last = below + by_rank[rank], rank
                by_rank[rank] = 0
    return best


@compiled
def _lowest_bit(word: np.uint64) -> int:
    return int(np.int64(trailing_zeros(word)))  # type: ignore[call-arg]


@compiled
def _purity(left: int, right: int) -> float:
    """It rises as the two sides' weighted Gini impurity falls."""
    left_fire, right_fire, left_all, right_all = (
        float(left >> 32),
        float(right >> 32),
        left % FIRE,
        right % FIRE,
    )
    return (left_fire**2 * right_all + right_fire**2 * left_all) / (float(left_all) * right_all)


@compiled
def _part(
    ranks: np.ndarray, last: int, missing_left: bool, rows: np.ndarray, tallies: np.ndarray, spare: np.ndarray
) -> int:
    """Move the rows that go left to the front, and count them. A branch here would be a coin's toss."""
    left = 0
    for at in range(len(rows)):
        row, tally = rows[at], tallies[at]
        rows[left], tallies[left], spare[0, at - left], spare[1, at - left] = row, tally, row, tally
        left += (ranks[row] <= last) | ((ranks[row] == MISSING) & missing_left)
    for at in range(left, len(rows)):
        rows[at], tallies[at] = spare[0, at - left], spare[1, at - left]
    return left
