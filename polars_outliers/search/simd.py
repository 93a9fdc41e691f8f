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


@_operation(_LANES, _LANES, _LANES)
def larger(builder: Any, left: Any, right: Any) -> Any:
    pairs = zip(_pieces(builder, left), _pieces(builder, right), strict=True)
    return cgutils.pack_array(builder, [_larger(builder, a, b) for a, b in pairs])


@_operation(_LANES, _LANES, _LANES)
def smaller(builder: Any, left: Any, right: Any) -> Any:
    pairs = zip(_pieces(builder, left), _pieces(builder, right), strict=True)
    return cgutils.pack_array(
        builder, [builder.select(builder.fcmp_ordered("<", a, b), a, b) for a, b in pairs]
    )


def _store_operation(stride: int) -> Any:
    @_operation(types.void, None, _LANES)
    def store(builder: Any, memory: Any, lanes: Any) -> None:
        for place, piece in enumerate(_pieces(builder, lanes)):
            builder.store(piece, _address(builder, memory, _I32(place * stride), _PIECE), align=4)

    return store


store, store_down_rows = _store_operation(PIECE_LANES), _store_operation(LANES)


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
    key, new_id = (_repeat(builder, value, INSERT_WIDTH) for value in (key, new_id))
    shift = list(range(INSERT_WIDTH - 1, 2 * INSERT_WIDTH - 1))
    carried = [cgutils.alloca_once_value(builder, value) for value in (key, new_id)]
    stop, width = builder.add(start, length), start.type(INSERT_WIDTH)
    with cgutils.for_range_slice(builder, start, stop, width) as (position, _):
        addresses = [
            _address(builder, keys, position, key.type),
            _address(builder, ids, position, new_id.type),
        ]
        old_keys, old_ids = (builder.load(address, align=4) for address in addresses)
        tied = builder.and_(
            builder.fcmp_ordered("==", old_keys, key), builder.icmp_signed(">", old_ids, new_id)
        )
        moves = builder.or_(builder.fcmp_ordered(">", old_keys, key), tied)
        # A slot whose entry moves on takes the later of the new entry and the entry before it.
        later_keys = _larger(builder, old_keys, key)
        later_ids = builder.select(moves, old_ids, new_id)
        incoming = []
        for carry, later in zip(carried, (later_keys, later_ids), strict=True):
            incoming.append(_shuffle(builder, builder.load(carry), later, shift))
            builder.store(later, carry)
        # A minimum, not a select on `moves`: that compiles to a masked store, slow on AMD.
        kind = ir.FunctionType(key.type, [key.type] * 2)
        name = f"llvm.minnum.v{INSERT_WIDTH}f64"
        minimum = cgutils.get_or_insert_function(builder.module, kind, name)
        new_keys = builder.call(minimum, [old_keys, incoming[0]], fastmath=["nnan", "nsz"])
        builder.store(new_keys, addresses[0], align=4)
        builder.store(builder.select(moves, incoming[1], old_ids), addresses[1], align=4)
