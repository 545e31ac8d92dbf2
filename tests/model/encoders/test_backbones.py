"""Architectures that differ from BERT, as tiny models of their real classes."""

import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import save_file

import kglink
from kglink.batching.collate import take
from tests.toy import WORDS

TEXTS = [" ".join(WORDS[n : n + length]) for n, length in enumerate([3, 1, 12, 11, 7])]
LAYERS = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 8}
SIZES = LAYERS | {"vocab_size": 40, "initializer_range": 0.3}
TRANSLATOR = {
    f"{part}_{key}": value
    for part in ("encoder", "decoder")
    for key, value in {"layers": 1, "attention_heads": 2, "ffn_dim": 8}.items()
} | {"vocab_size": 40, "d_model": 16, "scale_embedding": True, "pad_token_id": 0, "decoder_start_token_id": 0}


@pytest.fixture
def saved(transformer_folder, tmp_path):
    """Saves a model with the toy tokenizer, and returns its folder."""

    def save(model):
        model.eval().save_pretrained(tmp_path / "pretrained")
        transformers.AutoTokenizer.from_pretrained(transformer_folder).save_pretrained(
            tmp_path / "pretrained"
        )
        return tmp_path / "pretrained"

    return save


def built(folder, **arguments):
    encoder = kglink.Transformer(folder, **arguments)
    encoder.fit([])
    encoder.build(encoder.abilities.dim)
    return encoder


def encode(encoder):
    return encoder(take({"tokens": encoder.tokenize(TEXTS)}, np.arange(len(TEXTS)))).vectors


def assert_gives(folder, expected):
    """`expected` makes a vector [1, width] of one text's tokens. It holds after saving and loading, too."""
    encoder, loaded = built(folder).eval(), kglink.Transformer(folder)
    encoder.save_files(folder.parent / "files")
    loaded.fitted = encoder.fitted
    loaded.load_files(folder.parent / "files")
    loaded.build(encoder.abilities.dim)
    loaded.load_state_dict(encoder.state_dict())
    alone = torch.cat([expected(torch.tensor([row])) for row in encoder.tokenizer(TEXTS)["input_ids"]])
    for each in (encoder, loaded.eval()):
        torch.testing.assert_close(encode(each), alone, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("family", ["Marian", "Pegasus"])
@pytest.mark.parametrize("encoder_alone", [False, True])
def test_embeddings_keep_their_scale(family, encoder_alone, saved):
    model = transformers.AutoModel.from_config(getattr(transformers, f"{family}Config")(**TRANSLATOR))
    folder = saved(model.encoder if encoder_alone else model)
    assert_gives(folder, lambda tokens: model.encoder(tokens).last_hidden_state.mean(1))


def test_a_t5_without_its_decoder_works(saved):
    model = transformers.T5EncoderModel(
        transformers.T5Config(vocab_size=40, d_model=16, num_layers=1, d_ff=8)
    )
    assert_gives(saved(model), lambda tokens: model(tokens).last_hidden_state.mean(1))


def test_a_model_that_sees_its_padding_gets_none(saved):
    model = transformers.ConvBertModel(transformers.ConvBertConfig(**SIZES, embedding_size=16))
    assert_gives(saved(model), lambda tokens: model(tokens).last_hidden_state.mean(1))


def test_clip_gives_its_text_features(saved):
    text, vision = SIZES | {"bos_token_id": 2, "eos_token_id": 3}, LAYERS | {"image_size": 8, "patch_size": 4}
    config = transformers.CLIPConfig(text_config=text, vision_config=vision, projection_dim=12)
    model = transformers.CLIPModel(config)
    assert_gives(saved(model), lambda tokens: model.get_text_features(tokens).pooler_output)


@pytest.mark.parametrize("family", ["MPNet", "Bert"])
def test_gradient_checkpointing_runs_layers_again_for_the_same_gradients(family, saved):
    folder = saved(transformers.AutoModel.from_config(getattr(transformers, f"{family}Config")(**SIZES)))
    gradients, calls = [], []
    for recompute in (False, True):
        encoder = built(folder, gradient_checkpointing=recompute)
        attention = encoder.backbone.encoder.layer[0].attention
        torch.manual_seed(0)  # Dropout is on, and must be the same in the second run of a layer.
        loss = encode(encoder).sin().sum()
        attention.register_forward_pre_hook(lambda *_, recompute=recompute: calls.append(recompute))
        gradients.append(torch.autograd.grad(loss, encoder.backbone.get_input_embeddings().weight))
    torch.testing.assert_close(*gradients)
    assert set(calls) == {True}


def test_what_cannot_work_is_refused_by_name(saved):
    folder = saved(transformers.XLMModel(transformers.XLMConfig(vocab_size=40, emb_dim=16, n_layers=1)))
    with pytest.raises(kglink.InputError, match=r"gradient_checkpointing: .*'xlm'"):
        built(folder, gradient_checkpointing=True)
    save_file({"other": torch.zeros(1)}, folder / "model.safetensors")
    with pytest.raises(kglink.InputError, match=r"lacks (\d+) of \1 weights"):
        built(folder)
    with pytest.raises(kglink.InputError, match="'vit' does not read text"):
        built(saved(transformers.ViTModel(transformers.ViTConfig(**LAYERS))))
