"""The compiled loops over the bytes of cells. Cell i is ``data[offsets[i] : offsets[i + 1]]``.

Saved keys depend on these hashes, so they never change.
"""

import numpy as np

from nearwise.core.jit import kernel

FOREIGN, LETTERED, SIGNED, ZERO_FIRST, ERROR = 1, 2, 4, 8, 16
"""What a cell has: a byte beyond ASCII, a letter, a sign or a space, a leading zero, and
the # that begins a spreadsheet's error."""
_PRIME, _MIX = np.uint64(0x100000001B3), np.uint64(0x9E3779B97F4A7C15)  # FNV's and Fibonacci's
_SPACE, _LAST_FOUR = np.uint64(32), np.uint64(0xFFFFFFFF)
# Each byte in lower case, or 0 for one that parts words.
_LOWER = np.array(
    [b if b > 127 else chr(b).isalnum() * ord(chr(b).lower()) for b in range(256)], "u8"
)
_FLAGS = np.array(
    [
        FOREIGN if b > 127 else LETTERED * chr(b).isalpha() + SIGNED * (not _LOWER[b])
        for b in range(256)
    ],
    np.uint8,
)


@kernel
def _mixed(value: np.uint64) -> np.uint64:
    value = (value ^ value >> np.uint64(29)) * _MIX
    return value ^ value >> np.uint64(32)


