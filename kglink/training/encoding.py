"""One encoder's part in a step: forward now, backward once the gradients of its vectors are known."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from kglink.batching.division import fill
from kglink.distributed.routes import Route
from kglink.model.encoders.base import Encoded, Encoder, TableEncoder
from kglink.model.encoders.running import fetch_rows, run_encoder
from kglink.model.encoders.text.transformer import Transformer
from kglink.model.link_model import LinkModel
from kglink.model.precision import autocast
from kglink.support.hashing import seed_of


class EncoderPass:
    """`encoded` is the encoder's output for `inputs`. Backpropagate into it, then call `finish`.

    With several `pieces` this is gradient caching: the output is made without a graph, and `finish` encodes
    each piece again, with the same dropout, to take its gradient back. Memory then holds one piece's graph.
    """

    def __init__(
        self,
        model: LinkModel,
        encoder: Encoder,
        inputs: dict[str, Tensor],
        pieces: int,
        seed: int,
        route: Route | None = None,
    ) -> None:
        self.model, self.encoder, self.inputs, self.seed = model, encoder, inputs, seed
        self.pieces: list[Tensor] = []
        if isinstance(encoder, TableEncoder):
            self.route, self.inputs = fetch_rows(encoder, inputs, model.world, route)
            self.inputs["rows"].requires_grad_()
        elif pieces > 1:
            self.pieces = _cut(inputs, pieces)
            if encoder.lockstep:  # Every process runs as many pieces, if need be empty ones.
                nothing = torch.zeros(0, dtype=torch.int64, device=model.world.device)
                self.pieces += [nothing] * (pieces - len(self.pieces))
        self.encoded = self._cache() if self.pieces else self._run(self.inputs, 0)

    def finish(self) -> None:
        """Collective for a table, whose gradients go back to the owners of its rows."""
        for number, rows in enumerate(self.pieces):
            backpropagate([(self._run_piece(number), gradients_of(self.encoded).at(rows))])
        if isinstance(self.encoder, TableEncoder):
            rows = self.inputs["rows"]
            self.encoder.table.receive(self.route, torch.zeros_like(rows) if rows.grad is None else rows.grad)

    def _run(self, inputs: dict[str, Tensor], piece: int) -> Encoded:
        if not isinstance(self.encoder, TableEncoder):
            seed_dropout(self.model.world.device, seed_of(self.seed, piece))
        with autocast(self.model.world.device, self.model.precision), _sparse_vocabulary(self.encoder):
            return run_encoder(self.encoder, inputs, self.model.dim)

    def _run_piece(self, number: int) -> Encoded:
        return self._run({name: rows[self.pieces[number]] for name, rows in self.inputs.items()}, number)

    def _cache(self) -> Encoded:
        with torch.no_grad():
            parts = [self._run_piece(number) for number in range(len(self.pieces))]
            columns = (
                None if column[0] is None else torch.cat(column) for column in zip(*parts, strict=True)
            )
            return detached(Encoded._make(columns).at(torch.cat(self.pieces).argsort()))


def seed_dropout(device: torch.device, seed: int) -> None:
    """`torch.manual_seed` takes most of a millisecond, to note the seed for devices that are not there."""
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        torch.cuda.manual_seed(seed)


def detached(encoded: Encoded) -> Encoded:
    """The same values as leaves, in which gradients collect."""
    states = None if encoded.states is None else encoded.states.detach().requires_grad_()
    return Encoded(encoded.vectors.detach().requires_grad_(), states, encoded.mask)


def gradients_of(leaves: Encoded) -> Encoded:
    vectors = torch.zeros_like(leaves.vectors) if leaves.vectors.grad is None else leaves.vectors.grad
    return Encoded(vectors, None if leaves.states is None else leaves.states.grad)


def backpropagate(pairs: list[tuple[Encoded, Encoded]]) -> None:
    """One backward pass from some outputs, each given with its gradients."""
    found = [
        (output, gradient)
        for outputs, gradients in pairs
        for output, gradient in zip(outputs[:2], gradients[:2], strict=True)
        if output is not None and gradient is not None and output.requires_grad
    ]
    if found:
        torch.autograd.backward([output for output, _ in found], [gradient for _, gradient in found])


@contextmanager
def _sparse_vocabulary(encoder: Encoder) -> Iterator[None]:
    """On a CPU, add only the used words' rows to the optimiser's gradient: a whole one takes long to make."""
    words = None
    if isinstance(encoder, Transformer) and not encoder.lockstep:
        words = encoder.backbone.get_input_embeddings()
    if not (isinstance(words, nn.Embedding) and words.weight.is_cpu and words.weight.grad is not None):
        yield
        return
    before, words.sparse = words.sparse, True
    try:
        yield
    finally:
        words.sparse = before


def _cut(inputs: dict[str, Tensor], pieces: int) -> list[Tensor]:
    """The rows of each piece: of about equal cost, and of like length so that they pad little."""
    first = next(iter(inputs.values()))
    lengths = (rows.sum(1).cpu() for name, rows in inputs.items() if name.endswith("_mask"))
    costs, order = sum(lengths, torch.ones(len(first), dtype=torch.int64)).sort(stable=True)
    sizes = torch.from_numpy(fill(costs.numpy(), torch.zeros(pieces).numpy())).bincount()
    return [rows.to(first.device) for rows in order.split(sizes.tolist()) if len(rows)]
