"""Vector operations that numba does not derive from loops, written as LLVM IR.

`Lanes` is 64 float32 values held in registers; LLVM fits it to any processor. A set of
lanes is the bits of an int64. Array positions are flat, into C-contiguous memory.
"""

from collections.abc import Callable, Iterator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

LANES = 64  # one bit each in a 64-bit mask
PRODUCT_ROWS = 8  # sums in flight, enough to hide the latency of each
INSERT_WIDTH = 4  # float64 values in a 256-bit register

_I32 = ir.IntType(32)
# Operations finish one piece before the next, so that the values in flight fit 16 registers.
PIECE_LANES = 16
PIECES = LANES // PIECE_LANES
_PIECE = ir.VectorType(ir.FloatType(), PIECE_LANES)
_PIECES = ir.ArrayType(_PIECE, PIECES)


class Lanes(types.Type):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__(name="Lanes")


register_model(Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, _PIECES))
_LANES = Lanes()


def _operation(result: Any, *inputs: Any) -> Callable[[Callable[..., Any]], Any]:
    """Make `emit(builder, *values)` callable in kernels. An input of None is an array's memory."""

    def define(emit: Callable[..., Any]) -> Any:
        def typer(_: Any, *given: Any) -> Any:
            kinds = [kind or actual for kind, actual in zip(inputs, given, strict=True)]

            def generate(context: Any, builder: Any, signature: Any, packed: Any) -> Any:
                values = cgutils.unpack_tuple(builder, packed[0])
                for place, kind in enumerate(kinds):
                    if isinstance(kind, types.Array):
                        array = context.make_array(kind)(context, builder, values[place])
                        values[place] = array.data
                    else:
                        values[place] = context.cast(builder, values[place], given[place], kind)
                return emit(builder, *values) or context.get_dummy_value()

            return result(types.StarArgTuple.from_types(given)), generate

        typer.__name__ = emit.__name__
        return intrinsic(typer)

    return define


def _shuffle(builder: Any, first: Any, second: Any, places: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(_I32, len(places))(places))


def _repeat(builder: Any, value: Any, width: int) -> Any:
    vector = builder.insert_element(ir.VectorType(value.type, width)(None), value, _I32(0))
    return _shuffle(builder, vector, vector, [0] * width)


def _address(builder: Any, memory: Any, position: Any, vector: Any) -> Any:
    return builder.bitcast(builder.gep(memory, [position]), vector.as_pointer())


def _pieces(builder: Any, lanes: Any) -> Any:
    return cgutils.unpack_tuple(builder, lanes, PIECES)


def _load_pieces(builder: Any, memory: Any, position: Any) -> Iterator[Any]:
    first = _address(builder, memory, position, _PIECE)
    for piece in range(PIECES):
        yield builder.load(builder.gep(first, [_I32(piece)]), align=4)


def _larger(builder: Any, left: Any, right: Any) -> Any:
    """`right` where either is NaN."""
    return builder.select(builder.fcmp_ordered(">", left, right), left, right)


