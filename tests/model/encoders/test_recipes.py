"""A sentence-transformers model gives its own vectors, and goes on doing so once it is saved."""

import contextlib
import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
import torch
import torch.nn.functional as F
from huggingface_hub.errors import LocalEntryNotFoundError
from safetensors.torch import save_file
from transformers import AutoModel, AutoTokenizer

import kglink
from kglink.batching.collate import take
from kglink.model.encoders.text import sentence_modules
from kglink.support.files import read_json, write_json
from tests.formats.make import continued_losses, predictions
from tests.toy import WORDS, toy_trainer, write_toy

TEXTS = [" ".join(WORDS[n : n + length]) for n, length in enumerate([3, 1, 12, 12, 7, 20])]
WEIGHT, BIAS = torch.linspace(-1, 1, 8 * 16).view(8, 16).sin(), torch.linspace(-1, 1, 8)
DENSE = (
    "Dense",
    {"in_features": 16, "out_features": 8, "activation_function": "torch.nn.modules.activation.Tanh"},
    {"linear.weight": WEIGHT, "linear.bias": BIAS},
)
LAYER_NORM = ("LayerNorm", {"dimension": 8}, {"norm.weight": 1 + BIAS, "norm.bias": BIAS})
NORMALIZE = ("Normalize", None, None)
PROMPTS = {"prompts": {"query": "baran badil ", "document": "kodil "}}
RELEASED = Path(__file__).parents[2] / "formats" / "model-1-checkpoint-1"


def pooling(**settings):
    return "Pooling", {"word_embedding_dimension": 16} | settings, None


CLS = pooling(pooling_mode_cls_token=True, pooling_mode_mean_tokens=False)


def add_modules(folder, *modules, **settings):
    """Make the transformer in `folder` a sentence-transformers model."""
    listed = []
    for number, (kind, config, weights) in enumerate([("Transformer", None, None), *modules]):
        path, kind = f"{number}_{kind}" if number else "", f"sentence_transformers.models.{kind}"
        listed.append({"idx": number, "name": str(number), "path": path, "type": kind})
        if config:
            (folder / path).mkdir(exist_ok=True)
            write_json(folder / path / "config.json", config)
        if weights:
            save_file(
                {key: weight.clone() for key, weight in weights.items()}, folder / path / "model.safetensors"
            )
    write_json(folder / "modules.json", listed)
    write_json(folder / "sentence_bert_config.json", {"max_seq_length": 64})
    write_json(folder / "config_sentence_transformers.json", settings)
    return folder


@pytest.fixture
def bert(transformer_folder, tmp_path):
    return shutil.copytree(transformer_folder, tmp_path / "bert")


@torch.no_grad()
def vectors(folder, queries=False, **arguments):
    encoder = kglink.Transformer(folder, **arguments)
    encoder.fit([])
    encoder.build(encoder.abilities.dim)
    inputs = {"tokens": encoder.tokenize(TEXTS, queries)}
    inputs |= {"is_query": np.ones(len(TEXTS), bool)} if queries else {}
    return encoder.eval()(take(inputs, np.arange(len(TEXTS)))).vectors


@torch.no_grad()
def one_by_one(folder, pool, prompt=""):
    tokenizer, model = AutoTokenizer.from_pretrained(folder), AutoModel.from_pretrained(folder)
    states = (model(**tokenizer(prompt + text, return_tensors="pt")).last_hidden_state[0] for text in TEXTS)
    return torch.stack([pool(each) for each in states])


def assert_close(found, expected):
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-4)


def dense(states):
    return torch.tanh(WEIGHT @ states[0] + BIAS)


def by_position(states):
    places = torch.arange(1.0, len(states) + 1)
    return places @ states / places.sum()


# The modules, the model's settings, a text's vector from its states, and the prompt before each text.
MODELS = {
    "like BGE": ([CLS, NORMALIZE], {}, lambda s: s[0] / s[0].norm(), ""),
    "like Qwen3": (
        [pooling(pooling_mode="lasttoken")],
        {"prompts": {"query": "kodil "}},
        lambda s: s[-1],
        "",
    ),
    "like LaBSE": ([CLS, DENSE, NORMALIZE], {}, lambda s: F.normalize(dense(s), dim=0), ""),
    "layer norm": ([CLS, DENSE, LAYER_NORM], {}, lambda s: F.layer_norm(dense(s), [8], 1 + BIAS, BIAS), ""),
    "two modes": ([pooling(pooling_mode=["max", "cls"])], {}, lambda s: torch.cat([s.amax(0), s[0]]), ""),
    "weighted": ([pooling(pooling_mode="weightedmean")], {}, by_position, ""),
    "root": ([pooling(pooling_mode="mean_sqrt_len_tokens")], {}, lambda s: s.sum(0) / len(s) ** 0.5, ""),
    "truncated": ([CLS], {"truncate_dim": 5}, lambda s: s[0, :5], ""),
    "document prompt": ([pooling()], PROMPTS, lambda s: s.mean(0), "kodil "),
    "unpooled prompt": ([pooling(include_prompt=False)], PROMPTS, lambda s: s[2:].mean(0), "kodil "),
}


@pytest.mark.parametrize("name", MODELS)
def test_a_model_gives_its_own_vectors(name, bert):
    modules, settings, pool, prompt = MODELS[name]
    assert_close(vectors(add_modules(bert, *modules, **settings)), one_by_one(bert, pool, prompt))


