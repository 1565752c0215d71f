"""What torch's pre-norm transformer layers compute, on rows without padding."""

import torch
from torch import nn

from gensweep.trainables.seq2seq.models.cpu.attention import Reach, attention
from gensweep.trainables.seq2seq.models.cpu.linear import linear
from gensweep.trainables.training.dropout import dropout, relu_dropout

Layer = nn.TransformerEncoderLayer | nn.TransformerDecoderLayer


def encode(layer: nn.TransformerEncoderLayer, x: torch.Tensor, reach: Reach) -> torch.Tensor:
    x = x + _attend(layer, layer.self_attn, layer.norm1(x), None, reach)
    return x + _feed_forward(layer, layer.norm2(x))


def decode(
    layer: nn.TransformerDecoderLayer,
    x: torch.Tensor,
    memory: torch.Tensor,
    own: Reach,
    across: Reach,
) -> torch.Tensor:
    x = x + _attend(layer, layer.self_attn, layer.norm1(x), None, own)
    x = x + _attend(layer, layer.multihead_attn, layer.norm2(x), memory, across)
    return x + _feed_forward(layer, layer.norm3(x))


def _rate(layer: Layer) -> float:
    return layer.dropout.p if layer.training else 0.0


def _attend(
    layer: Layer,
    module: nn.MultiheadAttention,
    x: torch.Tensor,
    memory: torch.Tensor | None,
    reach: Reach,
) -> torch.Tensor:
    sizes = [x.shape[1], 2 * x.shape[1]]
    weights, biases = module.in_proj_weight.split(sizes), module.in_proj_bias.split(sizes)
    queries = linear(x, weights[0], biases[0])
    keys_and_values = linear(x if memory is None else memory, weights[1], biases[1])
    attended = attention(queries, keys_and_values, module.num_heads, reach, _rate(layer))
    return dropout(linear(attended, module.out_proj.weight, module.out_proj.bias), _rate(layer))


def _feed_forward(layer: Layer, x: torch.Tensor) -> torch.Tensor:
    inner, factor = relu_dropout(linear(x, layer.linear1.weight, layer.linear1.bias), _rate(layer))
    return dropout(linear(inner, factor * layer.linear2.weight, layer.linear2.bias), _rate(layer))
