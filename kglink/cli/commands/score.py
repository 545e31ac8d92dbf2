"""`kglink score`."""

from itertools import chain
from typing import Annotated

import typer

from kglink.cli import options
from kglink.cli.loading import input_files, load
from kglink.support.console import note


def score(
    run: options.Run,
    file: Annotated[str, typer.Argument(help="A table of triples: head, relation, tail, or head, tail.")],
    relation: options.Relation = None,
    pair: options.PairName = None,
    entities: options.NewEntities = None,
    links: options.Links = None,
    as_of: options.AsOf = None,
    custom: options.Custom = None,
    output: options.Output = None,
    as_json: options.Json = False,
) -> None:
    """Give each triple of a file its score, and the probability that it is true."""
    from kglink.cli.output.writing import check_output, write_rows
    from kglink.evaluation.calibration.probabilities import calibration_of
    from kglink.prediction import answers
    from kglink.prediction.requests.moment import at_moment
    from kglink.prediction.requests.reading import read_requests
    from kglink.prediction.rows import no_rows
    from kglink.ranking.matching.contest import contest_of

    check_output(output, input_files(file, entities, links))
    model = load(run, custom, entities, links)
    triples = read_requests(model.graph, file, whole=True, pair=pair, relation=relation)
    with model.catalogue() as catalogue:
        write_rows(
            chain(answers.score(at_moment(catalogue, as_of), triples), [no_rows(model.graph)]),
            output,
            as_json,
        )
        fitted = {name: calibration_of(catalogue, name).get("triples") for name in model.schema.pairs}
    kinds = {name: classifier["false_triples"] for name, classifier in fitted.items() if classifier}
    kinds |= {name: "match" for name in model.schema.pairs if contest_of(catalogue, name)}
    for kind in dict.fromkeys(kinds.values()):
        pairs = [name for name in kinds if kinds[name] == kind]
        note(answers.OF_A_TRIPLE[kind] + ("" if len(pairs) == len(kinds) else f" (in {', '.join(pairs)})"))
