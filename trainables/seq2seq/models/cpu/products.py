"""Products of small fp32 matrices, for use inside numba kernels.

BLAS copies the right-hand matrix into its own layout at every call. In a recurrence, where that
matrix stays and the other has a few rows, the copy takes longer than the product. Here `pack` makes
that copy once, and `add_product` keeps a tile of the result in vector registers.
"""

from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from gensweep.data.jit import kernel

Floats = NDArray[np.float32]

# A tile takes three quarters of the processor's vector registers.
_LANES, _VECTORS = (16, 4) if binding.get_host_cpu_features().get("avx512f") else (8, 2)
_COLUMNS, _VECTOR = _LANES * _VECTORS, ir.VectorType(ir.FloatType(), _LANES)
_DEPTH = 96  # so much of a panel stays in the first-level cache


@kernel
def pack(matrix: Floats) -> Floats:
    """[inner, column] as [panel, inner, column in the panel], filled up with zeros."""
    inner, columns = matrix.shape
    panels = np.empty((-(-columns // _COLUMNS), inner, _COLUMNS), np.float32)
    if columns % _COLUMNS:
        panels[-1] = 0
    for panel in range(len(panels)):
        first = np.uint64(
            panel * _COLUMNS
        )  # unsigned, so numba need not allow for a negative index
        for k in range(inner):
            for column in range(min(_COLUMNS, columns - panel * _COLUMNS)):
                panels[panel, k, column] = matrix[k, first + np.uint64(column)]
    return panels


@kernel
def add_product(out: Floats, left: Floats, packed: Floats) -> None:
    """`out += left @ right`, where `packed` is `pack(right)`. `out` must be contiguous."""
    for panel in range(len(packed)):
        for start in range(0, left.shape[1], _DEPTH):
            row, end = 0, min(start + _DEPTH, left.shape[1])
            while row < len(left):
                where = row, panel, start, end
                if len(left) - row >= 6:
                    row += _add_tile(out, left, packed, where, 6)
                elif len(left) - row >= 4:
                    row += _add_tile(out, left, packed, where, 4)
                elif len(left) - row >= 2:
                    row += _add_tile(out, left, packed, where, 2)
                else:
                    row += _add_tile(out, left, packed, where, 1)


@kernel
def product(left: Floats, packed: Floats, columns: int) -> Floats:
    out = np.zeros((len(left), columns), np.float32)
    add_product(out, left, packed)
    return out


@kernel
def transposed_product(left: Floats, right: Floats) -> Floats:
    """`left.T @ right`. Both are packed, since a wide matrix's columns evict each other."""
    out = np.zeros((left.shape[1], right.shape[1]), np.float32)
    lefts, rights = pack(left), pack(right)
    for panel in range(len(lefts)):
        rows = out[panel * _COLUMNS : (panel + 1) * _COLUMNS]
        add_product(rows, lefts[panel].T[: len(rows)], rights)
    return out


def _tile_instructions(_: Any, out: Any, left: Any, packed: Any, where: Any, rows: Any) -> Any:
    """Does `add_product`'s work for `rows` rows of one panel, and returns `rows`, a constant.

    It is written as LLVM instructions, since numba would keep the sums in memory.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        tile = _TileWriter(context, builder, signature.args[:3], arguments[:3])
        tile.write(rows.literal_value, *cgutils.unpack_tuple(builder, arguments[3]))
        return cgutils.intp_t(rows.literal_value)

    return types.intp(out, left, packed, where, rows), generate


_add_tile: Any = intrinsic(prefer_literal=True)(_tile_instructions)


class _TileWriter:
    """Writes the instructions for one tile."""

    def __init__(self, context: Any, builder: Any, kinds: Any, arrays: Any) -> None:
        self._context, self._builder = context, builder
        self._out, self._left, self._packed = (
            (kind, context.make_array(kind)(context, builder, array))
            for kind, array in zip(kinds, arrays, strict=True)
        )

    def write(self, rows: int, first_row: Any, panel: Any, start: Any, end: Any) -> None:
        b, number = self._builder, cgutils.intp_t
        lines = [b.add(first_row, number(row)) for row in range(rows)]
        offsets = [number(part * _LANES) for part in range(_VECTORS)]
        sums = [[cgutils.alloca_once_value(b, _VECTOR(None)) for _ in offsets] for _ in lines]
        with cgutils.for_range(b, end, start) as loop:
            rights = [
                b.load(self._vector_at(self._packed, panel, loop.index, o), align=4)
                for o in offsets
            ]
            for line, totals in zip(lines, sums, strict=True):
                factor = self._spread(b.load(self._address(self._left, line, loop.index)))
                for total, right in zip(totals, rights, strict=True):
                    term = b.fmul(factor, right, flags=["contract"])
                    b.store(b.fadd(b.load(total), term, flags=["contract"]), total)
        for line, totals in zip(lines, sums, strict=True):
            for total, offset in zip(totals, offsets, strict=True):
                self._add_to_out(line, b.add(b.mul(panel, number(_COLUMNS)), offset), total)

    def _add_to_out(self, line: Any, column: Any, total: Any) -> None:
        b = self._builder
        room = b.sub(b.extract_value(self._out[1].shape, 1), column)
        with b.if_else(b.icmp_signed(">=", room, room.type(_LANES))) as (whole, partly):
            with whole:
                place = self._vector_at(self._out, line, column)
                b.store(b.fadd(b.load(place, align=4), b.load(total)), place, align=4)
            with partly, cgutils.for_range(b, room) as lane:
                place = self._address(self._out, line, b.add(column, lane.index))
                b.store(b.fadd(b.load(place), b.extract_element(b.load(total), lane.index)), place)

    def _spread(self, value: Any) -> Any:
        first = self._builder.insert_element(_VECTOR(None), value, cgutils.int32_t(0))
        return self._builder.shuffle_vector(
            first, first, ir.VectorType(cgutils.int32_t, _LANES)(None)
        )

    def _address(self, array: Any, *place: Any) -> Any:
        kind, fields = array
        return cgutils.get_item_pointer(self._context, self._builder, kind, fields, place)

    def _vector_at(self, array: Any, *place: Any) -> Any:
        return self._builder.bitcast(self._address(array, *place), _VECTOR.as_pointer())