@pytest.mark.parametrize("name", MODELS)
def test_sentence_transformers_gives_the_same_vectors(name, bert, tmp_path):
    """The library comes with the extra `bench`. It writes the model again, in its present format."""
    library = pytest.importorskip("sentence_transformers")
    modules, settings, *_ = MODELS[name]
    model = library.SentenceTransformer(str(add_modules(bert, *modules, **settings)), device="cpu")
    model.save(str(tmp_path / "again"), create_model_card=False)
    for folder in (bert, tmp_path / "again"):
        assert_close(vectors(folder), model.encode_document(TEXTS, convert_to_tensor=True))
        assert_close(vectors(folder, queries=True), model.encode_query(TEXTS, convert_to_tensor=True))


def test_queries_get_the_query_prompt_and_a_default_prompt_comes_first(bert):
    add_modules(bert, pooling(include_prompt=False), **PROMPTS)
    expected = one_by_one(bert, lambda states: states[3:].mean(0), "baran badil ")
    assert_close(vectors(bert, queries=True), expected)
    add_modules(bert, pooling(include_prompt=False), **PROMPTS, default_prompt_name="query")
    assert_close(vectors(bert), expected)


def test_the_config_overrides_the_model_even_with_the_usual_values(bert, capsys):
    add_modules(bert, CLS, DENSE, NORMALIZE, **PROMPTS)
    assert_close(vectors(bert, pooling="mean", prefix=""), one_by_one(bert, lambda states: states.mean(0)))
    assert "replaces its own cls pooling" in capsys.readouterr().err
    assert_close(vectors(bert, pooling="max"), one_by_one(bert, lambda states: states.amax(0), "kodil "))
    expected = one_by_one(bert, lambda states: F.normalize(dense(states), dim=0), "mimok ")
    assert_close(vectors(bert, prefix="mimok "), expected)


@pytest.mark.parametrize(
    ("modules", "named"),
    [
        ([("CNN", None, None), CLS], "1_CNN"),
        ([CLS, ("Dense", DENSE[1] | {"use_residual": True}, DENSE[2])], "2_Dense"),
        ([CLS, ("Dense", DENSE[1] | {"activation_function": "theirs.Tanh"}, DENSE[2])], "2_Dense"),
    ],
)
def test_a_module_that_cannot_be_followed_is_refused_unless_pooling_is_set(modules, named, bert):
    add_modules(bert, *modules)
    with pytest.raises(kglink.InputError, match=f"{named}.*set `pooling`"):
        vectors(bert)
    assert_close(vectors(bert, pooling="cls"), one_by_one(bert, lambda states: states[0]))


@pytest.mark.parametrize("file", ["1_Pooling/config.json", "2_Dense/model.safetensors", "tokenizer.json"])
def test_a_pretrained_model_that_lacks_a_file_is_refused(file, bert):
    (add_modules(bert, CLS, DENSE) / file).unlink()
    with pytest.raises(kglink.InputError, match=file):
        vectors(bert)


def test_files_that_the_hub_cannot_be_asked_for_are_not_passed_over_in_silence(monkeypatch, capsys):
    def offline(*_, **__):
        raise LocalEntryNotFoundError("offline")

    monkeypatch.setattr(sentence_modules, "hf_hub_download", offline)
    sentence_modules.Modules("owner/never-cached", None).read()
    assert "without any modules.json" in " ".join(capsys.readouterr().err.split())


@pytest.mark.parametrize("frozen", [False, True])
def test_a_run_and_its_model_keep_the_recipe_that_they_began_with(frozen, bert, tmp_path):
    config = write_toy(tmp_path, add_modules(bert, CLS, DENSE, NORMALIZE, **PROMPTS))
    settings = ["dim=8", *(f"entities.{type}.encoders.0.frozen={frozen}" for type in ("paper", "topic"))]
    settings += [] if frozen else ["pairs.about.query={encoder: text}"]
    toy_trainer(config, *settings, "train.max_steps=2").train()
    add_modules(bert, pooling(), DENSE)
    trainer = toy_trainer(config, *settings, "train.max_steps=3")
    assert trainer.train()["train"]["resumed_from"] == 2
    shutil.rmtree(bert)

    model = kglink.LinkPredictor.from_pretrained(tmp_path / "run")
    assert model.predict("p3", "about") == trainer.model.predict("p3", "about")
    encoder = model.encoders["topic"]["text"]
    linear = encoder.head[0]
    assert linear.weight.equal(WEIGHT) == frozen
    with torch.no_grad():
        states = encoder.backbone(**encoder.tokenizer("kodil " + TEXTS[0], return_tensors="pt"))[0]
        expected = encoder.projection(F.normalize(torch.tanh(linear(states[:, 0]))))
    model.add_entities("topic", pa.table({"id": ["new"], "label": TEXTS[:1]}))
    with model.catalogue() as catalogue:
        assert_close(catalogue.of_encoder("topic", "text").local[-1:], expected)


def test_what_the_first_release_saved_keeps_mean_pooling(tmp_path):
    sample = shutil.copytree(RELEASED, tmp_path / "sample")
    add_modules(sample / "bert", CLS, DENSE, NORMALIZE, **PROMPTS)
    expected = read_json(sample / "expected.json")
    assert continued_losses(sample, tmp_path) == pytest.approx(expected["losses"], rel=1e-3)
    assert predictions(sample)["candidates"] == pytest.approx(expected["candidates"], abs=1e-4)

    with contextlib.chdir(sample):
        trainer = toy_trainer("config.yaml", "train.warm_start=run", "output=warm", "train.max_steps=1")
        trainer.train()
    encoder = kglink.LinkPredictor.from_pretrained(sample / "warm").encoders["topic"]["text"]
    inputs = take({"tokens": encoder.tokenize(TEXTS[:1])}, np.arange(1))
    states = encoder.backbone(**encoder.tokenizer(TEXTS[0], return_tensors="pt"))[0]
    assert_close(encoder.read(inputs).vectors, states.mean(1))
