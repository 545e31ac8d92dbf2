"""Names that a reader takes for one, but that are several entities or relations."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from kglink.data.importing.findings import Findings


def count_lookalikes(names: list[str], what: str, findings: Findings) -> None:
    """Count the groups among the distinct `names` that differ only in letter case or Unicode form."""
    texts = pa.array(names, pa.large_string())
    folded = pc.utf8_lower(pc.utf8_normalize(texts, "NFKD"))
    forms, counts = pc.value_counts(folded).flatten()
    shared = forms.filter(pc.greater(counts, 1))

    def examples() -> Iterator[str]:
        for form in shared:
            # Escaped, as two forms of one accented letter print alike.
            yield " and ".join(map(ascii, texts.filter(pc.equal(folded, form))[:2].to_pylist()))

    what = f"{what} that differ only in letter case or Unicode form"
    findings.count(what, len(shared), examples(), "They are kept apart.")