@kernel
def cell_hashes(offsets: np.ndarray, data: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each cell, a hash of its letters and digits or 0, one of its signs, and its flags."""
    n = len(offsets) - 1
    letters, signs, flags = np.empty(n, np.uint64), np.empty(n, np.uint64), np.empty(n, np.uint8)
    for cell in range(n):
        own, other, found = np.uint64(0), np.uint64(0), np.uint8(0)
        for at in range(np.uint64(offsets[cell]), np.uint64(offsets[cell + 1])):
            byte = data[at]
            found |= _FLAGS[byte]
            own = (own ^ _LOWER[byte]) * _PRIME if _LOWER[byte] else own
            other += (own + _MIX) * np.uint64(byte if byte > 32 and not _LOWER[byte] else 0)
        if own:
            first = data[offsets[cell]]
            found |= ZERO_FIRST * (first == 48) + ERROR * (
                first == 35 and not _LOWER[data[offsets[cell + 1] - 1]]
            )
        letters[cell], signs[cell], flags[cell] = _mixed(own), other, found
    return letters, signs, flags


@kernel
def _terms(
    data: np.ndarray, start: int, end: int, words: bool, grams: bool, out: np.ndarray, count: int
) -> int:
    """Add the hashes of a cell's words, and of its runs of four bytes, while `out` has room."""
    word, window, length = np.uint64(0), _SPACE, 0
    for at in range(start, end + 1):
        byte = _LOWER[data[at]] if at < end else np.uint64(0)
        if not (byte or length):
            continue
        if count + 2 > len(out):
            break
        window, length = (window << np.uint64(8) | (byte or _SPACE)) & _LAST_FOUR, length + 1
        if grams and (length > 2 or not byte):
            out[count] = window * _MIX >> np.uint64(32)
            count += 1
        if byte:
            word = (word ^ byte) * _PRIME
            continue
        if words:
            out[count] = word * _MIX >> np.uint64(32)
            count += 1
        word, window, length = np.uint64(0), _SPACE, 0
    return count


@kernel
def row_terms(
    offsets: np.ndarray, data: np.ndarray, n_rows: int, words: bool, grams: bool, most: int
) -> tuple[np.ndarray, np.ndarray]:
    """The `Lists` of up to `most` terms of each row. The cells come column after column."""
    starts = np.zeros(n_rows + 1, np.int64)
    room = 2 * (offsets[-1] - offsets[0] + len(offsets))
    terms = np.empty(min(room, n_rows * most) + most, np.uint32)
    for row in range(n_rows):
        own, count = terms[starts[row] : starts[row] + most], 0
        for cell in range(row, len(offsets) - 1, n_rows):
            count = _terms(data, offsets[cell], offsets[cell + 1], words, grams, own, count)
        starts[row + 1] = starts[row] + count
    return starts, terms[: starts[-1]]


@kernel
def least_grams(
    offsets: np.ndarray, data: np.ndarray, factors: np.ndarray, is_common: np.ndarray
) -> np.ndarray:
    """MinHash: for each cell and odd factor, its least product with a run of four bytes.

    A common run counts only in a cell that has no other. An empty cell has the greatest number.
    """
    least = np.full((len(offsets) - 1, len(factors)), 0xFFFFFFFF, np.uint32)
    grams = np.empty(4096, np.uint32)
    for cell in range(len(least)):
        own = least[cell]
        for gram in grams[: _terms(data, offsets[cell], offsets[cell + 1], False, True, grams, 0)]:
            last = np.uint32(is_common[gram >> 16]) << np.uint32(31)
            for k in range(len(own)):
                own[k] = min(own[k], np.uint32(np.uint32(gram * factors[k]) >> np.uint32(1) | last))
    return least


@kernel
def nearest_rows(
    terms: tuple[np.ndarray, np.ndarray],
    keys: np.ndarray,
    postings: tuple[np.ndarray, np.ndarray],
    weights: np.ndarray,
    floors: np.ndarray,
    count: int,
) -> tuple[np.ndarray, np.ndarray]:
    """For each anchor, the merits and the positions of the rows that share most with it.

    `postings` list the anchors of each term, and a row must share more than an anchor's floor. A
    merit ends in bits of the row's key, which break ties and show its copies.
    """
    merits = np.zeros((len(floors), count), np.int64)
    found = np.zeros((len(floors), count), np.int32)
    sums, met = np.zeros(len(floors), np.float32), np.empty(len(floors) + 1, np.uint32)
    last = np.full(len(weights), -1, np.int32)
    for row in range(len(keys)):
        n_met, own = 0, terms[1][terms[0][row] : terms[0][row + 1]]
        for term in own:
            first, end = np.uint32(postings[0][term]), np.uint32(postings[0][term + 1])
            if first == end or last[term] == row:
                continue
            last[term], weight = row, weights[term]
            for at in range(first, end):
                anchor = np.uint32(postings[1][at])
                met[np.uint32(n_met)] = anchor
                n_met += sums[anchor] == 0
                sums[anchor] += weight
        # A long row shares something with every anchor.
        scale, tail = 1e4 / len(own) ** 0.25, np.int64(keys[row] >> np.uint64(32))
        for anchor in met[:n_met]:
            total, sums[anchor] = sums[anchor], 0
            if total <= floors[anchor]:
                continue
            merit, best, at = np.int64(total * scale) << 32 | tail, merits[anchor], count - 1
            if merit <= best[at] or merit in best:
                continue
            while at and best[at - 1] < merit:
                best[at], found[anchor, at] = best[at - 1], found[anchor, at - 1]
                at -= 1
            best[at], found[anchor, at] = merit, row
    return merits, found


@kernel
def have_any(keys: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Whether each column of `keys` has one of the sorted `wanted` hashes."""
    # A table of their leading bits rules most keys out, and is small enough for the CPU's cache.
    bits, shift = np.zeros(1 << 21, np.uint8), np.uint64(40)
    for key in wanted:
        bits[key >> shift + np.uint64(3)] |= np.uint8(1 << (key >> shift & np.uint64(7)))
    found = np.zeros(keys.shape[1], np.bool_)
    for own in keys:
        for row, key in enumerate(own):
            if bits[key >> shift + np.uint64(3)] >> (key >> shift & np.uint64(7)) & 1:
                at = np.searchsorted(wanted, key)
                found[row] |= at < len(wanted) and wanted[at] == key
    return found


@kernel
def block_pairs(entries: np.ndarray, record_bits: int, offset: int, window: int) -> np.ndarray:
    """The `pair_keys` of records that share a key. Sorted entries hold a key and then a record.

    Each meets only `window` others, so a common key costs no more than its records. With an
    `offset`, a record below it meets only those from it on.
    """
    pairs, mask, start = [np.int64(0)][:0], (1 << record_bits) - 1, 0
    for end in range(1, len(entries) + 1):
        if end < len(entries) and entries[end] >> record_bits == entries[start] >> record_bits:
            continue
        middle = start
        while middle < end and entries[middle] & mask < offset:
            middle += 1
        if not offset:
            for at in range(start, end):
                for other in range(at + 1, min(at + 1 + window, end)):
                    pairs.append((entries[at] & mask) << 32 | entries[other] & mask)
        else:
            n_left, n_right = middle - start, end - middle
            for step in range(min(n_left, n_right, window)):
                for turn in range(max(n_left, n_right)):
                    left = start + (turn + step * (n_left < n_right)) % n_left
                    right = middle + (turn + step * (n_left >= n_right)) % n_right
                    pairs.append((entries[left] & mask) << 32 | entries[right] & mask)
        start = end
    return np.array(pairs)
