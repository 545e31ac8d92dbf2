"""Reading the recipe of a sentence-transformers model from its files."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import hf_hub_download, try_to_load_from_cache
from huggingface_hub.errors import EntryNotFoundError, LocalEntryNotFoundError
from torch import Tensor

from kglink.distributed.sharded import load_tensors
from kglink.model.encoders.text.pooling import ACTIVATIONS, MODES
from kglink.model.encoders.text.recipes import Recipe
from kglink.model.integrity import reading
from kglink.support.console import warn
from kglink.support.files import read_json

# Older models switch each mode on by a key. Several are concatenated in this order.
MODE_KEYS = {
    "pooling_mode_cls_token": "cls",
    "pooling_mode_max_tokens": "max",
    "pooling_mode_mean_tokens": "mean",
    "pooling_mode_mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "pooling_mode_weightedmean_tokens": "weightedmean",
    "pooling_mode_lasttoken": "last",
}
DENSE_KEYS = ("in_features", "out_features", "bias", "activation_function")
# The settings of a transformer's module that change what it reads or gives.
UNFOLLOWED_KEYS = ("processing_kwargs", "query_expansion", "config_args", "config_kwargs")


@dataclass
class Modules:
    """What a model's files say of it. `weights` are those of the recipe's layers, in their order."""

    name: str
    revision: str | None
    recipe: Recipe = field(default_factory=Recipe)
    subfolder: str = ""  # Where its transformer is.
    weights: list[Tensor] = field(default_factory=list)
    pools_inside: bool = False  # Its transformer gives one vector for a text, and no module pools.

    def read(self) -> None:
        """Read sentence-transformers' files, if the model has them. Nothing that they name is imported."""
        if (modules := self._json("modules.json")) is None:
            return
        transformer, *rest = modules
        self.subfolder = transformer["path"]
        if _class_of(transformer) not in ("Transformer", "CLIPModel"):
            self._lacks(f"the module {transformer['type']}")
        self._read_transformer(self._json(self.subfolder, "sentence_bert_config.json") or {})
        for number, module in enumerate(rest):
            read = self._read_layer if number or self.pools_inside else self._read_pooling
            if not read(_class_of(module), module["path"]):
                self._lacks(f"its module {module['path']} ({module['type']})")
        settings = self._json("config_sentence_transformers.json") or {}
        self._read_prompts(settings)
        if settings.get("truncate_dim"):
            self.recipe.layers.append({"kind": "truncate", "most": settings["truncate_dim"]})

    def read_built_in(self, model: Any) -> None:
        """Take the pooling that is part of the model itself. CLIP projects the state of the end token."""
        if model.config.model_type == "clip":
            projection, self.recipe.pooling = model.text_projection.weight.detach(), ["last"]
            self.recipe.layers.insert(0, {"kind": "linear", "width": len(projection), "bias": False})
            self.weights.insert(0, projection)
        elif self.pools_inside:
            self._lacks(f"the pooling that is built into {model.config.model_type}")

    def _lacks(self, what: str) -> None:
        self.recipe.unsupported = self.recipe.unsupported or what

    def _read_transformer(self, settings: dict[str, Any]) -> None:
        self.recipe.lowercase = bool(settings.get("do_lower_case"))
        self.pools_inside = settings.get("module_output_name") == "sentence_embedding"
        if (task := settings.get("transformer_task", "feature-extraction")) != "feature-extraction":
            self._lacks(f"a head for {task}")
        if "message" in settings.get("modality_config", {}):
            self._lacks("a chat template")
        for key in filter(settings.get, UNFOLLOWED_KEYS):
            self._lacks(f"the {key} in sentence_bert_config.json")

    def _read_prompts(self, settings: dict[str, Any]) -> None:
        """An entity's one vector serves on both sides of a link, so the default prompt suits it best."""
        prompts = {name: text for name, text in (settings.get("prompts") or {}).items() if text}
        default = prompts.get(settings.get("default_prompt_name"), "")
        documents = (prompts[name] for name in ("document", "passage", "corpus") if name in prompts)
        self.recipe.prompt = default or next(documents, "")
        self.recipe.query_prompt = prompts.get("query", default)

    def _read_pooling(self, kind: str, folder: str) -> bool:
        if kind != "Pooling":
            return False
        settings = self._config(folder)
        modes = settings.get("pooling_mode") or [mode for key, mode in MODE_KEYS.items() if settings.get(key)]
        modes = [modes] if isinstance(modes, str) else modes or ["mean"]
        self.recipe.pooling = [mode.replace("lasttoken", "last") for mode in modes]
        self.recipe.pools_prompt = settings.get("include_prompt", True)
        return MODES.keys() >= set(self.recipe.pooling)

    def _read_layer(self, kind: str, folder: str) -> bool:
        """Returns whether kglink has such a layer."""
        if kind == "Dense":
            settings = self._config(folder)
            activation = settings.get("activation_function", "torch.nn.Tanh")
            others = [value for key, value in settings.items() if key not in DENSE_KEYS]
            is_usual = all(not value or value == "sentence_embedding" for value in others)
            name = activation.rpartition(".")[2]
            if not (is_usual and activation.startswith("torch.nn.") and name in ACTIVATIONS):
                return False
            weights = self._tensors(folder)
            linear = {"kind": "linear", "width": settings["out_features"], "bias": "linear.bias" in weights}
            self.recipe.layers += [linear, {"kind": name}]
            self.weights += [weights[key] for key in ("linear.weight", "linear.bias") if key in weights]
        elif kind == "LayerNorm":
            weights = self._tensors(folder)
            self.recipe.layers.append({"kind": "layer_norm"})
            self.weights += [weights["norm.weight"], weights["norm.bias"]]
        elif kind == "Normalize":
            self.recipe.layers.append({"kind": "normalize"})
        return kind in ("Dense", "LayerNorm", "Normalize", "Dropout")

    def _tensors(self, folder: str) -> dict[str, Tensor]:
        if not self._find(folder, "model.safetensors") and (old := self._find(folder, "pytorch_model.bin")):
            with reading(old):
                return torch.load(old, "cpu", weights_only=True)
        return load_tensors(self._required(folder, "model.safetensors"))

    def _json(self, *parts: str) -> Any:
        if not (path := self._find(*parts)):
            return None
        with reading(path):
            return read_json(path)

    def _config(self, folder: str) -> dict[str, Any]:
        with reading(path := self._required(folder, "config.json")):
            return read_json(path)

    def _required(self, *parts: str) -> Path:
        if not (path := self._find(*parts)):
            raise FileNotFoundError(f"it has no {Path(*parts)}")
        return path

    def _find(self, *parts: str) -> Path | None:
        file = Path(*parts)
        if file.is_absolute() or ".." in file.parts:
            raise ValueError(f"modules.json names {file}, which is outside the model")
        if Path(self.name).is_dir():
            return path if (path := self.name / file).exists() else None
        try:
            return Path(hf_hub_download(self.name, file.as_posix(), revision=self.revision))
        except LocalEntryNotFoundError as error:
            response = getattr(error.__cause__, "response", None)  # A mirror may answer with a bare 404.
            known_absent = try_to_load_from_cache(self.name, file.as_posix(), revision=self.revision)
            if not (known_absent or getattr(response, "status_code", None) == 404):
                warn(f"the Hub is out of reach, so {self.name} is used without any {file} that it may have")
        except EntryNotFoundError:
            pass
        return None


def _class_of(module: dict[str, Any]) -> str:
    """The name of one of sentence-transformers' own modules. A model's class of that name may differ."""
    package, _, name = module["type"].rpartition(".")
    return name if package.partition(".")[0] == "sentence_transformers" else ""
