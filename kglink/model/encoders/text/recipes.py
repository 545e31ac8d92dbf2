"""How a pretrained model makes a text's vector. It is found out once, and then kept with the weights."""

from typing import Any

from pydantic import Field

from kglink.support.settings import Settings


class Recipe(Settings):
    """The defaults are those of a plain model, and of all models that the first release saved."""

    pooling: list[str] = Field(default_factory=lambda: ["mean"])
    layers: list[dict[str, Any]] = Field(default_factory=list)  # After the pooling; see `make_head`.
    unsupported: str = ""  # Something of its own that kglink cannot follow, in words.
    prompt: str = ""
    query_prompt: str = ""
    pools_prompt: bool = True
    lowercase: bool = False
    width: int | None = None  # That of the tokens' states, where it is not `hidden_size`.
    needs_ids: bool = False  # It gives other states for `inputs_embeds`, as it scales only its own lookups.
    sees_padding: bool = False  # Padding changes its states in spite of the mask, as in a convolution.

    @property
    def has_own_pooling(self) -> bool:
        return bool(self.pooling != ["mean"] or self.layers or self.unsupported or not self.pools_prompt)

    @property
    def shapes_weights(self) -> bool:
        """Whether an encoder's weights depend on whether it takes this pooling."""
        return len(self.pooling) > 1 or any(
            layer["kind"] in ("linear", "layer_norm") for layer in self.layers
        )

    def output_width(self, width: int) -> int:
        """That of its vectors, given that of the tokens' states."""
        width *= len(self.pooling)
        for layer in self.layers:
            width = layer.get("width", min(width, layer.get("most", width)))
        return width

    def describe(self, pooling: str | None, prefix: str | None) -> list[str]:
        """What an encoder with these arguments takes from the recipe, and which weights it leaves out."""
        own = ", ".join([f"{' and '.join(self.pooling)} pooling", *(layer["kind"] for layer in self.layers)])
        lines = []
        if pooling is None and self.has_own_pooling:
            lines.append(f"following its own {own}")
        elif self.shapes_weights:
            lines.append(f"`pooling: {pooling}` replaces its own {own}")
        if prefix is None and self.prompt:
            lines.append(f"texts begin with its prompt {self.prompt!r}")
        return lines
