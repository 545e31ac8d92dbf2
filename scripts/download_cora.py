"""Cora's tables, from the files that Planetoid publishes. `download.py` checks what comes out."""

import io
import pickle
import random
from collections.abc import Iterable
from typing import Any

VALID_SHARE, TEST_SHARE = 0.05, 0.1
Link = tuple[int, int]


class SparseRows:
    """Takes the attributes of a pickled SciPy matrix, whose class has moved since."""

    indices: Any
    indptr: Any

    def rows(self) -> list[list[int]]:
        """The columns that are filled in each row."""
        ends = zip(self.indptr[:-1], self.indptr[1:], strict=True)
        return [sorted(self.indices[start:stop].tolist()) for start, stop in ends]


class PlainData(pickle.Unpickler):
    """A pickle can name any function to call, so only what makes arrays, lists and dicts is allowed."""

    def find_class(self, module: str, name: str) -> Any:
        if name == "csr_matrix":
            return SparseRows
        allowed = {
            "numpy": ("ndarray", "dtype", "_reconstruct"),
            "collections": ("defaultdict",),
            "__builtin__": ("list", "object"),
            "copy_reg": ("_reconstructor",),
            "_codecs": ("encode",),
        }
        package = module.partition(".")[0]
        if name not in allowed.get(package, ()):
            raise ValueError(f"a pickle asks for {module}.{name}, which is not plain data")
        return super().find_class(module, name)


def papers(allx: bytes, tx: bytes, test_index: bytes) -> bytes:
    """The first papers are in `allx`. The others are in `tx`, in the order of `test_index`."""
    words = dict(enumerate(_unpickle(allx).rows()))
    words |= zip(map(int, test_index.split()), _unpickle(tx).rows(), strict=True)
    lines = (f"p{paper}\t" + "|".join(f"w{word}" for word in words[paper]) for paper in sorted(words))
    return _text(["id\twords", *lines])


def links(name: str, graph: bytes) -> bytes:
    """The table of a split, such as `valid`, or of its false pairs, such as `valid_negatives`."""
    cited = _unpickle(graph)
    true = {(min(a, b), max(a, b)) for a, others in cited.items() for b in others if a != b}
    test, held_out = int(TEST_SHARE * len(true)), int(TEST_SHARE * len(true)) + int(VALID_SHARE * len(true))

    generator = random.Random(0)
    shuffled = sorted(true)
    generator.shuffle(shuffled)
    false: set[Link] = set()
    while len(false) < held_out:
        first, second = sorted(generator.sample(range(len(cited)), 2))
        if (first, second) not in true:
            false.add((first, second))
    negatives = sorted(false)
    generator.shuffle(negatives)

    tables = {
        "test": shuffled[:test],
        "valid": shuffled[test:held_out],
        "train": shuffled[held_out:],
        "test_negatives": negatives[:test],
        "valid_negatives": negatives[test:],
    }
    return _text(["head\ttail", *(f"p{head}\tp{tail}" for head, tail in tables[name])])


def _unpickle(data: bytes) -> Any:
    try:
        return PlainData(io.BytesIO(data), encoding="latin1").load()  # Python 2 wrote them.
    except (pickle.UnpicklingError, EOFError) as error:
        raise ValueError(f"not a whole pickle: {error}") from error


def _text(lines: Iterable[str]) -> bytes:
    return "".join(f"{line}\n" for line in lines).encode()
