"""Pre-norm transformer layers whose self-attention sees distances, not places.

The scores are those of Dai et al. 2019, as Csordás et al. 2021 use them: a query meets each key,
and also a projected sinusoid of its distance to that key. Attention over the command sees neither.
"""

import torch
from torch import nn

from gensweep.trainables.training.dropout import Dropout


class RelativeAttention(nn.Module):
    """Self-attention over [line, position, width]."""

    def __init__(self, width: int, heads: int, drop: float) -> None:
        super().__init__()
        self.heads = heads
        self.qkv = nn.Linear(width, 3 * width)
        self.distance = nn.Linear(width, width, bias=False)
        self.distance_bias = nn.Parameter(torch.zeros(heads, 1, width // heads))
        self.out = nn.Linear(width, width)
        self.dropout = Dropout(drop)

    def forward(self, x: torch.Tensor, hidden: torch.Tensor) -> torch.Tensor:
        """`hidden` is true where a query may not see a key: [line or 1, query or 1, key]."""
        length, width = x.shape[1:]
        query, key, value = self.qkv(x).unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        places = torch.arange(length, device=x.device)
        waves = sinusoids(torch.arange(1 - length, length, device=x.device), width)
        projected = self.distance(waves).unflatten(1, (self.heads, -1))
        of_pair = projected[places[:, None] - places + length - 1]  # [query, key, head, size]
        by_distance = torch.einsum("bhqs,qkhs->bhqk", query + self.distance_bias, of_pair)
        scores = (query @ key.mT + by_distance) * query.shape[-1] ** -0.5
        weights = self.dropout(scores.masked_fill(hidden[:, None], -torch.inf).softmax(-1))
        attended: torch.Tensor = self.out((weights @ value).transpose(1, 2).flatten(2))
        return attended


def sinusoids(distances: torch.Tensor, width: int) -> torch.Tensor:
    """Return a vector of `width` sines and cosines for each distance or position."""
    rates = 10_000 ** -(torch.arange(0, width, 2, device=distances.device) / width)
    angles = distances[:, None] * rates
    return torch.cat([angles.sin(), angles.cos()], dim=1)


class EncoderLayer(nn.Module):
    """It is made and called as `nn.TransformerEncoderLayer` is."""

    def __init__(self, width: int, heads: int, inner: int, drop: float) -> None:
        super().__init__()
        self.attention_norm = nn.LayerNorm(width)
        self.attention = RelativeAttention(width, heads, drop)
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(width),
            nn.Linear(width, inner),
            nn.ReLU(),
            Dropout(drop),
            nn.Linear(inner, width),
        )
        self.dropout = Dropout(drop)

    def forward(self, x: torch.Tensor, src_key_padding_mask: torch.Tensor) -> torch.Tensor:
        x = x + self.dropout(self.attention(self.attention_norm(x), src_key_padding_mask[:, None]))
        out: torch.Tensor = x + self.dropout(self.feed_forward(x))
        return out


class DecoderLayer(nn.Module):
    """Likewise, for `nn.TransformerDecoderLayer`."""

    def __init__(self, width: int, heads: int, inner: int, drop: float) -> None:
        super().__init__()
        self.own = EncoderLayer(width, heads, inner, drop)
        self.across_norm = nn.LayerNorm(width)
        self.across = nn.MultiheadAttention(width, heads, drop, batch_first=True)

    def forward(
        self,
        x: torch.Tensor,
        memory: torch.Tensor,
        future: torch.Tensor,
        memory_key_padding_mask: torch.Tensor,
    ) -> torch.Tensor:
        own, padding = self.own, memory_key_padding_mask
        x = x + own.dropout(own.attention(own.attention_norm(x), future[None]))
        read = self.across(self.across_norm(x), memory, memory, padding, need_weights=False)[0]
        x = x + own.dropout(read)
        out: torch.Tensor = x + own.dropout(own.feed_forward(x))
        return out
