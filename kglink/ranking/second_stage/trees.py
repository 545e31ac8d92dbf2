"""Growing the trees. They learn what to add to a candidate's logit, in a softmax over its shortlist."""

from typing import Any, NamedTuple

import numpy as np
import torch

from kglink.ranking.second_stage.shortlists import LOG_SOFTMAX, RELATION

MOST_TREES, PATIENCE = 400, 20
FEWEST_LEAVES, MOST_LEAVES, ANSWERS_A_LEAF = 6, 24, 400  # Large trees overfit a few thousand answers.
WEIGHTS = np.linspace(0, 2, 21).clip(min=0.01)  # Never 0, so that the first stage breaks the trees' ties.
SETTINGS = {
    "learning_rate": 0.1,
    "max_bin": 63,
    "feature_fraction": 0.5,
    "min_data_in_leaf": 20,
    "min_sum_hessian_in_leaf": 2,
    "lambda_l2": 30,
    "max_delta_step": 4,
    # A split on the relation overfits most easily.
    "cat_l2": 200,
    "cat_smooth": 100,
    "max_cat_threshold": 8,
    "feature_pre_filter": False,
    "metric": "None",
    "verbosity": -1,
    # With these, the trees do not depend on the number of threads.
    "deterministic": True,
    "force_col_wise": True,
}


class Examples(NamedTuple):
    """n candidates of some shortlists, whose rows stand together and have one number in `lists [n]`.

    A rival that was drawn with probability p stands for 1 / p rivals, and has the `offset` -log p.
    """

    features: np.ndarray
    lists: np.ndarray
    folds: np.ndarray
    is_answer: np.ndarray
    offsets: np.ndarray

    def where(self, marks: np.ndarray) -> "Examples":
        return Examples._make(column[marks] for column in self)


class ListLoss:
    """The cross-entropy of each answer against its list. As in ranking, other answers are no rivals."""

    def __init__(self, examples: Examples) -> None:
        _, self.starts, self.lists = np.unique(examples.lists, return_index=True, return_inverse=True)
        self.answers, self.offsets = np.flatnonzero(examples.is_answer), examples.offsets

    def __call__(self, logits: np.ndarray) -> float:
        _, own, totals = self._odds(logits)
        return float(np.log(totals / own).mean())

    def derivatives(self, logits: np.ndarray, _: Any) -> tuple[np.ndarray, np.ndarray]:
        """The first [n] and the second [n] by each logit."""
        rivals, own, totals = self._odds(logits)
        once, twice = (np.bincount(self.lists[self.answers], totals**-power)[self.lists] for power in (1, 2))
        first = rivals * once
        second = first - rivals * rivals * twice
        shares = own / totals
        first[self.answers], second[self.answers] = shares - 1, shares * (1 - shares)
        return first, second.clip(min=0)

    def _odds(self, logits: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Of the rivals [n], of the answers [a], and of each answer together with its rivals [a]."""
        logits = logits.astype(np.float64) + self.offsets
        odds = np.exp((logits - np.maximum.reduceat(logits, self.starts)[self.lists]).clip(min=-200))
        own, odds[self.answers] = odds[self.answers], 0
        return odds, own, own + np.add.reduceat(odds, self.starts)[self.lists[self.answers]]


class Trees:
    """A logit is the first stage's log-softmax times `weight`, plus what the trees in `text` say."""

    def __init__(self, text: str, weight: float) -> None:
        import lightgbm

        self.text, self.weight, self.booster = text, weight, lightgbm.Booster(model_str=text)

    def __call__(self, features: np.ndarray) -> np.ndarray:
        """features [n, f] -> logits [n]."""
        return self.weight * features[:, LOG_SOFTMAX].astype(np.float64) + self.predict(features)

    def contributions(self, features: np.ndarray) -> np.ndarray:
        """A candidate's features [f] -> their SHAP values [f]. With a constant, they sum to its logit."""
        found = self.predict(features[None], pred_contrib=True)[0, :-1]
        found[LOG_SOFTMAX] += self.weight * float(features[LOG_SOFTMAX])
        return found

    def predict(self, features: np.ndarray, **options: Any) -> np.ndarray:
        threads = torch.get_num_threads()
        return np.asarray(self.booster.predict(features, raw_score=True, num_threads=threads, **options))


def best_weight(examples: Examples, rest: np.ndarray | float = 0) -> float:
    """The weight of the first stage that fits best, beside the `rest [n]` of the logits."""
    loss, first = ListLoss(examples), examples.features[:, LOG_SOFTMAX]
    return float(min(WEIGHTS, key=lambda weight: loss(weight * first + rest)).round(2))


def grow(examples: Examples, fold: int) -> Trees:
    """Learn from the other folds, for as long as this one's loss falls."""
    import lightgbm

    own, held_out = examples.where(examples.folds != fold), examples.where(examples.folds == fold)
    weight, held_out_loss = best_weight(own), ListLoss(held_out)
    data = [
        lightgbm.Dataset(
            part.features, init_score=weight * part.features[:, LOG_SOFTMAX], categorical_feature=[RELATION]
        )
        for part in (own, held_out)
    ]
    leaves = min(max(int(own.is_answer.sum()) // ANSWERS_A_LEAF, FEWEST_LEAVES), MOST_LEAVES)
    of_this_fit = {"objective": ListLoss(own).derivatives, "num_leaves": leaves}
    booster = lightgbm.train(
        SETTINGS | of_this_fit | {"num_threads": torch.get_num_threads()},
        data[0],
        MOST_TREES,
        valid_sets=data[1:],
        feval=lambda logits, _: ("loss", held_out_loss(logits), False),
        callbacks=[lightgbm.early_stopping(PATIENCE, verbose=False)],
    )
    return Trees(booster.model_to_string(), weight)
