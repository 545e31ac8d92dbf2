"""Trying a pretrained model on one text, as no list of what each architecture does stays complete."""

from typing import Any

import torch

from kglink.model.encoders.text.recipes import Recipe

PROBE_TOKENS, PROBE_PADDING = 7, 4


@torch.no_grad()
def probe(backbone: Any, config: Any, tokenizer: Any, recipe: Recipe) -> None:
    """Note in `recipe` which short cuts would change the model's plain result."""

    def states(**arguments: Any) -> torch.Tensor:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)  # Some, such as Reformer, draw numbers in any mode.
            return backbone(**arguments, return_dict=True).last_hidden_state[:, :PROBE_TOKENS]

    def differs(**arguments: Any) -> bool:
        return bool((states(**arguments) - plain).norm() > 1e-4 * plain.norm())

    words = sorted(set(tokenizer.get_vocab().values()) - set(tokenizer.all_special_ids))
    places = torch.arange(PROBE_TOKENS + PROBE_PADDING)[None]
    padded, mask = torch.tensor(words)[places * len(words) // 16], (places < PROBE_TOKENS).long()
    tokens = padded[:, :PROBE_TOKENS]
    plain = states(input_ids=tokens, attention_mask=mask[:, :PROBE_TOKENS])
    if plain.shape[:-1] != tokens.shape or not hasattr(backbone, "config"):
        raise ValueError("it does not give a state for each token in the usual way")
    if plain.shape[-1] != getattr(config, "hidden_size", None):
        recipe.width = plain.shape[-1]
    recipe.sees_padding = differs(input_ids=padded, attention_mask=mask)
    try:
        embedded, unchanged = (backbone.get_input_embeddings()(tokens) for _ in range(2))
        recipe.needs_ids = differs(inputs_embeds=embedded, attention_mask=mask[:, :PROBE_TOKENS])
        recipe.needs_ids |= not embedded.equal(unchanged)  # Autograd lets no one change a view in place.
    except Exception:  # Those that take no `inputs_embeds` fail in many ways.
        recipe.needs_ids = True
