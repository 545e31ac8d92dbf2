"""sentence-transformers: MiniLM on a triple's two texts, with in-batch negatives both ways."""

import time
from pathlib import Path
from typing import Any

import torch
from datasets import Dataset
from sentence_transformers import (
    SentenceTransformer,
    SentenceTransformerTrainer,
    SentenceTransformerTrainingArguments,
)
from sentence_transformers.sentence_transformer import losses
from transformers import TrainerCallback

from benchmarks.running import CORES, MINILM, serve


class Clock(TrainerCallback):
    def __init__(self) -> None:
        self.times: list[float] = []

    def on_step_end(self, *arguments: Any, **keywords: Any) -> None:
        self.times.append(time.perf_counter())


def speed(
    folder: str,
    data: str,
    steps: int,
    warm_up: int,
    precision: str,
    dropout: float = 0.0,
    mini_batch: int | None = None,
    attention: str = "eager",
) -> dict[str, Any]:
    """Triples a second. The trained model is left in `folder`/model."""
    torch.set_num_threads(CORES)
    texts = dict(line.split("\t") for line in (Path(data) / "entity2text.tsv").read_text().splitlines())
    triples = [line.split("\t") for line in (Path(data) / "train.tsv").read_text().splitlines()]
    pairs = Dataset.from_dict(
        {side: [texts[t[place]] for t in triples] for side, place in (("a", 0), ("b", 2))}
    )
    rates = {"hidden_dropout_prob": dropout, "attention_probs_dropout_prob": dropout}
    model = SentenceTransformer(
        MINILM, device="cpu", config_kwargs=rates, model_kwargs={"attn_implementation": attention}
    )
    model.max_seq_length = 50
    both = {"directions": ("query_to_doc", "doc_to_query"), "partition_mode": "per_direction"}
    if mini_batch:
        loss = losses.CachedMultipleNegativesRankingLoss(model, mini_batch_size=mini_batch, **both)
    else:
        loss = losses.MultipleNegativesRankingLoss(model, **both)
    arguments = SentenceTransformerTrainingArguments(
        folder,
        max_steps=steps,
        per_device_train_batch_size=128,
        learning_rate=5e-5,
        lr_scheduler_type="constant",
        max_grad_norm=0,
        optim="adamw_torch_fused",
        bf16=precision == "bf16",
        use_cpu=True,
        save_strategy="no",
        report_to="none",
        disable_tqdm=True,
    )
    clock = Clock()
    SentenceTransformerTrainer(model, arguments, pairs, loss=loss, callbacks=[clock]).train()
    model.save(str(Path(folder) / "model"), create_model_card=False)
    return {"rate": 128 * (steps - warm_up) / (clock.times[-1] - clock.times[warm_up - 1])}


if __name__ == "__main__":
    serve(speed)
