"""The automatic `n3` rises where training triples echo each other and validation triples do not."""

import numpy as np
import pytest

from kglink.data import echoes
from tests.toy import toy_trainer

ENTITIES, LINKED, MIRRORED, HELD_OUT = 300, 3000, 1000, 400


def trainer_for(folder, together):
    """Half of the triples are echoes. If `together`, training never joins a validation triple's ends."""
    random = np.random.default_rng(0)
    ends = random.permutation(np.transpose(np.triu_indices(ENTITIES, 1)))[:LINKED].tolist()
    triples = [(h, "likes", t) for h, t in ends] + [(t, "knows", h) for h, t in ends[-MIRRORED:]]
    if not together:
        triples = [triples[row] for row in random.permutation(len(triples))]
    folder.mkdir()
    for split, rows in {"valid": triples[:HELD_OUT], "train": triples[HELD_OUT:]}.items():
        (folder / f"{split}.tsv").write_text("".join(f"e{h}\t{r}\te{t}\n" for h, r, t in rows))
    return toy_trainer(folder, f"output={folder / 'run'}", "wandb.mode=disabled")


def test_only_a_split_that_keeps_two_entities_links_together_raises_n3(tmp_path, monkeypatch):
    monkeypatch.setattr(echoes, "CHUNK", 700)
    at_random, together = (trainer_for(tmp_path / str(way), way) for way in (False, True))
    share = 2 * MIRRORED / (LINKED + MIRRORED - HELD_OUT)
    assert echoes.missing_echoes(at_random.graph) == 0
    assert echoes.missing_echoes(together.graph) == pytest.approx(share)
    assert together.args.n3 - at_random.args.n3 == pytest.approx(0.1 * share, abs=0.001)
