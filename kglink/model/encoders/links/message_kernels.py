"""The mean of messages, compiled for the CPU. It never holds a vector for each link, as torch would.

`MeanOfMessages` says what the arrays are. Those that are written to start as zeros.
"""

import numba
import numpy as np

from kglink.model.kernel_loading import OPTIONS

kernel = numba.njit(**OPTIONS)


@kernel
def forward(
    sources: np.ndarray,
    scales: np.ndarray,
    shifts: np.ndarray,
    edges: np.ndarray,
    labels: np.ndarray,
    shares: np.ndarray,
    means: np.ndarray,
) -> None:
    for i in range(len(labels)):
        source, scale, shift = sources[edges[0, i]], scales[labels[i]], shifts[labels[i]]
        mean, share = means[edges[1, i]], shares[edges[1, i]]
        for j in range(len(mean)):
            mean[j] += share * (source[j] * scale[j] + shift[j])


@kernel
def backward(
    sources: np.ndarray,
    scales: np.ndarray,
    edges: np.ndarray,
    labels: np.ndarray,
    shares: np.ndarray,
    of_means: np.ndarray,
    to_sources: np.ndarray,
    to_scales: np.ndarray,
    to_shifts: np.ndarray,
) -> None:
    for i in range(len(labels)):
        gradient, share = of_means[edges[1, i]], shares[edges[1, i]]
        _add_product(to_sources[edges[0, i]], gradient, scales[labels[i]], share)
        _add_product(to_scales[labels[i]], gradient, sources[edges[0, i]], share)
        to_shift = to_shifts[labels[i]]
        for j in range(len(gradient)):
            to_shift[j] += share * gradient[j]


@kernel
def _add_product(total: np.ndarray, left: np.ndarray, right: np.ndarray, share: np.float32) -> None:
    for j in range(len(total)):
        total[j] += share * left[j] * right[j]
