"""Texts that an encoder cannot read, or not whole."""

from kglink.model.encoders.inputs import slices
from kglink.model.link_model import LinkModel


def text_warnings(model: LinkModel, most: int | None = None) -> list[str]:
    """The empty and truncated texts of a fitted model, among all of a type or its first `most`."""
    warnings = []
    for type, encoder in model.each_encoder():
        if not (limit := encoder.abilities.max_tokens):
            continue
        entities, read, empty, truncated = encoder.aliased(model.graph.entities[type]), 0, 0, 0
        for part in slices(entities.slice(0, most or len(entities))):
            texts = part.texts(encoder.columns)
            read, truncated = read + len(texts), truncated + encoder.truncated(texts)
            empty += sum(not text.strip() for text in texts)
        key, among = model.key_of(type, encoder), f"{'' if read == len(entities) else 'the first '}{read:,}"
        if empty:
            warnings.append(f"{key}: {empty:,} of {among} texts are empty")
        if truncated:
            warnings.append(f"{key}: {truncated:,} of {among} texts are truncated at max_tokens={limit}")
    return warnings
