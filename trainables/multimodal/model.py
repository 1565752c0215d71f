"""One pre-norm transformer encoder over image patches and text.

- `embeddings` makes its input. With the `slots` layout the head shares the words' vectors.
- ReLU feed-forward layers, a final LayerNorm and a linear head over the whole vocabulary.
- The last layer computes only the positions that are asked for. The result is that of
  `nn.TransformerEncoder` at those positions.
"""

import torch
from torch import nn
from torch.nn import functional

from gensweep.trainables.multimodal.base import SceneModel
from gensweep.trainables.multimodal.batches import Batch
from gensweep.trainables.multimodal.config import MultimodalConfig
from gensweep.trainables.multimodal.embeddings import ImageEmbedding, TextEmbedding
from gensweep.trainables.multimodal.text import PAD, SceneText
from gensweep.trainables.training.dropout import dropout, relu_dropout
from gensweep.trainables.training.reordering import permuted

_BF16_LANES = 32
_ROW_MULTIPLE = 32
_IGNORED = -1e4  # added to the attention scores of padding; it fits in fp16


class Layer(nn.Module):
    """One transformer layer, which can compute just some of its positions."""

    def __init__(self, width: int, heads: int, feedforward: int, drop: float) -> None:
        super().__init__()
        self.heads, self.drop = heads, drop
        self.attention_norm = nn.LayerNorm(width)
        self.qkv = nn.Linear(width, 3 * width)
        self.mix = nn.Linear(width, width)
        self.feedforward_norm = nn.LayerNorm(width)
        self.up = nn.Linear(width, feedforward)
        self.down = nn.Linear(feedforward, width)

    def forward(
        self,
        x: torch.Tensor,  # [scene, position, width]
        bias: torch.Tensor,  # [scene, 1, 1, position]: very low on padding
        first_query: int = 0,
        chosen: torch.Tensor | None = None,  # flat indices into x[:, first_query:]
    ) -> torch.Tensor:
        drop = self.drop if self.training else 0.0
        qkv = self.qkv(self.attention_norm(x)).unflatten(2, (3, self.heads, -1))
        query, key, value = permuted(qkv, (2, 0, 3, 1))
        attended = _attend(query[:, :, first_query:], key, value, bias, drop)
        attended = permuted(attended, (0, 2, 1)).flatten(2)
        if chosen is not None:
            x = x[:, first_query:].flatten(0, 1).index_select(0, chosen)
            attended = attended.flatten(0, 1).index_select(0, chosen)
        x = x + dropout(self.mix(attended), drop)
        inner, factor = relu_dropout(self.up(self.feedforward_norm(x)), drop)
        weight = self.down.weight if factor == 1 else factor * self.down.weight
        return x + dropout(functional.linear(inner, weight, self.down.bias), drop)


def _attend(
    query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, bias: torch.Tensor, drop: float
) -> torch.Tensor:
    if query.device.type != "cpu":
        return functional.scaled_dot_product_attention(query, key, value, bias, drop)
    # On a CPU the fused kernel has no dropout, and is slower on sequences this short.
    added = bias.expand(-1, query.shape[1], -1, -1).flatten(0, 1)
    scale, flat_keys = query.shape[-1] ** -0.5, key.flatten(0, 1)
    scores = torch.baddbmm(added, query.flatten(0, 1), flat_keys.mT, alpha=scale)
    if key.shape[-2] < _BF16_LANES:  # a bf16 softmax does not vectorise over shorter rows
        scores = scores.float()
    weights = dropout(scores.softmax(-1).to(value.dtype), drop)
    return torch.bmm(weights, value.flatten(0, 1)).view(query.shape)


class SceneTransformer(SceneModel):
    """Reads an image and its description together, and predicts the masked words."""

    def __init__(self, config: MultimodalConfig, text: SceneText) -> None:
        super().__init__(config, text)
        width = config.hidden_size
        self.layers = nn.ModuleList(
            Layer(width, config.heads, config.inner_size, config.dropout)
            for _ in range(config.layers)
        )
        self.norm = nn.LayerNorm(width)
        self.image = ImageEmbedding(config)
        # Last, since their size depends on the palette: all else starts alike in paired runs.
        self.text = TextEmbedding(config, text)
        self.head = nn.Linear(width, len(text.words))
        if config.text_layout == "slots":
            nn.init.zeros_(self.head.bias)
            self.head.weight = self.text.words

    def forward(self, pictures: torch.Tensor, tokens: torch.Tensor) -> torch.Tensor:
        logits: torch.Tensor = self.head(self.represent(pictures, tokens))
        return logits

    def represent(self, pictures: torch.Tensor, tokens: torch.Tensor) -> torch.Tensor:
        """The final LayerNorm's output."""
        every = torch.arange(tokens.numel(), device=tokens.device)
        return self._vectors(Batch(pictures, tokens, every, every)).view(*tokens.shape, -1)

    def _hidden_matrices(self) -> list[torch.Tensor]:
        matrices: list[torch.Tensor] = [w for w in self.layers.parameters() if w.ndim == 2]
        return matrices + [weight for weight in self.image.parameters() if weight.ndim == 4]

    def _logits(self, batch: Batch) -> torch.Tensor:
        logits: torch.Tensor = self.head(self._padded_vectors(batch))
        return logits[: len(batch.chosen)]

    def _vectors(self, batch: Batch) -> torch.Tensor:
        return self._padded_vectors(batch)[: len(batch.chosen)]

    def _padded_vectors(self, batch: Batch) -> torch.Tensor:
        # A CPU compiles and keeps kernels for every size of matrix, so let there be few sizes.
        chosen = functional.pad(batch.chosen, (0, -len(batch.chosen) % _ROW_MULTIPLE))
        image = self.image(batch.pictures)
        x = torch.cat([image, self.text(batch.tokens).to(image.dtype)], dim=1)
        first_word = image.shape[1]
        padding = functional.pad(batch.tokens == PAD, (first_word, 0))[:, None, None]
        bias = padding.to(x.dtype) * _IGNORED
        *early, last = self.layers
        for layer in early:
            x = layer(x, bias)
        vectors: torch.Tensor = self.norm(last(x, bias, first_word, chosen))
        return vectors
