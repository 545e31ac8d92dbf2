"""The few settings that are worth a search. A trial multiplies their usual values by its factors."""

from collections.abc import Mapping
from typing import NamedTuple

from kglink.config import Config
from kglink.tuning.auto.choices import Choice, Keys, applied
from kglink.tuning.auto.trial import Trial


class Knob(NamedTuple):
    """The `usual` value of each of its settings, the range of its factor, and the one to try `first`."""

    usual: dict[Keys, float]
    low: float
    high: float
    first: float


def knobs_of(trial: Trial, config: Config) -> dict[str, Knob]:
    """Those that the trial's model has and its `config` leaves open, the most important first."""
    args, model = trial.args, trial.model
    rates: dict[Keys, float] = {
        ("train", "learning_rate", part): rate for part, rate in args.learning_rate if rate
    }
    of_adagrad = {keys: rate for keys, rate in rates.items() if keys[-1] in ("tables", "words", "relations")}
    of_adamw = {keys: rate for keys, rate in rates.items() if keys[-1] == "networks"}
    temperatures: dict[Keys, float] = {}
    for name, scorers in model.scorers.items():
        for number, scorer in enumerate(scorers) if name in config.pairs else ():
            place = ("scorers", number) if config.pairs[name].scorers else ()
            # A key of a pair's own would end its use of the scorers of `edges`.
            if scorer.normalize and (place or not config.edges):
                temperatures["pairs", name, *place, "temperature"] = scorer.temperature
    is_penalised = any(not scorer.normalize for _, scorer in model.each_scorer())
    has_tables = any(encoder.abilities.table_rows for _, encoder in model.each_encoder())
    # A short trial of a small model overfits less than the final run will, so `n3` is lowered less.
    knobs = {
        "n3": Knob({("train", "n3"): args.n3 or 0} if is_penalised else {}, 0.4, 16, 3),
        "temperature": Knob(temperatures, 0.5, 5, 2),
        "rate of networks": Knob(of_adamw if temperatures else {}, 0.1, 8, 3),
        "rate of tables": Knob(of_adagrad if has_tables else {}, 0.2, 4, 0.5 if is_penalised else 2),
    }
    open_knobs = {}
    for name, knob in knobs.items():
        _, taken = applied(config, [Choice(keys, value) for keys, value in knob.usual.items()])
        if taken:
            open_knobs[name] = knob._replace(usual={keys: value for keys, value, _ in taken})
    return open_knobs


def turned(knobs: Mapping[str, Knob], factors: Mapping[str, float]) -> list[Choice]:
    """With the usual values of `train` too. Setting the length would otherwise change the rules for them."""
    choices = []
    for name, knob in knobs.items():
        factor = factors.get(name, 1)
        reason = "" if factor == 1 else f"Trials found {factor:.2g} times the usual value to be better."
        for keys, value in knob.usual.items():
            if reason or keys[0] == "train":
                choices.append(Choice(keys, float(f"{value * factor:.2g}") if reason else value, reason))
    return choices
