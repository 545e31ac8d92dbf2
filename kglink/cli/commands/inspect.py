"""`kglink inspect`."""

from kglink.cli.options import Json, Overrides, Source
from kglink.cli.output.printing import print_json, print_line, print_table
from kglink.errors import InputError
from kglink.support.console import is_main_process


def inspect(source: Source, overrides: Overrides = None, as_json: Json = False) -> None:
    """Show counts, problems in the data and the memory that a run needs, without training."""
    from kglink.build import build_arguments, build_graph, build_model
    from kglink.config import load_config
    from kglink.distributed.world import World
    from kglink.training.preflight import memory_estimate
    from kglink.training.preflight.obstacles import obstacles
    from kglink.training.preflight.text_checks import text_warnings
    from kglink.training.run.automatic import Automatic
    from kglink.training.run.kept_splits import graph_to_train_on
    from kglink.training.setup import fit_model

    config = load_config(source, overrides or ())
    arguments = build_arguments(config)
    graph = graph_to_train_on(
        build_graph(config, strict=False), arguments, Automatic(arguments.output).is_resumed
    )
    report, model, world = graph.report(), build_model(config, graph), World.launched()
    args, _ = fit_model(model, graph, arguments, world, Automatic())
    parts = memory_estimate.estimate(model, args, world.size)
    report["first_triples"] = graph.first_triples()
    report["warnings"] += text_warnings(model) + obstacles(model, args)
    report["memory_mb"] = round((sum(parts.values()) + memory_estimate.BASE) / 2**20)
    try:
        memory_estimate.check_fits(parts, world)
    except InputError as error:
        report["warnings"].append(str(error))

    if as_json:
        print_json(report)
    elif is_main_process():
        print_table(["entity type", "entities"], report["entities"].items())
        pairs = [(n, p.head, p.tail, *report["pairs"][n].values()) for n, p in graph.schema.pairs.items()]
        print_table(["pair", "head", "tail", "relations", "train", "valid", "test"], pairs)
        if times := report.get("times"):
            spans = [
                (n, part, *span.values()) for n, own in times.items() for part, span in own["spans"].items()
            ]
            print_table(["pair", "split", "links", "first time", "last time"], spans)
        first = [(pair, *triple) for pair, triples in report["first_triples"].items() for triple in triples]
        print_table(["pair", "head", "relation", "tail"], first, "The first triples, as they were read")
        print(f"memory for each process: {memory_estimate.summary(parts)}")
        for warning in report["warnings"]:
            print_line(f"warning: {warning}")
