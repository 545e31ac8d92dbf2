"""Loops that Numba compiles for the CPU. Each makes one pass over its rows, where torch would make dozens.

The arrays are contiguous and in fp32. A complex vector's first half is real and its second half imaginary.
"""

import math

import numba
import numpy as np

from kglink.model.kernel_loading import OPTIONS

kernel = numba.njit(**OPTIONS)
ONE, TWO, THREE = np.float32(1), np.float32(2), np.float32(3)
# Taylor's for 2 ** x, highest first. Between -0.5 and 0.5 it is as exact as fp32 is.
SERIES = tuple(np.float32(math.log(2) ** k / math.factorial(k)) for k in range(6, -1, -1))
BIAS = np.float32(2**23 + 127)  # Added to a whole number, it leaves that and fp32's bias in the lowest bits.


@kernel
def complex_forward(
    entities: np.ndarray,
    relations: np.ndarray,
    asked: np.ndarray,
    n3: float,
    l2: float,
    queries: np.ndarray,
    positives: np.ndarray,
    penalties: np.ndarray,
) -> None:
    """Fill the last three, which start as zeros. `ComplexQueries` says what all of them are."""
    for i in range(len(asked)):
        given, relation, answer = entities[asked[i, 0]], relations[asked[i, 1]], entities[asked[i, 2]]
        _add_product(queries[i], given, relation, ONE)
        positives[i] = _dot(queries[i], answer)
        penalties[i] = _penalty(given, n3, l2) + _penalty(relation, n3, l2) + _penalty(answer, n3, l2)


@kernel
def complex_backward(
    entities: np.ndarray,
    relations: np.ndarray,
    asked: np.ndarray,
    n3: float,
    l2: float,
    queries: np.ndarray,
    of_queries: np.ndarray,
    of_positives: np.ndarray,
    of_penalties: np.ndarray,
    to_entities: np.ndarray,
    to_relations: np.ndarray,
) -> None:
    """Given the gradients of what `complex_forward` made, add to those of the entities and the relations."""
    of_query = np.empty_like(queries[0])
    for i in range(len(asked)):
        given, relation, answer = asked[i, 0], asked[i, 1], asked[i, 2]
        for j in range(len(of_query)):
            of_query[j] = of_queries[i, j] + of_positives[i] * entities[answer, j]
        _add_scaled(to_entities[answer], queries[i], of_positives[i])
        _add_product(to_entities[given], of_query, relations[relation], -ONE)
        _add_product(to_relations[relation], of_query, entities[given], -ONE)
        cubes, squares = n3 * of_penalties[i], l2 * of_penalties[i]
        _add_slope(to_entities[given], entities[given], cubes, squares)
        _add_slope(to_relations[relation], relations[relation], cubes, squares)
        _add_slope(to_entities[answer], entities[answer], cubes, squares)


@kernel
def exponentiate(
    scores: np.ndarray, shifts: np.ndarray, least: float, top: np.ndarray, sums: np.ndarray
) -> None:
    """Turn each of the scores [m, n] into 2 ** (score + shift - top), or into 0 if that exponent is too low.

    `top [m]` is first raised to its row's largest. The scores may have more rows and columns, which stay.
    """
    for i in range(len(top)):
        row = scores[i][: len(shifts)]
        _add_scaled(row, shifts, ONE)
        top[i] = largest = _largest(row, top[i])
        total = np.float32(0)
        for j in range(len(row)):
            exponent = row[j] - largest
            row[j] = np.float32(0) if exponent < least else _power_of_two(exponent)
            total += row[j]
        sums[i] = total


@kernel
def adagrad(
    weights: np.ndarray,
    squares: np.ndarray,
    slots: np.ndarray,
    gradients: np.ndarray,
    rate: float,
    floor: float,
    least: float,
) -> None:
    """Update the rows `slots [k]`. A sum of squares gains `floor` times its row's mean, and `least`."""
    for i in range(len(slots)):
        row, sums, gradient = weights[slots[i]], squares[slots[i]], gradients[i]
        total = np.float32(0)
        for j in range(len(row)):
            sums[j] += gradient[j] * gradient[j]
            total += sums[j]
        raised = floor * total / np.float32(len(row)) + least
        for j in range(len(row)):
            row[j] -= rate * gradient[j] / np.sqrt(sums[j] + raised)


@kernel
def _add_product(result: np.ndarray, left: np.ndarray, right: np.ndarray, sign: np.float32) -> None:
    """The complex product with `right`, or with its conjugate for the sign -1."""
    (a, b), (c, d), (real, imaginary) = _halves(left), _halves(right), _halves(result)
    for j in range(len(a)):
        real[j] += a[j] * c[j] - sign * b[j] * d[j]
    for j in range(len(a)):
        imaginary[j] += b[j] * c[j] + sign * a[j] * d[j]


@kernel
def _penalty(vector: np.ndarray, n3: float, l2: float) -> np.float32:
    (a, b), total = _halves(vector), np.float32(0)
    for j in range(len(a)):
        square = a[j] * a[j] + b[j] * b[j]
        total += square * (n3 * np.sqrt(square) + l2)
    return total


@kernel
def _add_slope(result: np.ndarray, vector: np.ndarray, n3: float, l2: float) -> None:
    """The gradient of `_penalty`."""
    (a, b), (real, imaginary) = _halves(vector), _halves(result)
    for j in range(len(a)):
        slope = THREE * n3 * np.sqrt(a[j] * a[j] + b[j] * b[j]) + TWO * l2
        real[j] += slope * a[j]
        imaginary[j] += slope * b[j]


@kernel
def _largest(values: np.ndarray, first: float) -> np.float32:
    """It compares integers, as a maximum of floats is not vectorised."""
    bits, largest = values.view(np.int32), _ordered(np.float32(first).view(np.int32))
    for j in range(len(bits)):
        largest = max(largest, _ordered(bits[j]))
    return np.int32(_ordered(largest)).view(np.float32)


@kernel
def _ordered(bits: np.int32) -> np.int32:
    """Between a float's bits and an integer that sorts as the float does. It is its own inverse."""
    return np.int32(bits ^ ((bits >> 31) & 0x7FFFFFFF))


@kernel
def _power_of_two(exponent: float) -> np.float32:
    """The C library's takes one number at a time. Here the whole part becomes the float's exponent bits."""
    whole = np.rint(exponent)
    rest, power = exponent - whole, np.float32(0)
    for coefficient in SERIES:
        power = power * rest + coefficient
    biased = np.float32(whole + BIAS).view(np.int32)
    return power * np.int32(biased << 23).view(np.float32)


@kernel
def _add_scaled(result: np.ndarray, vector: np.ndarray, factor: np.float32) -> None:
    for j in range(len(result)):
        result[j] += factor * vector[j]


@kernel
def _dot(left: np.ndarray, right: np.ndarray) -> np.float32:
    total = np.float32(0)
    for j in range(len(left)):
        total += left[j] * right[j]
    return total


@kernel
def _halves(vector: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return vector[: len(vector) // 2], vector[len(vector) // 2 :]
