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
from kglink.distributed.devices import is_gpu
from kglink.distributed.world import World
from kglink.errors import InputError
from kglink.model.encoders.base import Abilities, Encoded, Encoder
from kglink.model.encoders.catalogue_pass import tokens_at_once
from kglink.model.encoders.text.backbones import (
    add_lora,
    encoder_of,
    load_pretrained,
    most_tokens,
    recompute_activations,
)
from kglink.model.encoders.text.frozen import frozen_outputs
from kglink.model.encoders.text.layouts import GPU_SPARE_TOKENS, Layout, first_position, layouts
from kglink.model.encoders.text.pooling import fill_head, make_head, pool
from kglink.model.encoders.text.recipes import Recipe
from kglink.model.encoders.text.untrusted import load_empty
from kglink.model.precision import Precision
from kglink.support.console import note
from kglink.support.hashing import digest

ACTIVATIONS = 12  # Numbers that a layer keeps for each token and unit of its width, at the least.
# A call sets the tokenizer's limit, and the thread that collates queries may be in the middle of its own.
_TOKENIZING = threading.Lock()


class Transformer(Encoder):
    """A pretrained model over the text in `columns`, pooled, and projected where its width is not `dim`.

    Args:
        model: A name on the Hugging Face Hub, at `revision`, or a folder.
        pooling: By default a sentence-transformers model's own, with its dense layers and normalisation, and
            "mean" for other models. A value replaces all of those.
        prefix: Put before each text, such as "query: ". By default the model's own prompt, if it has one.
        frozen: Train only a projection. The model's outputs are then computed once and cached.
        lora: The rank of LoRA updates to train in place of the weights. `lora_alpha` defaults to twice it.
        gradient_checkpointing: Recompute each layer's activations in the backward pass, to save memory.
        dropout: Replaces the model's own dropout rates.
        states: Return each token's state too, for a decoder's `outputs`.
        chunk_tokens: The most tokens in one call of the model. By default 4,096 on a CPU and 32,768 on a GPU.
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
        pooling: Literal["mean", "cls", "max", "last"] | None = None,
        prefix: str | None = None,
        frozen: bool = False,
        lora: PositiveInt | None = None,
        lora_alpha: PositiveFloat | None = None,
        gradient_checkpointing: bool = False,
        dropout: Annotated[float, Field(ge=0, lt=1)] | None = None,
        states: bool = False,
        chunk_tokens: PositiveInt | None = None,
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
        head = self._modules.get("head")
        return abilities._replace(backbone=self.backbone, head=head, dim=self._pooled_width)

    @property
    def recipe(self) -> Recipe:
        """It is kept in `fitted`, so a saved model, a resume and a warm start all go on as they began."""
        return Recipe(**self.fitted)

    def fit(self, entities: Sequence[Entities]) -> None:
        tokenizer, model, modules = load_pretrained(self.model, self.revision, self.dropout)
        self.fitted = modules.recipe.model_dump() if self.fitted_before is None else self.fitted_before
        self._adopt(tokenizer, model)
        self._head_weights: list[Tensor] | None = modules.weights
        self._settle()

    def tie(self, leader: Any) -> None:
        super().tie(leader)
        if "projection" not in self._modules:
            self._settle()
        if self.recipe.shapes_weights and bool(self.pooling) != bool(leader.pooling):
            raise InputError(
                f"pooling: {self.model} has layers of its own after its pooling, so either all encoders that "
                f"share {self.share!r} must set `pooling`, or none"
            )

    def _settle(self) -> None:
        """Record what the open arguments came to. For a plain model, that is their defaults."""
        recipe = self.recipe
        if self.pooling is None and recipe.unsupported:
            raise InputError(
                f"model: {self.model} needs {recipe.unsupported}, which kglink cannot follow. "
                "To use its transformer alone, set `pooling`."
            )
        if self.pooling is None and not recipe.has_own_pooling:
            self.pooling = "mean"
        if self.prefix is None and not (recipe.prompt or recipe.query_prompt):
            self.prefix = ""
        self.arguments = self.arguments | {"pooling": self.pooling, "prefix": self.prefix}

    def load_files(self, folder: Path) -> None:
        self._adopt(*load_empty(folder))
        self._head_weights = None

    def save_files(self, folder: Path) -> None:
        self.tokenizer.save_pretrained(folder)
        self.config.save_pretrained(folder)

    def _adopt(self, tokenizer: Any, model: Any) -> None:
        self.tokenizer, self.config, self.backbone = tokenizer, model.config, encoder_of(model)
        self.width: int = self.recipe.width or model.config.hidden_size
        self.own_attention = self.attention = self.backbone.config._attn_implementation

    def build(self, dim: int) -> None:
        self.backbone.requires_grad_(not self.frozen)
        if self.lora:
            add_lora(self.backbone, self.lora, self.lora_alpha)
        if self.gradient_checkpointing:
            recompute_activations(self.backbone)
        self.head = self._make_head().requires_grad_(not (self.frozen or self.lora))
        if self._head_weights is not None:
            fill_head(self.head, self._head_weights)
            for line in self.recipe.describe(self.pooling, self.prefix):
                note(f"{self.model}: {line}")
        self.projection: nn.Module = nn.Identity()
        if (width := self._pooled_width) != dim or self.frozen:
            # It starts out keeping angles, so training begins from what the model already knows.
            self.projection = linear = nn.Linear(width, dim, bias=False)
            (nn.init.eye_ if dim == width else nn.init.orthogonal_)(linear.weight)
        self.train(self.training)  # A pretrained model comes in evaluation mode.

    def _make_head(self) -> nn.Sequential:
        """The layers after the model's own pooling. Those without weights may serve another that shares."""
        is_unused = self.pooling and self.recipe.shapes_weights
        return make_head([] if is_unused else self.recipe.layers, self.width * len(self.recipe.pooling))

    @property
    def _pooled_width(self) -> int:
        return self.width if self.pooling else self.recipe.output_width(self.width)

    def count_weights(self, dim: int) -> tuple[int, int]:
        with torch.device("meta"):
            head, width = self._make_head(), self._pooled_width
        pretrained = sum(weight.numel() for part in (self.backbone, head) for weight in part.parameters())
        projection = width * dim * (self.frozen or width != dim)
        return (projection, pretrained) if self.frozen or self.lora else (projection + pretrained, 0)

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

    def tokenize(self, texts: list[str], queries: bool = False) -> Ragged:
        return Ragged.from_lists(self._tokenize(texts, self.max_tokens, queries))

    def truncated(self, texts: list[str]) -> int:
        return sum(len(row) > self.max_tokens for row in self._tokenize(texts, self.max_tokens + 1))

    def _tokenize(self, texts: list[str], limit: int, queries: bool = False) -> list[list[int]]:
        if self.max_tokens > (most := most_tokens(self.config, self.tokenizer)):
            raise InputError(f"max_tokens: {self.model} reads at most {most} (got {self.max_tokens})")
        prompt = self._prompt(queries)
        texts = [prompt + text[: 64 * limit] for text in texts]  # Bounds the work on a very long text.
        if self.recipe.lowercase:
            texts = [text.lower() for text in texts]
        with _TOKENIZING:
            rows = self.tokenizer(texts, truncation=True, max_length=limit, return_attention_mask=False)
        return [row or [self.tokenizer.eos_token_id or 0] for row in rows["input_ids"]]

    def _prompt(self, queries: bool) -> str:
        if self.prefix is not None:
            return self.prefix
        return self.recipe.query_prompt if queries else self.recipe.prompt

    def _unpooled(self, queries: bool) -> int:
        """How many tokens at a text's start are left out of the pooling: the prompt's, in some models."""
        if self.pooling or self.recipe.pools_prompt or not self._prompt(queries):
            return 0
        (tokens,) = self._tokenize([""], self.max_tokens, queries)
        return len(tokens) - (tokens[-1] in self.tokenizer.all_special_ids)

    def cache_key(self) -> Any:
        vocabulary = digest(sorted(self.tokenizer.get_vocab().items()), self.tokenizer.tokenize("Aé b"))
        return [self.model, self.revision, vocabulary, self.max_tokens, self.prefix]

    def forward(self, inputs: dict[str, Tensor]) -> Encoded:
        """tokens [n, length], or the cached `pooled [n, width]` of a frozen model -> vectors [n, dim]."""
        encoded = Encoded(inputs["pooled"]) if "pooled" in inputs else self.read(inputs)
        return encoded._replace(vectors=self.projection(encoded.vectors))

    def read(self, inputs: dict[str, Any]) -> Encoded:
        """Run the model, in few calls with little padding, and pool: [n, length] -> [n, pooled width]."""
        tokens, mask, recipe = inputs["tokens"], inputs["tokens_mask"], self.recipe
        self._choose_attention(tokens.device)
        lengths = inputs["lengths"] if "lengths" in inputs else mask.sum(1).cpu().numpy()
        first = first_position(self.config)
        calls = self._layouts(lengths, tokens.device, pack=first is not None)
        grids = [call.arrange(tokens, first) for call in calls]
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
                grids.append(calls[-1].arrange(tokens.new_zeros(1, 1), first))

        pooled, states, unpooled = [], [], self._unpooled("is_query" in inputs)
        modes = [self.pooling] if self.pooling else recipe.pooling
        for call, arguments in zip(calls, self._arguments(grids), strict=True):
            hidden = call.by_text(self.backbone(**arguments, return_dict=True).last_hidden_state.float())
            pooled.append(pool(hidden, own := call.mask(hidden.device), modes, unpooled))
            if self.states:
                states.append(F.pad(hidden * own[..., None], (0, 0, 0, mask.shape[1] - own.shape[1])))
        vectors = torch.cat(pooled)[back]
        if self.pooling is None:
            vectors = self.head(vectors).float()
        return Encoded(vectors, torch.cat(states)[back], mask) if self.states else Encoded(vectors)

    def _layouts(self, lengths: np.ndarray, device: torch.device, pack: bool) -> list[Layout]:
        most_tokens = self.chunk_tokens or tokens_at_once(device)
        if self.recipe.sees_padding:
            return layouts(lengths, most_tokens, pack=False, padding=0)
        if self.lockstep:  # Under FSDP each call gathers all weights, so padding is the lesser cost.
            return layouts(lengths, most_tokens, pack=False, padding=1)
        return layouts(lengths, most_tokens, pack, spare=GPU_SPARE_TOKENS if is_gpu(device) else 0)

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
        # FSDP gathers the vocabulary only within a call of the model.
        if self.lockstep or self.recipe.needs_ids:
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
