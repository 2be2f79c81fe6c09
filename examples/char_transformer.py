"""Predicts the next character of sums such as `17+25=42;`."""

import torch
from torch import nn
from torch.nn.functional import cross_entropy
from torch.utils.data import Dataset

import optsweep

ALPHABET, CONTEXT = "0123456789+=;", 16


class Windows(Dataset):
    """Stretches of a text of sums, each with the characters that follow its own."""

    def __init__(self, sums: int) -> None:
        text = "".join(f"{a}+{b}={a + b};" for a, b in torch.randint(50, (sums, 2)).tolist())
        self.tokens = torch.tensor([ALPHABET.index(character) for character in text])

    def __len__(self) -> int:
        return (len(self.tokens) - 1) // CONTEXT

    def __getitem__(self, index: int) -> tuple[torch.Tensor, torch.Tensor]:
        window = self.tokens[index * CONTEXT : (index + 1) * CONTEXT + 1]
        return window[:-1], window[1:]


class Transformer(nn.Module):
    def __init__(self, width: int, layers: int, dropout: float) -> None:
        super().__init__()
        self.embedding = nn.Embedding(len(ALPHABET), width)
        nn.init.normal_(self.embedding.weight, std=0.1)
        self.position = nn.Parameter(0.1 * torch.randn(CONTEXT, width))
        self.blocks = nn.ModuleList(
            nn.TransformerEncoderLayer(
                width, 4, 2 * width, dropout, batch_first=True, norm_first=True
            )
            for _ in range(layers)
        )
        self.norm = nn.LayerNorm(width)
        self.head = nn.Linear(width, len(ALPHABET), bias=False)
        self.head.weight = self.embedding.weight
        self.register_buffer("future", torch.ones(CONTEXT, CONTEXT, dtype=torch.bool).triu(1))

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        hidden = self.embedding(tokens) + self.position
        for block in self.blocks:
            hidden = block(hidden, src_mask=self.future)
        return self.head(self.norm(hidden))


@optsweep.model
def char_transformer(width: int = 32, layers: int = 2, dropout: float = 0.1) -> optsweep.Problem:
    """A causal transformer whose output layer shares the embedding's weights."""
    return optsweep.Problem(
        model=Transformer(width, layers, dropout),
        loss=lambda net, x, y: cross_entropy(net(x).flatten(0, 1), y.flatten()),
        train=Windows(600),
        validation=Windows(150),
    )