def _smaller(builder: Any, left: Any, right: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", left, right), left, right)


def _add_gaps(builder: Any, totals: Any, gaps: Iterator[Any], squared: bool) -> Any:
    fused = ["contract"]

    def size(gap: Any) -> Any:
        if squared:
            return builder.fmul(gap, gap, flags=fused)
        return _larger(builder, gap, builder.fneg(gap))

    pairs = zip(_pieces(builder, totals), gaps, strict=True)
    return cgutils.pack_array(
        builder, [builder.fadd(t, size(gap), flags=fused) for t, gap in pairs]
    )


@_operation(_LANES, types.float32)
def splat(builder: Any, value: Any) -> Any:
    return cgutils.pack_array(builder, [_repeat(builder, value, PIECE_LANES)] * PIECES)


@_operation(_LANES, None)
def load(builder: Any, memory: Any) -> Any:
    return cgutils.pack_array(builder, list(_load_pieces(builder, memory, _I32(0))))


@_operation(_LANES, _LANES, types.float32)
def times(builder: Any, lanes: Any, factor: Any) -> Any:
    factor = _repeat(builder, factor, PIECE_LANES)
    return cgutils.pack_array(builder, [builder.fmul(p, factor) for p in _pieces(builder, lanes)])


@_operation(types.void, None, None, types.int64, types.float32)
def store_shifted(builder: Any, target: Any, source: Any, position: Any, shift: Any) -> None:
    first, shift = _address(builder, target, position, _PIECE), _repeat(builder, shift, PIECE_LANES)
    for place, piece in enumerate(_load_pieces(builder, source, position)):
        builder.store(builder.fadd(piece, shift), builder.gep(first, [_I32(place)]), align=4)


@_operation(types.int64, None)
def to_cache_line(builder: Any, memory: Any) -> Any:
    """How many float32 values to skip, so that no vector load straddles two lines."""
    address = builder.ptrtoint(memory, ir.IntType(64))
    return builder.lshr(builder.and_(builder.neg(address), address.type(63)), address.type(2))


@_operation(types.void, None, types.int64)
def prefetch(builder: Any, memory: Any, position: Any) -> None:
    address = _address(builder, memory, position, ir.IntType(8))
    kind = ir.FunctionType(ir.VoidType(), [address.type, _I32, _I32, _I32])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    builder.call(function, [address, _I32(0), _I32(3), _I32(1)])  # data to read, into every cache


@_operation(_LANES, None, types.float32)
def load_at_least(builder: Any, memory: Any, least: Any) -> Any:
    """The first 64 values of an array, each raised to `least`."""
    least = _repeat(builder, least, PIECE_LANES)
    pieces = _load_pieces(builder, memory, _I32(0))
    return cgutils.pack_array(builder, [_larger(builder, least, piece) for piece in pieces])


def _gap_operations(squared: bool) -> tuple[Any, Any, Any]:
    """Add each stored coordinate's gap to a value, and to a range. NaN is inside every range.

    The third operation takes one piece of the coordinates, and a value for each piece of the lanes.
    """

    @_operation(_LANES, _LANES, None, types.int64, *[types.float32] * PIECES)
    def to_values(builder: Any, totals: Any, memory: Any, position: Any, *values: Any) -> Any:
        piece = next(_load_pieces(builder, memory, position))
        gaps = (builder.fsub(_repeat(builder, value, PIECE_LANES), piece) for value in values)
        return _add_gaps(builder, totals, gaps, squared)

    @_operation(_LANES, _LANES, None, types.int64, types.float32)
    def to_value(builder: Any, totals: Any, memory: Any, position: Any, value: Any) -> Any:
        value = _repeat(builder, value, PIECE_LANES)
        pieces = _load_pieces(builder, memory, position)
        return _add_gaps(builder, totals, (builder.fsub(value, piece) for piece in pieces), squared)

    @_operation(_LANES, _LANES, None, types.int64, types.float32, types.float32)
    def to_range(builder: Any, totals: Any, memory: Any, position: Any, low: Any, high: Any) -> Any:
        low, high = (_repeat(builder, end, PIECE_LANES) for end in (low, high))

        def gap(piece: Any) -> Any:
            outside = _larger(builder, builder.fsub(low, piece), builder.fsub(piece, high))
            return _larger(builder, outside, _PIECE(None))

        return _add_gaps(
            builder, totals, map(gap, _load_pieces(builder, memory, position)), squared
        )

    return to_value, to_range, to_values


add_square_to_value, add_square_to_range, add_square_to_values = _gap_operations(squared=True)
add_gap_to_value, add_gap_to_range, add_gap_to_values = _gap_operations(squared=False)


@_operation(_LANES, _LANES, None, types.int64, types.float32, types.float32)
def add_square_to_clamped(
    builder: Any, totals: Any, memory: Any, position: Any, low: Any, high: Any
) -> Any:
    """`add_square_to_range` of coordinates that are not NaN."""
    low, high = (_repeat(builder, end, PIECE_LANES) for end in (low, high))
    gaps = (
        builder.fsub(piece, _smaller(builder, _larger(builder, piece, low), high))
        for piece in _load_pieces(builder, memory, position)
    )
    return _add_gaps(builder, totals, gaps, squared=True)


@_operation(_LANES, _LANES, _LANES)
def larger(builder: Any, left: Any, right: Any) -> Any:
    pairs = zip(_pieces(builder, left), _pieces(builder, right), strict=True)
    return cgutils.pack_array(builder, [_larger(builder, a, b) for a, b in pairs])


@_operation(_LANES, _LANES, _LANES)
def smaller(builder: Any, left: Any, right: Any) -> Any:
    pairs = zip(_pieces(builder, left), _pieces(builder, right), strict=True)
    return cgutils.pack_array(builder, [_smaller(builder, a, b) for a, b in pairs])


def _store_operation(stride: int) -> Any:
    @_operation(types.void, None, _LANES)
    def store(builder: Any, memory: Any, lanes: Any) -> None:
        for place, piece in enumerate(_pieces(builder, lanes)):
            builder.store(piece, _address(builder, memory, _I32(place * stride), _PIECE), align=4)

    return store


store, store_down_rows = _store_operation(PIECE_LANES), _store_operation(LANES)


@_operation(types.void, None, None, None, None, types.int64)
def store_products(builder: Any, out: Any, block: Any, rows: Any, places: Any, pairs: Any) -> None:
    """Row `r` of `out` gets the dot products of `rows[places[r]]` with the lanes of `block`.

    Each int32 holds two int16 coordinates, which processors multiply and add in one instruction.
    """
    whole = ir.VectorType(_I32, PIECE_LANES)
    halves, wide = (ir.VectorType(ir.IntType(bits), 2 * PIECE_LANES) for bits in (16, 32))
    odd_and_even = [list(range(first, 2 * PIECE_LANES, 2)) for first in (0, 1)]
    starts = [
        builder.gep(rows, [builder.mul(builder.load(builder.gep(places, [_I32(row)])), pairs)])
        for row in range(PRODUCT_ROWS)
    ]

    def widened(piece: Any) -> Any:
        return builder.sext(builder.bitcast(piece, halves), wide)

    lanes = (pairs.type(0), pairs.type(LANES), pairs.type(PIECE_LANES))
    with cgutils.for_range_slice(builder, *lanes) as (lane, _):
        totals = [cgutils.alloca_once_value(builder, whole(None)) for _ in starts]
        with cgutils.for_range(builder, pairs) as loop:
            position = builder.add(builder.mul(loop.index, pairs.type(LANES)), lane)
            piece = widened(builder.load(_address(builder, block, position, whole), align=4))
            for start, total in zip(starts, totals, strict=True):
                pair = _repeat(builder, builder.load(builder.gep(start, [loop.index])), PIECE_LANES)
                both = builder.mul(widened(pair), piece)
                summed = builder.add(*(_shuffle(builder, both, both, at) for at in odd_and_even))
                builder.store(builder.add(builder.load(total), summed), total)
        for row, total in enumerate(totals):
            address = _address(builder, out, builder.add(lane, pairs.type(row * LANES)), _PIECE)
            builder.store(builder.sitofp(builder.load(total), _PIECE), address, align=4)


@_operation(_LANES, None, None, None, types.float32, types.float32)
def from_products(
    builder: Any, products: Any, scales: Any, norms: Any, scale: Any, norm: Any
) -> Any:
    """`norms + norm - products * scales * scale`."""
    scale, norm = (_repeat(builder, value, PIECE_LANES) for value in (scale, norm))
    pieces = [_load_pieces(builder, memory, _I32(0)) for memory in (products, scales, norms)]
    return cgutils.pack_array(
        builder,
        [
            builder.fsub(builder.fadd(n, norm), builder.fmul(builder.fmul(p, s), scale))
            for p, s, n in zip(*pieces, strict=True)
        ],
    )


@_operation(_LANES, _LANES)
def square(builder: Any, lanes: Any) -> Any:
    return cgutils.pack_array(builder, [builder.fmul(p, p) for p in _pieces(builder, lanes)])


@_operation(types.int64, _LANES, _LANES)
def not_above(builder: Any, values: Any, limits: Any) -> Any:
    """The set of lanes at or under their limit. NaN is in the set."""
    pairs = zip(_pieces(builder, values), _pieces(builder, limits), strict=True)
    masks = [builder.fcmp_unordered("<=", value, limit) for value, limit in pairs]
    while len(masks) > 1:
        both = list(range(2 * masks[0].type.count))
        masks = [
            _shuffle(builder, masks[at], masks[at + 1], both) for at in range(0, len(masks), 2)
        ]
    return builder.bitcast(masks[0], ir.IntType(LANES))


@_operation(types.int64, types.int64)
def first_lane(builder: Any, lanes: Any) -> Any:
    return builder.cttz(lanes, ir.IntType(1)(1))


@_operation(types.int64, types.int64)
def lane_count(builder: Any, lanes: Any) -> Any:
    return builder.ctpop(lanes)


@_operation(types.void, None, None, types.int64, types.int64, types.float64, types.int32)
def insert_sorted(
    builder: Any, keys: Any, ids: Any, start: Any, length: Any, key: Any, new_id: Any
) -> None:
    """Insert into the ascending (key, id) list at `start`, dropping its last, with no branch.

    `length` is a multiple of INSERT_WIDTH, and no key is NaN.
    """
    carried = [
        cgutils.alloca_once_value(builder, _repeat(builder, value, 2 * INSERT_WIDTH))
        for value in (key, new_id)
    ]
    stop, double = builder.add(start, length), start.type(2 * INSERT_WIDTH)
    middle = builder.sub(stop, builder.urem(length, double))

    def insert(position: Any, width: int) -> None:
        new_keys, new_ids = (_repeat(builder, value, width) for value in (key, new_id))
        addresses = [
            _address(builder, keys, position, new_keys.type),
            _address(builder, ids, position, new_ids.type),
        ]
        old_keys, old_ids = (builder.load(address, align=4) for address in addresses)
        tied = builder.and_(
            builder.fcmp_ordered("==", old_keys, new_keys),
            builder.icmp_signed(">", old_ids, new_ids),
        )
        moves = builder.or_(builder.fcmp_ordered(">", old_keys, new_keys), tied)
        # A slot whose entry moves on takes the later of the new entry and the entry before it.
        later_keys = _larger(builder, old_keys, new_keys)
        later_ids = builder.select(moves, old_ids, new_ids)
        incoming = []
        for carry, later in zip(carried, (later_keys, later_ids), strict=True):
            before = builder.load(carry)
            if width == 2 * INSERT_WIDTH:
                builder.store(later, carry)
            else:
                before = _shuffle(builder, before, before, list(range(width, 2 * width)))
            incoming.append(_shuffle(builder, before, later, list(range(width - 1, 2 * width - 1))))
        # A minimum, not a select on `moves`: that compiles to a masked store, slow on AMD.
        kind = ir.FunctionType(new_keys.type, [new_keys.type] * 2)
        minimum = cgutils.get_or_insert_function(builder.module, kind, f"llvm.minnum.v{width}f64")
        least = builder.call(minimum, [old_keys, incoming[0]], fastmath=["nnan", "nsz"])
        builder.store(least, addresses[0], align=4)
        builder.store(builder.select(moves, incoming[1], old_ids), addresses[1], align=4)

    with cgutils.for_range_slice(builder, start, middle, double) as (position, _):
        insert(position, 2 * INSERT_WIDTH)
    with builder.if_then(builder.icmp_signed("<", middle, stop)):
        insert(middle, INSERT_WIDTH)
