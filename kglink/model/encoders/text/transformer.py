"""Any Hugging Face text encoder."""

import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor, nn

from kglink.batching.batch import Attached
from kglink.batching.collate import Inputs
from kglink.batching.sampler import Share
from kglink.data.entities import Entities
from kglink.data.graph import Graph
from kglink.data.ragged import Ragged
from kglink.distributed.world import World
from kglink.errors import InputError
from kglink.model.encoders.base import Abilities, Encoded, Encoder
from kglink.model.encoders.text.backbones import add_lora, load_empty, load_pretrained
from kglink.model.encoders.text.frozen import frozen_outputs
from kglink.model.encoders.text.layouts import Layout, first_position, layouts
from kglink.model.precision import Precision
from kglink.support.hashing import digest

ACTIVATIONS = 12  # Numbers that a layer keeps for each token and unit of its width, at the least.
# A call sets the tokenizer's limit, and the thread that collates queries may be in the middle of its own.
_TOKENIZING = threading.Lock()


class Transformer(Encoder):
    """A pretrained model over the text in `columns`, pooled, and projected where its width is not `dim`.

    Args:
        model: A name on the Hugging Face Hub, at `revision`, or a folder.
        prefix: Put before each text, for models that expect one, such as "query: ".
        frozen: Train only a projection. The model's outputs are then computed once and cached.
        lora: The rank of LoRA updates to train in place of the weights. `lora_alpha` defaults to twice it.
        gradient_checkpointing: Recompute each layer's activations in the backward pass, to save memory.
        dropout: Replaces the model's own dropout rates.
        states: Return each token's state too, for a decoder's `outputs`.
        chunk_tokens: The most tokens in one call of the model.
    """

    kind = "transformer"
    weight_arguments = ("model", "revision", "frozen", "lora", "lora_alpha", "dropout")

    def __init__(
        self,
        model: str = "sentence-transformers/all-MiniLM-L6-v2",
        columns: Sequence[str] = (),
        *,
        revision: str | None = None,
        max_tokens: PositiveInt = 64,
        pooling: Literal["mean", "cls", "max", "last"] = "mean",
        prefix: str = "",
        frozen: bool = False,
        lora: PositiveInt | None = None,
        lora_alpha: PositiveFloat | None = None,
        gradient_checkpointing: bool = False,
        dropout: Annotated[float, Field(ge=0, lt=1)] | None = None,
        states: bool = False,
        chunk_tokens: PositiveInt = 4096,
        share: str | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(columns, share=share, name=name)
        if frozen and lora:
            raise InputError("lora: a frozen model is not trained; set one of `frozen` and `lora`")
        self.model, self.revision, self.dropout = str(model), revision, dropout
        self.max_tokens, self.pooling, self.prefix, self.states = max_tokens, pooling, prefix, states
        self.frozen, self.lora, self.lora_alpha = frozen, lora, lora_alpha
        self.gradient_checkpointing, self.chunk_tokens = gradient_checkpointing, chunk_tokens

    @property
    def abilities(self) -> Abilities:
        abilities = Abilities(fine_tuned=not self.frozen, max_tokens=self.max_tokens, states=self.states)
        if "backbone" not in self._modules:
            return abilities
        if not self.frozen:
            layers = getattr(self.config, "num_hidden_layers", 12)
            kept = layers + ACTIVATIONS if self.gradient_checkpointing else layers * ACTIVATIONS
            abilities = abilities._replace(activations=kept * self.width, negatives=32)
        return abilities._replace(backbone=self.backbone, dim=self.width)

    def fit(self, entities: Sequence[Entities]) -> None:
        self._adopt(*load_pretrained(self.model, self.revision, self.dropout))

    def load_files(self, folder: Path) -> None:
        self._adopt(*load_empty(folder))

    def save_files(self, folder: Path) -> None:
        self.tokenizer.save_pretrained(folder)
        self.config.save_pretrained(folder)

    def _adopt(self, tokenizer: Any, model: Any) -> None:
        self.tokenizer, self.config = tokenizer, model.config
        self.backbone = model.get_encoder() if model.config.is_encoder_decoder else model
        self.width: int = model.config.hidden_size
        self.own_attention = self.attention = self.backbone.config._attn_implementation

    def build(self, dim: int) -> None:
        self.backbone.requires_grad_(not self.frozen)
        if self.lora:
            add_lora(self.backbone, self.lora, self.lora_alpha)
        if self.gradient_checkpointing:
            self.backbone.gradient_checkpointing_enable({"use_reentrant": False})
        self.projection: nn.Module = nn.Identity()
        if self.frozen or dim != self.width:
            # It starts out keeping angles, so training begins from what the model already knows.
            self.projection = linear = nn.Linear(self.width, dim, bias=False)
            (nn.init.eye_ if dim == self.width else nn.init.orthogonal_)(linear.weight)
        self.train(self.training)  # A pretrained model comes in evaluation mode.

    def count_weights(self, dim: int) -> tuple[int, int]:
        backbone = sum(weight.numel() for weight in self.backbone.parameters())
        projection = self.width * dim * (self.frozen or self.width != dim)
        return (projection, backbone) if self.frozen or self.lora else (projection + backbone, 0)

    def train(self, mode: bool = True) -> "Transformer":
        super().train(mode)
        if self.frozen and "backbone" in self._modules:
            self.backbone.eval()
        return self

    def prepare(self, entities: Entities) -> dict[str, np.ndarray | Ragged]:
        return {"tokens": self.tokenize(entities.texts(self.columns))}

    def cached_outputs(self, entities: Entities, graph: Graph, world: World, precision: Precision) -> Inputs:
        is_fixed = self.frozen and not self.states
        return frozen_outputs(self, entities, graph, world, precision) if is_fixed else {}

    def step_inputs(self, entities: Attached, share: Share, type: str) -> dict[str, Any]:
        """The `lengths`, as an array: it stays on the host, where reading it does not wait for a GPU."""
        mask = entities.inputs.get("tokens_mask")
        return {} if mask is None else {"lengths": mask.sum(1).numpy()}

    def tokenize(self, texts: list[str]) -> Ragged:
        return Ragged.from_lists(self._tokenize(texts, self.max_tokens))

    def truncated(self, texts: list[str]) -> int:
        return sum(len(row) > self.max_tokens for row in self._tokenize(texts, self.max_tokens + 1))

    def _tokenize(self, texts: list[str], limit: int) -> list[list[int]]:
        positions = getattr(self.config, "max_position_embeddings", None) or self.max_tokens
        if self.max_tokens > (most := min(positions, self.tokenizer.model_max_length)):
            raise InputError(f"max_tokens: {self.model} reads at most {most} (got {self.max_tokens})")
        texts = [self.prefix + text[: 64 * limit] for text in texts]  # Bounds the work on a very long text.
        with _TOKENIZING:
            rows = self.tokenizer(texts, truncation=True, max_length=limit, return_attention_mask=False)
        return [row or [self.tokenizer.eos_token_id or 0] for row in rows["input_ids"]]

    def cache_key(self) -> Any:
        vocabulary = digest(sorted(self.tokenizer.get_vocab().items()), self.tokenizer.tokenize("Aé b"))
        return [self.model, self.revision, vocabulary, self.max_tokens, self.prefix]

    def forward(self, inputs: dict[str, Tensor]) -> Encoded:
        """tokens [n, length], or the cached `pooled [n, width]` of a frozen model -> vectors [n, dim]."""
        encoded = Encoded(inputs["pooled"]) if "pooled" in inputs else self.read(inputs)
        return encoded._replace(vectors=self.projection(encoded.vectors))

    def read(self, inputs: dict[str, Any]) -> Encoded:
        """Run the model, in few calls with little padding, and pool: [n, length] -> [n, width]."""
        tokens, mask = inputs["tokens"], inputs["tokens_mask"]
        self._choose_attention(tokens.device)
        lengths = inputs["lengths"] if "lengths" in inputs else mask.sum(1).cpu().numpy()
        first = first_position(self.config)
        if self.lockstep:  # Under FSDP each call gathers all weights, so padding is the lesser cost.
            calls = layouts(lengths, self.chunk_tokens, pack=False, padding=1)
        else:
            calls = layouts(lengths, self.chunk_tokens, pack=first is not None)
        grids = [call.arrange(tokens, first or 0) for call in calls]
        places = np.concatenate([lengths[:0], *(call.texts for call in calls)]).argsort()
        back = torch.from_numpy(places).to(tokens.device, non_blocking=True)
        read = sum(words.numel() for words, _ in grids)
        self.tokens_read += read
        self.tokens_padded += read - int(lengths.sum())
        if self.lockstep:
            # Every process makes as many calls, and one at least. `back` drops what the fillers give, so
            # they add nothing to the gradients, but the backward pass still goes through them.
            for _ in range(max(self.lockstep.most(len(calls)), 1) - len(calls)):
                calls.append(Layout(np.array([0]), np.array([1]), (1, 1)))
                grids.append(calls[-1].arrange(tokens.new_zeros(1, 1), 0))

        pooled, states = [], []
        for call, arguments in zip(calls, self._arguments(grids), strict=True):
            hidden = call.by_text(self.backbone(**arguments).last_hidden_state.float())
            pooled.append(self._pool(hidden, own := call.mask(hidden.device)))
            if self.states:
                states.append(F.pad(hidden * own[..., None], (0, 0, 0, mask.shape[1] - own.shape[1])))
        if self.states:
            return Encoded(torch.cat(pooled)[back], torch.cat(states)[back], mask)
        return Encoded(torch.cat(pooled)[back])

    def _choose_attention(self, device: torch.device) -> None:
        """The model's own, which is SDPA for most, except to train in bf16 on a CPU.

        There SDPA's backward pass is so slow that plain products halve the time of a step.
        """
        is_slow = device.type == "cpu" and self.backbone.training and torch.is_autocast_enabled("cpu")
        if (wanted := "eager" if is_slow else self.own_attention) != self.attention:
            self.backbone.set_attn_implementation(wanted)
            self.attention = wanted

    def _arguments(self, grids: list[tuple[Tensor, dict[str, Tensor]]]) -> list[dict[str, Tensor]]:
        """Each call's arguments, with its tokens as the model takes them."""
        if self.lockstep:  # FSDP gathers the vocabulary only within a call of the model.
            return [others | {"input_ids": words.long()} for words, others in grids]
        # One lookup for all calls, or each would make its own gradient of the whole vocabulary.
        embedded = self._look_up(torch.cat([words.flatten() for words, _ in grids]))
        parts = zip(embedded.split([words.numel() for words, _ in grids]), grids, strict=True)
        return [others | {"inputs_embeds": flat.view(*words.shape, -1)} for flat, (words, others) in parts]

    def _look_up(self, tokens: Tensor) -> Tensor:
        """On a CPU, add only the used words' rows to the gradient: a whole one takes long to make."""
        words = self.backbone.get_input_embeddings()
        if not (isinstance(words, nn.Embedding) and words.weight.is_cpu and words.weight.grad is not None):
            return words(tokens)
        before, words.sparse = words.sparse, True
        try:
            return words(tokens)
        finally:
            words.sparse = before

    def _pool(self, states: Tensor, mask: Tensor) -> Tensor:
        """states [n, length, width], mask [n, length] -> [n, width]."""
        if self.pooling == "mean":
            return (states * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)
        if self.pooling == "max":
            return states.masked_fill(~mask[..., None], -torch.inf).amax(1)
        if self.pooling == "last":
            return states[torch.arange(len(states), device=states.device), mask.sum(1) - 1]
        return states[:, 0]
