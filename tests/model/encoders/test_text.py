import numpy as np
import pyarrow as pa
import pytest
import torch

import kglink
from kglink.batching.collate import take
from kglink.model.encoders.inputs import prepare_inputs
from kglink.model.encoders.text.layouts import layouts
from tests.pretend_gpu import DEVICE, PretendGpu
from tests.toy import WORDS

TEXTS = [" ".join(WORDS[n : n + length]) for n, length in enumerate([3, 0, 12, 1, 12, 7, 20, 2])]


def encode(encoder, texts, dim=16):
    entities = kglink.Entities(
        "e", pa.table({"id": list(map(str, range(len(texts)))), "text": texts}), "id", np.ones(len(texts))
    )
    encoder.columns = ["text"]
    encoder.fit([entities])
    encoder.build(dim)
    inputs = take(encoder.prepare(entities), np.arange(len(texts)))
    if isinstance(encoder, kglink.Ngrams):
        encoder.table.allocate(kglink.World(), seed=0)
        return encoder.eval().checked_call(inputs, dim).vectors
    return encoder.eval()(inputs)


POOLINGS = {
    "mean": lambda s: s.mean(0),
    "cls": lambda s: s[0],
    "max": lambda s: s.amax(0),
    "last": lambda s: s[-1],
}


@pytest.mark.parametrize("pooling", POOLINGS)
def test_chunks_give_what_each_text_gives_alone(transformer_folder, pooling):
    encoder = kglink.Transformer(
        transformer_folder, pooling=pooling, states=True, max_tokens=16, chunk_tokens=32
    )
    found = encode(encoder, TEXTS)
    for row, text in enumerate(TEXTS):
        tokens = encoder.tokenizer(text, truncation=True, max_length=16, return_tensors="pt")
        states = encoder.backbone(**tokens).last_hidden_state[0]
        torch.testing.assert_close(found.states[row][found.mask[row]], states, atol=1e-4, rtol=1e-4)
        torch.testing.assert_close(found.vectors[row], POOLINGS[pooling](states), atol=1e-4, rtol=1e-4)
    assert encoder.truncated(TEXTS) == 1


