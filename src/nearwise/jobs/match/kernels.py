"""The compiled loops over records' terms. A record's cells are `width` lists in a row."""

import numpy as np

from nearwise.core.jit import kernel, summing_kernel
from nearwise.jobs.match.cells import NUMBER, PLAIN


@kernel
def count_records(starts: np.ndarray, terms: np.ndarray, width: int, n_terms: int) -> np.ndarray:
    """How many records have each term."""
    counts, last = np.zeros(n_terms, np.int64), np.full(n_terms, -1, np.int32)
    for record in range((len(starts) - 1) // width):
        for term in terms[starts[record * width] : starts[(record + 1) * width]]:
            counts[term] += last[term] != record
            last[term] = record
    return counts


@kernel
def overlaps(
    starts: np.ndarray, terms: np.ndarray, weights: np.ndarray, width: int, pairs: np.ndarray
) -> np.ndarray:
    """Sums of squared weights, for each pair and column, and last for the whole records.

    The five are: the terms that both cells have, those of the first cell, those of the second,
    and those of each that are anywhere in the other record.
    """
    sums = np.zeros((5, width + 1, len(pairs)), np.float32)
    held = np.full((len(weights), 2), -1, np.int32)  # the last pair in which each side had a term
    in_cell = np.full(len(weights), -1, np.int64)
    for pair in range(len(pairs)):
        for side in range(2):
            whole = both = 0.0
            for column in range(width):
                cell, total = pairs[pair, side] * width + column, 0.0
                for at in range(np.uint64(starts[cell]), np.uint64(starts[cell + 1])):
                    term = np.uint32(terms[at])
                    weight = weights[term] * weights[term]
                    is_new = held[term, side] != pair
                    total += weight
                    whole += weight * is_new
                    both += weight * (is_new & (held[term, 1 - side] == pair))
                    held[term, side] = pair
                sums[1 + side, column, pair] = total
            sums[1 + side, width, pair] = whole
            sums[0, width, pair] = sums[3, width, pair] = sums[4, width, pair] = both
        for column in range(width):
            turn = pair * width + column
            for side in range(2):
                cell, anywhere, same = pairs[pair, side] * width + column, 0.0, 0.0
                for at in range(np.uint64(starts[cell]), np.uint64(starts[cell + 1])):
                    term = np.uint32(terms[at])
                    weight = weights[term] * weights[term]
                    anywhere += weight * (held[term, 1 - side] == pair)
                    same += weight * (in_cell[term] == turn)
                    in_cell[term] = turn
                sums[3 + side, column, pair], sums[0, column, pair] = anywhere, same
    return sums


@kernel
def word_evidence(
    words: tuple[np.ndarray, np.ndarray],
    trigrams: tuple[np.ndarray, np.ndarray],
    spellings: tuple[np.ndarray, np.ndarray],
    weights: np.ndarray,
    kinds: np.ndarray,
    n_trigrams: int,
    is_read: np.ndarray,
    pairs: np.ndarray,
) -> np.ndarray:
    """For each side and kind of word: how much of it the other record has, and how much it lacks.

    A word counts as found to the extent that its trigrams are, so "fs105" is in "fs105na". The
    five figures are the sum and the most that was found, the same for what was not, and the most
    that was only nearly found. Only the columns that are `is_read` give words.
    """
    width, out = len(is_read), np.zeros((2, 3, 5, len(pairs)), np.float32)
    has_word, has_trigram = np.full(len(weights), -1, np.int32), np.full(n_trigrams, -1, np.int32)
    is_done = np.full(len(weights), -1, np.int32)
    for pair in range(len(pairs)):
        for side in range(2):
            turn, record, other = 2 * pair + side, pairs[pair, side], pairs[pair, 1 - side] * width
            for at in range(words[0][other], words[0][other + width]):
                has_word[words[1][at]] = turn
            for at in range(trigrams[0][other], trigrams[0][other + width]):
                has_trigram[trigrams[1][at]] = turn
            for column in range(width):
                cell = record * width + column
                for at in range(words[0][cell], words[0][cell + is_read[column]]):
                    word = words[1][at]
                    if is_done[word] == turn:
                        continue
                    is_done[word], kind, share = turn, kinds[word], 1.0
                    first, last = spellings[0][word], spellings[0][word + 1]
                    if has_word[word] != turn:
                        count = 0
                        for inner in range(first, last):
                            count += has_trigram[spellings[1][inner]] == turn
                        share = count / max(last - first, 2 if kind == NUMBER else 1)
                    weight = weights[word]
                    if kind != PLAIN:  # A short one may agree by chance.
                        weight *= min(last - first + 2, 6) / 6
                    found, lacking = weight * share**4, weight * (1 - share**2)
                    figures = out[side, kind]
                    figures[0, pair] += found
                    figures[1, pair] = max(figures[1, pair], found)
                    figures[2, pair] += lacking
                    figures[3, pair] = max(figures[3, pair], lacking)
                    figures[4, pair] = max(figures[4, pair], weight * share * (share < 1))
    return out


@kernel
def _offer(best: np.ndarray, scores: np.ndarray, record: int, score: float) -> None:
    """Put a record into a list that is sorted by score. The last drops out."""
    at = len(best) - 1
    while at and scores[at - 1] < score:
        best[at], scores[at] = best[at - 1], scores[at - 1]
        at -= 1
    best[at], scores[at] = record, score


@kernel
def shortlists(
    terms: tuple[np.ndarray, np.ndarray],
    postings: tuple[np.ndarray, np.ndarray],
    squares: np.ndarray,
    lengths: np.ndarray,
    groups: np.ndarray,
    queries: np.ndarray,
    budget: int,
    count: int,
) -> np.ndarray:
    """The records of other `groups` that share most with each query, or -1, from `budget` postings.

    Terms are numbered from the rarest, so those that are left unread say least.
    """
    found = np.full((len(queries), count), -1, np.int32)
    sums, met = np.zeros(len(lengths), np.float32), np.empty(budget + 1, np.uint32)
    for number, query in enumerate(queries):
        left, n_met = budget, 0
        for term in terms[1][terms[0][query] : terms[0][query + 1]]:
            first, square = postings[0][term], squares[term]
            last = min(postings[0][term + 1], first + left)
            for at in range(np.uint64(first), np.uint64(last)):  # Signs would cost a test each.
                record = np.uint32(postings[1][at])
                met[np.uint32(n_met)] = record
                n_met += sums[record] == 0
                sums[record] += square
            left -= last - first
            if not left:
                break
        scores = np.zeros(count, np.float32)
        for record in met[:n_met]:
            score, sums[record] = sums[record] / lengths[record], 0
            if score > scores[-1] and groups[record] != groups[query]:
                _offer(found[number], scores, record, score)
    return found


@kernel
def distinct_terms(
    starts: np.ndarray, terms: np.ndarray, weights: np.ndarray, width: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The `Lists` of whole records, with each term once, and the lengths of their vectors."""
    n = (len(starts) - 1) // width
    ends, kept, squares = np.zeros(n + 1, np.int64), np.empty_like(terms), np.zeros(n, np.float32)
    last, count = np.full(len(weights), -1, np.int32), 0
    for record in range(n):
        for term in terms[starts[record * width] : starts[(record + 1) * width]]:
            if last[term] != record:
                last[term], kept[count] = record, term
                squares[record] += weights[term] * weights[term]
                count += 1
        ends[record + 1] = count
    return ends, kept[:count], np.sqrt(squares)


@summing_kernel
def nearest_listed(
    starts: np.ndarray,
    terms: np.ndarray,
    weights: np.ndarray,
    lengths: np.ndarray,
    queries: np.ndarray,
    listed: np.ndarray,
    count: int,
) -> np.ndarray:
    """Of each query's `listed` records, those with the highest cosine."""
    found = np.full((len(queries), count), -1, np.int32)
    squares = np.zeros(len(weights), np.float32)
    for number, query in enumerate(queries):
        query_terms = terms[starts[query] : starts[query + 1]]
        scores = np.zeros(count, np.float32)
        for term in query_terms:
            squares[term] = weights[term] * weights[term]
        for record in listed[number]:
            if record < 0:
                break
            product, own = 0.0, terms[starts[record] : starts[record + 1]]
            for at in range(len(own)):
                product += squares[np.uint32(own[at])]
            score = np.float32(product / lengths[record])
            if score > scores[-1]:
                _offer(found[number], scores, record, score)
        for term in query_terms:
            squares[term] = 0
    return found


@kernel
def shared_counts(
    starts: np.ndarray, items: np.ndarray, a: np.ndarray, b: np.ndarray
) -> np.ndarray:
    """How many items lists `a` and `b` both have. Each list is sorted."""
    counts = np.zeros(len(a), np.int32)
    for pair in range(len(a)):
        first, second = starts[a[pair]], starts[b[pair]]
        while first < starts[a[pair] + 1] and second < starts[b[pair] + 1]:
            x, y = items[first], items[second]
            counts[pair] += x == y
            first, second = first + (x <= y), second + (y <= x)
    return counts


@summing_kernel
def class_logs(levels: np.ndarray, logs: np.ndarray, priors: np.ndarray) -> np.ndarray:
    """For each pair and class, the sum of its columns' `logs`, below that of the best class."""
    out = np.empty((len(levels), len(priors)), np.float32)
    for pair in range(len(levels)):
        own = out[pair]
        for k in range(len(own)):
            own[k] = priors[k]
        for column in range(levels.shape[1]):
            added = logs[column, levels[pair, column]]
            for k in range(len(own)):
                own[k] += added[k]
        best = own[0]
        for k in range(len(own)):
            best = own[k] if own[k] > best else best
        for k in range(len(own)):
            # Far smaller chances would be subnormal numbers, with which every later sum is slow.
            own[k] = max(own[k] - best, np.float32(-50))
    return out


@summing_kernel
def class_counts(
    levels: np.ndarray, odds: np.ndarray, weights: np.ndarray, n_levels: int
) -> np.ndarray:
    """For each column, level and class, the weight of its pairs. Each is shared by its `odds`."""
    counts = np.zeros((levels.shape[1], n_levels, odds.shape[1]))
    for pair in range(len(levels)):
        own, total = odds[pair], np.float32(0)
        for k in range(len(own)):
            total += own[k]
        scale = weights[pair] / total
        for column in range(levels.shape[1]):
            sums = counts[column, levels[pair, column]]
            for k in range(len(own)):
                sums[k] += scale * own[k]
    return counts
