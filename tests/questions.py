"""Tables of documents, questions and answers, for the example that finds an answer's position."""

import json

import numpy as np

from tests.toy import WORDS


def write_questions(folder):
    """In this data an answer starts at the one word that the question and its document have in common."""
    random, tables = np.random.default_rng(0), {"documents": [], "questions": [], "answers": []}
    for document in range(150):
        words = random.choice(WORDS, random.integers(6, 12), replace=False).tolist()
        tables["documents"].append({"id": f"d{document}", "text": " ".join(words)})
        for word in words[: 1 + document % 6]:
            tables["questions"].append({"id": (question := f"d{document}-{word}"), "text": word})
            tables["answers"].append(
                {"document": f"d{document}", "question": question, "answer_start": 6 * words.index(word)}
            )
    for name, rows in tables.items():
        (folder / f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
