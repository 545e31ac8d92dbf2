"""The loops behind a `TermSpace`, which Numba compiles. Sets are the `values` and `offsets` of a `Ragged`."""

import numba
import numpy as np

kernel = numba.njit(cache=True, nogil=True, error_model="numpy")


@kernel
def shared_weights(
    terms: np.ndarray,
    offsets: np.ndarray,
    other_terms: np.ndarray,
    other_offsets: np.ndarray,
    weights: np.ndarray,
    given: np.ndarray,
    candidates: np.ndarray,
    found: np.ndarray,
) -> None:
    marked = np.zeros(len(weights), np.float32)
    for row in range(len(given)):
        own = terms[offsets[given[row]] : offsets[given[row] + 1]]
        for term in own:
            marked[term] = weights[term]
        for column in range(candidates.shape[1] if len(own) else 0):
            candidate, total = candidates[row, column], 0.0
            for place in range(other_offsets[candidate], other_offsets[candidate + 1]):
                total += marked[other_terms[place]]
            found[row, column] = total
        for term in own:
            marked[term] = 0


@kernel
def search(
    terms: np.ndarray,
    offsets: np.ndarray,
    holders: np.ndarray,
    holder_offsets: np.ndarray,
    weights: np.ndarray,
    masses: np.ndarray,
    given: np.ndarray,
    budget: int,
    found: np.ndarray,
) -> None:
    sums, touched, best = np.zeros(len(masses)), np.empty(budget, np.int64), np.empty(found.shape[1])
    for row in range(len(given)):
        count, left = 0, budget
        for term in terms[offsets[given[row]] : offsets[given[row] + 1]]:
            first, last = holder_offsets[term], holder_offsets[term + 1]
            if last - first > left and count:
                continue
            for holder in holders[first : min(last, first + left)]:
                if sums[holder] == 0:
                    touched[count] = holder
                    count += 1
                sums[holder] += weights[term]
            left = max(left - (last - first), 0)
        best[:] = 0
        for holder in touched[:count]:
            score, place = sums[holder] ** 2 / masses[holder], len(best)
            sums[holder] = 0
            while place and score > best[place - 1]:
                place -= 1
                if place + 1 < len(best):
                    best[place + 1], found[row, place + 1] = best[place], found[row, place]
                best[place], found[row, place] = score, holder
