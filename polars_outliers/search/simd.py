"""Vector operations that numba does not derive from loops, written as LLVM IR.

`Lanes` is 64 float32 values held in registers; LLVM splits it to fit any processor. A set of
lanes is the bits of an int64. Array positions are flat, into C-contiguous memory.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

LANES = 64
INSERT_WIDTH = 4

_I32 = ir.IntType(32)
_VECTOR = ir.VectorType(ir.FloatType(), LANES)


class Lanes(types.Type):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__(name="Lanes")


register_model(Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))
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


@_operation(_LANES, types.float32)
def splat(builder: Any, value: Any) -> Any:
    return _repeat(builder, value, LANES)


@_operation(_LANES, None, types.int64)
def load(builder: Any, memory: Any, position: Any) -> Any:
    return builder.load(_address(builder, memory, position, _VECTOR), align=4)


@_operation(_LANES, _LANES, _LANES)
def minus(builder: Any, left: Any, right: Any) -> Any:
    return builder.fsub(left, right)


@_operation(_LANES, _LANES, _LANES)
def larger(builder: Any, left: Any, right: Any) -> Any:
    """The larger of each pair; `right` where either is NaN."""
    return builder.select(builder.fcmp_ordered(">", left, right), left, right)


@_operation(_LANES, _LANES, _LANES)
def add_square(builder: Any, total: Any, value: Any) -> Any:
    fused = ["contract"]
    return builder.fadd(total, builder.fmul(value, value, flags=fused), flags=fused)


@_operation(types.int64, _LANES, _LANES)
def not_above(builder: Any, values: Any, limits: Any) -> Any:
    """The set of lanes at or under their limit. NaN is in the set."""
    return builder.bitcast(builder.fcmp_unordered("<=", values, limits), ir.IntType(LANES))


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

    `length` is a multiple of INSERT_WIDTH.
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
        for address, carry, old, new in zip(
            addresses, carried, (old_keys, old_ids), (key, new_id), strict=True
        ):
            later = builder.select(moves, old, new)
            incoming = _shuffle(builder, builder.load(carry), later, shift)
            builder.store(builder.select(moves, incoming, old), address, align=4)
            builder.store(later, carry)