@pytest.mark.parametrize("family", ["T5", "GPT2", "DistilBert", "Roberta", "MPNet"])
def test_other_families_of_models_work(family, transformer_folder, tmp_path):
    import transformers

    sizes = {"vocab_size": 40, "hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    sizes = {"vocab_size": 40, "d_model": 16, "num_layers": 1, "d_ff": 8} if family == "T5" else sizes
    transformers.AutoModel.from_config(getattr(transformers, f"{family}Config")(**sizes)).save_pretrained(
        tmp_path
    )
    transformers.AutoTokenizer.from_pretrained(transformer_folder).save_pretrained(tmp_path)
    torch.manual_seed(0)
    together = encode(kglink.Transformer(tmp_path), TEXTS[:5], dim=8).vectors
    torch.manual_seed(0)
    alone = encode(kglink.Transformer(tmp_path), TEXTS[:1], dim=8).vectors
    assert together.shape == (5, 8)
    torch.testing.assert_close(together[:1], alone, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("pack", [False, True])
def test_calls_on_long_tailed_lengths_pad_little(pack):
    lengths = np.random.default_rng(0).lognormal(3, 0.9, 300).astype(int).clip(2, 256)
    calls = layouts(lengths, 1000, pack)
    assert sorted(np.concatenate([call.texts for call in calls])) == list(range(300))
    padded = [np.prod(call.shape) for call in calls]
    assert sum(lengths) > 0.9 * sum(padded) and max(padded) <= 1000
    assert any(call.starts is not None for call in calls) == pack


@pytest.mark.parametrize("family", ["Bert", "DistilBert", "Electra", "Roberta", "XLMRoberta"])
@pytest.mark.parametrize("attention", ["sdpa", "eager"])
def test_texts_that_share_a_row_do_not_see_each_other(family, attention, transformer_folder, tmp_path):
    import transformers

    sizes = {"vocab_size": 40, "hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
    config = getattr(transformers, f"{family}Config")(**sizes, initializer_range=0.5)
    transformers.AutoModel.from_config(config).save_pretrained(tmp_path)
    transformers.AutoTokenizer.from_pretrained(transformer_folder).save_pretrained(tmp_path)
    encoder, calls = kglink.Transformer(tmp_path, dropout=0, states=True, chunk_tokens=256), []
    encoder.fit([])
    encoder.build(16)
    encoder.backbone.set_attn_implementation(attention)
    encoder.backbone.register_forward_hook(lambda _, __, out: calls.append(out.last_hidden_state.shape))
    torch.manual_seed(0)
    tokens, mask = torch.randint(5, 40, (40, 20)), torch.arange(20) < torch.randint(1, 21, (40, 1))
    found, direction = encoder({"tokens": tokens, "tokens_mask": mask}), torch.randn(40, 16)
    assert len(calls) == 2 and calls[0][:2] == (8, 32)

    alone = [
        encoder.backbone(row[own][None]).last_hidden_state[0] for row, own in zip(tokens, mask, strict=True)
    ]
    torch.testing.assert_close(found.states[mask], torch.cat(alone), atol=1e-3, rtol=1e-3)
    words, pooled = encoder.backbone.get_input_embeddings().weight, torch.stack([s.mean(0) for s in alone])
    gradients = [torch.autograd.grad(each, words, direction)[0] for each in (found.vectors, pooled)]
    torch.testing.assert_close(*gradients, atol=1e-2, rtol=1e-3)

    encoder.chunk_tokens, lengths = None, mask.sum(1).numpy()
    calls.clear()
    with PretendGpu() as gpu:
        inputs = {"tokens": tokens.to(DEVICE), "tokens_mask": mask.to(DEVICE), "lengths": lengths}
        encoder.to(DEVICE)
        gpu.waits.clear()
        there = encoder(inputs).vectors
    torch.testing.assert_close(there, pooled, atol=1e-3, rtol=1e-3)
    assert len(calls) == 1 and (attention == "eager" or not gpu.waits)  # Eager attention copies a constant.


@pytest.mark.parametrize(("settings", "trained"), [({"frozen": True}, "projection"), ({"lora": 2}, "lora_")])
def test_frozen_and_lora_train_only_their_own_weights(transformer_folder, settings, trained):
    encoder = kglink.Transformer(transformer_folder, **settings)
    encode(encoder, TEXTS).vectors.square().sum().backward()
    names = [name for name, weight in encoder.named_parameters() if weight.grad is not None]
    assert names and all(trained in name for name in names)


def test_more_tokens_than_a_model_has_positions_are_refused(transformer_folder):
    with pytest.raises(kglink.InputError, match=r"max_tokens: .* reads at most 128"):
        encode(kglink.Transformer(transformer_folder, max_tokens=129), TEXTS)


def test_ngrams_know_a_word_by_its_parts():
    vectors = encode(
        kglink.Ngrams(),
        ["Straße connection", "CONNECTION, strasse!", "strasse connections", "zebra", ""],
        256,
    )
    cosines = torch.cosine_similarity(vectors[:1], vectors)
    assert cosines[1] > 0.9999 and 0.7 < cosines[2] < 0.99 and cosines[3].abs() < 0.3
    assert not vectors[4].any()


def test_text_is_tokenised_once_and_again_when_a_setting_changes(toy_graph, transformer_folder, monkeypatch):
    monkeypatch.setattr("kglink.model.encoders.inputs.SLICE_ROWS", 7)
    papers, calls, prepare = toy_graph.entities["paper"], [], kglink.Transformer.prepare
    monkeypatch.setattr(
        kglink.Transformer, "prepare", lambda self, part: calls.append(len(part)) or prepare(self, part)
    )
    for max_tokens, tokenised in [(9, 30), (9, 30), (10, 60)]:
        encoder = kglink.Transformer(transformer_folder, ["title"], max_tokens=max_tokens)
        encoder.fit([papers])
        found, expected = (
            prepare_inputs(encoder, papers, toy_graph)["tokens"],
            prepare(encoder, papers)["tokens"],
        )
        assert sum(calls) == tokenised
        assert np.array_equal(found.values, expected.values) and np.array_equal(
            found.offsets, expected.offsets
        )


def test_a_transformer_has_sdpa_attention_when_fitted_and_when_loaded(transformer_folder, tmp_path):
    fitted, loaded = kglink.Transformer(transformer_folder), kglink.Transformer(transformer_folder)
    fitted.fit([])
    fitted.save_files(tmp_path)
    loaded.load_files(tmp_path)
    assert [encoder.backbone.config._attn_implementation for encoder in (fitted, loaded)] == ["sdpa"] * 2


def test_only_bf16_training_on_a_cpu_does_without_sdpa(transformer_folder):
    encoder = kglink.Transformer(transformer_folder, dropout=0)
    encode(encoder, TEXTS)
    inputs = {
        "tokens": torch.arange(12).view(2, 6),
        "tokens_mask": torch.arange(6) < torch.tensor([[6], [5]]),
    }
    vectors = []
    for training, bf16, uses_sdpa in ((True, False, True), (True, True, False), (False, True, True)):
        with torch.profiler.profile() as profile, torch.autocast("cpu", torch.bfloat16, enabled=bf16):
            vectors.append(encoder.train(training)(inputs).vectors.float())
        assert any("scaled_dot_product" in event.name for event in profile.events()) == uses_sdpa
    torch.testing.assert_close(vectors[1], vectors[0], atol=0.05, rtol=0.05)


@pytest.mark.parametrize("frozen", [False, True])
def test_dropout_is_on_from_the_first_step_unless_frozen(transformer_folder, frozen):
    encoder = kglink.Transformer(transformer_folder, dropout=0.5, frozen=frozen)
    encoder.fit([])
    encoder.build(16)
    inputs = {"tokens": torch.arange(6)[None], "tokens_mask": torch.ones(1, 6, dtype=torch.bool)}
    assert torch.equal(encoder(inputs).vectors, encoder(inputs).vectors) == frozen
