"""Find a question's document, and the place of the answer in it, from the document's token states.

    accelerate launch --config_file accelerate_config.yaml scripts/examples/answer_positions.py XQUAD_FOLDER

The folder has documents.jsonl (id, text), questions.jsonl (id, text) and answers.jsonl (document, question,
answer_start). A document and all of its questions go to one process, where it is encoded once.
"""

import argparse
from pathlib import Path

import pandas as pd
import torch
import torch.nn.functional as F
from torch import nn
from transformers import AutoTokenizer

import kglink


class Pointer(kglink.Dot):
    """Ranks documents by a dot product, and gives each token a logit for being where the answer starts."""

    def build(self, relations, dim):
        super().build(relations, dim)
        # Few weights, which start at no preference: a thousand questions are soon learned by heart.
        self.token, self.ask = nn.Linear(dim, 16), nn.Linear(dim, 16)
        self.context = nn.Conv1d(1, 1, kernel_size=31, padding=15, bias=False)
        for weight in (*self.ask.parameters(), self.context.weight):
            nn.init.zeros_(weight)

    def outputs(self, heads, relations, tails):
        # A token must be of the kind that the question's first words ask for, and stand near its other words.
        asked = self.ask((tails.states * tails.mask[..., None])[:, 1:4].sum(1) / 3)
        fits = torch.einsum("mlk,mk->ml", self.token(heads.states), asked)
        likeness = F.normalize(heads.states, dim=-1) @ F.normalize(tails.states, dim=-1).mT
        matched = likeness.masked_fill(~tails.mask[:, None], -1).amax(-1) * heads.mask
        return (fits + 30 * self.context(matched[:, None])[:, 0]).masked_fill(~heads.mask, -torch.inf)


class PositionLoss(kglink.Softmax):
    def of_outputs(self, outputs, extras):
        return F.cross_entropy(outputs, extras["position"], reduction="none")


class ExactStart(kglink.Metric):
    name = "exact_start"

    def of_outputs(self, outputs, extras):
        return outputs.argmax(-1) == extras["position"]


parser = argparse.ArgumentParser()
parser.add_argument("folder", type=Path)
parser.add_argument("--model", default="sentence-transformers/all-MiniLM-L6-v2")
parser.add_argument("--max-tokens", type=int, default=256)
parser.add_argument("--epochs", type=int, default=3)
options = parser.parse_args()

# An answer's position, from characters to tokens.
tokenizer = AutoTokenizer.from_pretrained(options.model)
documents = pd.read_json(options.folder / "documents.jsonl", lines=True, dtype=False).set_index("id")["text"]
tokens = {
    id: tokenizer(text, truncation=True, max_length=options.max_tokens) for id, text in documents.items()
}
answers = pd.read_json(options.folder / "answers.jsonl", lines=True, dtype=False)
answers["position"] = [tokens[row.document].char_to_token(row.answer_start) for row in answers.itertuples()]
within_reach = answers.dropna(subset="position").astype({"position": int})

pair = {
    "head": "document",
    "tail": "question",
    "file": within_reach,
    "extras": ["position"],
    "predict": "head",
}
pair |= {"columns": {"head": "document", "tail": "question"}, "split": {"valid": 0.1, "test": 0.1}}
graph = kglink.Graph.from_tables(
    {"document": "documents.jsonl", "question": "questions.jsonl"}, {"answers": pair}, data_dir=options.folder
)
encoders = {
    type: kglink.Transformer(options.model, ["text"], max_tokens=length, states=True, frozen=True, share="lm")
    for type, length in (("document", options.max_tokens), ("question", 32))
}
model = kglink.LinkPredictor(
    graph.schema, encoders, {"answers": kglink.Scorer(Pointer(), loss=PositionLoss())}
)
args = kglink.TrainingArguments(
    output="runs/answer-positions",
    epochs=options.epochs,
    order="by_head",
    batch_tokens=8 * options.max_tokens,
    negatives={"uniform": 0},
    monitor="exact_start",
)
metrics = kglink.Trainer(model, graph, args, metrics=[ExactStart()]).train()

if model.world.is_main:
    test, processes = metrics["test"], metrics["train"]["processes"]
    print(f"{len(answers) - len(within_reach)} answers lie past --max-tokens, and were left out")
    print(f"test MRR {test['mrr']:.3f} on {processes} processes; exact start {test['exact_start']:.3f}")

    question = "How many quadrangles make up the centre of the Chicago campus?"
    saved = kglink.LinkPredictor.from_pretrained("runs/answer-positions", custom=[Pointer])
    saved.add_entities("question", pd.DataFrame({"id": ["new"], "text": [question]}))
    document = saved.predict(tail="new", top_k=1)[0]["head"]
    position = int(saved.outputs([(document, "answers", "new")])[0].argmax())
    start = (tokens[document].token_to_chars(position) or (0,))[0]
    print(f"{question}\n{document}, from character {start}: {documents[document][start : start + 60]}")
