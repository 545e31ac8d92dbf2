"""The classes of the run `custom`, whose folder has a copy of this file as `parts.py`."""

import torch
from torch import nn

import kglink


class Waves(kglink.Encoder):
    def __init__(self, dropout: float = 0.0):
        super().__init__()
        self.dropout = dropout

    def build(self, dim):
        self.layers = nn.Sequential(nn.Linear(8, 16), nn.Tanh(), nn.Dropout(self.dropout), nn.Linear(16, dim))

    def forward(self, inputs):
        return self.layers(torch.sin(inputs["ids"][:, None] * torch.arange(1.0, 9.0)))


class Biased(kglink.Decoder):
    """The bias decides which optimiser the relations get, and a resumed run must keep the one that it had."""

    def build(self, relations, dim):
        self.relations = nn.Parameter(torch.randn(relations, dim))
        self.bias = nn.Parameter(torch.zeros(dim))

    def queries(self, given, relations):
        return given * self.relations[relations] + self.bias
