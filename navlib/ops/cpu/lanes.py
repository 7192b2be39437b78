"""Sixteen numbers handled as one inside numba kernels.

LLVM's vectoriser gives up on searches that carry an index beside a minimum. These functions emit its portable vector
type directly, which becomes AVX-512, AVX2 or NEON. `+ - * < <= > == &` work lane by lane, and a scalar on the right
stands for sixteen copies of itself. Nothing checks bounds: arrays need LANES spare elements after the last one used.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

LANES = 16

intrinsic: Any = extending.intrinsic  # Its type hints count the typing context as an argument of each call.


class Lanes(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Lanes({dtype})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Lanes) -> None:
        super().__init__(manager, kind, ir.VectorType(manager.lookup(kind.dtype).get_value_type(), LANES))


def _as_lanes(context: Any, builder: Any, value: Any, kind: Any, wanted: Lanes) -> Any:
    if isinstance(kind, Lanes):
        return value
    blank = context.get_value_type(wanted)(ir.Undefined)
    first = builder.insert_element(blank, context.cast(builder, value, kind, wanted.dtype), cgutils.int32_t(0))
    return builder.shuffle_vector(first, blank, ir.VectorType(cgutils.int32_t, LANES)(None))


def _define(symbol: Any, result: Callable[[Lanes], Lanes], on_floats: Any, on_integers: Any) -> None:
    @type_callable(symbol)
    def typing(context: Any) -> Any:
        def typer(left: Any, right: Any) -> Lanes | None:
            return result(left) if isinstance(left, Lanes) and (right == left or right in types.number_domain) else None

        return typer

    @lower_builtin(symbol, Lanes, types.Any)
    def lowering(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        left, right = signature.args
        emit = on_floats if isinstance(left.dtype, types.Float) else on_integers
        return emit(builder, values[0], _as_lanes(context, builder, values[1], right, left))


def _define_comparison(symbol: Any, sign: str) -> None:
    _define(
        symbol,
        lambda _: Lanes(types.boolean),
        lambda builder, left, right: builder.fcmp_ordered(sign, left, right),
        lambda builder, left, right: builder.icmp_signed(sign, left, right),
    )


_define(operator.add, lambda kind: kind, ir.IRBuilder.fadd, ir.IRBuilder.add)
_define(operator.sub, lambda kind: kind, ir.IRBuilder.fsub, ir.IRBuilder.sub)
_define(operator.mul, lambda kind: kind, ir.IRBuilder.fmul, ir.IRBuilder.mul)
_define(operator.and_, lambda kind: kind, None, ir.IRBuilder.and_)
_define_comparison(operator.lt, "<")
_define_comparison(operator.le, "<=")
_define_comparison(operator.gt, ">")
_define_comparison(operator.eq, "==")


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    kind, index_kind = signature.args[:2]
    if isinstance(index_kind, types.BaseTuple):
        parts = zip(cgutils.unpack_tuple(builder, values[1]), signature.args[1], strict=True)
    else:
        parts = zip([values[1]], [index_kind], strict=True)
    index = [context.cast(builder, part, part_kind, types.intp) for part, part_kind in parts]
    first = cgutils.get_item_pointer(
        context, builder, kind, context.make_array(kind)(context, builder, values[0]), index
    )
    return builder.bitcast(first, context.get_value_type(Lanes(kind.dtype)).as_pointer())


def _call(builder: Any, name: str, result: Any, *vectors: Any) -> Any:
    name = f"llvm.{name}.v{LANES}{vectors[0].type.element.intrinsic_name}"
    kind = ir.FunctionType(result, [vector.type for vector in vectors])
    function = cgutils.get_or_insert_function(builder.module, kind, name)
    return builder.call(function, vectors, fastmath=["nnan"] if "reduce.f" in name else [])


@intrinsic
def load(typing: Any, array: Any, index: Any) -> Any:
    """`array[index]` and the fifteen elements after it."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values), align=1)

    return Lanes(array.dtype)(array, index), emit


@intrinsic
def store(typing: Any, array: Any, index: Any, lanes: Any) -> Any:
    """Write `array[index]` and the fifteen elements after it."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        vector = _as_lanes(context, builder, values[2], lanes, Lanes(array.dtype))
        builder.store(vector, _address(context, builder, signature, values), align=1)

    return types.none(array, index, lanes), emit


@intrinsic
def repeat(typing: Any, value: Any, like: Any) -> Any:
    """`value` in every lane, with the number type of `like`, an array or other lanes."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _as_lanes(context, builder, values[0], value, signature.return_type)

    return Lanes(like.dtype)(value, like), emit


@intrinsic
def lane_numbers(typing: Any) -> Any:
    """0, 1, ... 15."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return ir.VectorType(cgutils.int32_t, LANES)(list(range(LANES)))

    return Lanes(types.int32)(), emit


@intrinsic
def where(typing: Any, mask: Any, yes: Any, no: Any) -> Any:
    """As `numpy.where`. One of `yes` and `no` may be a scalar."""
    result = yes if isinstance(yes, Lanes) else no

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        choices = [_as_lanes(context, builder, values[i], signature.args[i], result) for i in (1, 2)]
        return builder.select(values[0], *choices)

    return result(mask, yes, no), emit


def _extreme(sign: str) -> Any:
    def pick(typing: Any, left: Any, right: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            other = _as_lanes(context, builder, values[1], right, left)
            return builder.select(builder.fcmp_ordered(sign, values[0], other), values[0], other)

        return left(left, right), emit

    return intrinsic(pick)


def _reduction(on_floats: str, on_integers: str) -> Any:
    def reduce(typing: Any, lanes: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            name = on_floats if isinstance(lanes.dtype, types.Float) else on_integers
            return _call(builder, f"vector.reduce.{name}", values[0].type.element, values[0])

        return lanes.dtype(lanes), emit

    return intrinsic(reduce)


# Lane by lane, for floats.
minimum = _extreme("<")
maximum = _extreme(">")
# Across the lanes, to a scalar.
smallest = _reduction("fmin", "smin")
largest = _reduction("fmax", "smax")


@intrinsic
def sqrt(typing: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _call(builder, "sqrt", values[0].type, values[0])

    return lanes(lanes), emit


@intrinsic
def add_square(typing: Any, total: Any, lanes: Any) -> Any:
    """`total + lanes * lanes`, in one instruction where the processor has it."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _call(builder, "fmuladd", values[0].type, values[1], values[1], values[0])

    return total(total, lanes), emit


@intrinsic
def bits(typing: Any, mask: Any) -> Any:
    """A mask as an integer, with lane 0 as its lowest bit. It is true if any lane is."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.zext(builder.bitcast(values[0], ir.IntType(LANES)), ir.IntType(64))

    return types.int64(mask), emit


@intrinsic
def first_lane(typing: Any, mask_bits: Any) -> Any:
    """The lowest lane that is set in a non-zero result of `bits`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.cttz(values[0], cgutils.true_bit)

    return mask_bits(mask_bits), emit
