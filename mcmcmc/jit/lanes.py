"""Explicit SIMD vectors, so that a kernel is written once and LLVM lowers it to AVX-512, AVX2 or NEON.

A `Lanes` value is a 64-byte vector of one scalar type: 16 float32, 8 float64, or integers of the same widths. Each
element is a lane. Arithmetic and bitwise operators work lane by lane, and a scalar operand is broadcast to every lane.
Operations are never fused or reordered implicitly, so results do not depend on the optimizer.

numba supplies the `typing_context` parameter of each intrinsic; callers omit it.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.types.misc import CPointer
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from mcmcmc.jit.arrays import Bytes2

VECTOR_BYTES = 64
Lanes = Any
"""The annotation for a SIMD vector, which exists only in compiled code."""


class _LanesType(types.Type):
    """The numba type of a vector of `count` lanes of the scalar type `element`."""

    def __init__(self, element: Any, count: int | None = None) -> None:
        self.element = element
        self.count = count or VECTOR_BYTES * 8 // element.bitwidth
        self.is_float = isinstance(element, types.Float)
        super().__init__(f"lanes({self.count} x {element})")


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: _LanesType) -> None:
        super().__init__(manager, lanes, ir.VectorType(manager[lanes.element].get_value_type(), lanes.count))


def allocate_aligned_rows(row_count: int, row_bytes: int) -> Bytes2:
    """Return `row_count` zeroed rows of at least `row_bytes` bytes, each aligned to `LANE_BYTES`."""
    row_bytes += -row_bytes % VECTOR_BYTES
    memory = np.zeros(row_count * row_bytes + VECTOR_BYTES, np.uint8)
    start = -memory.ctypes.data % VECTOR_BYTES
    return memory[start : start + row_count * row_bytes].reshape(row_count, row_bytes)


def _emit_broadcast(context: Any, builder: Any, value: Any, operand_type: Any, lanes: _LanesType) -> Any:
    """Emit code that converts `value` of `operand_type` to the vector type `lanes`, broadcasting a scalar."""
    if operand_type == lanes:
        return value
    zero_vector = context.get_value_type(lanes)(None)
    first = builder.insert_element(
        zero_vector, context.cast(builder, value, operand_type, lanes.element), cgutils.int32_t(0)
    )
    return builder.shuffle_vector(first, zero_vector, ir.VectorType(cgutils.int32_t, lanes.count)(None))


def _make_lanewise_operation(emit_instruction: Callable[..., Any], *operand_types: Any) -> Any:
    """The signature and code generator for `emit_instruction`. `operand_types` are scalars or one vector type."""
    (lanes,) = {operand_type for operand_type in operand_types if isinstance(operand_type, _LanesType)}

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit_instruction(
            builder,
            lanes,
            *(_emit_broadcast(context, builder, *pair, lanes) for pair in zip(values, operand_types, strict=True)),
        )

    return lanes(*operand_types), generate_code


def _call_llvm_intrinsic(builder: Any, name: str, lanes: _LanesType, *operands: Any) -> Any:
    suffix = f"v{lanes.count}{'f' if lanes.is_float else 'i'}{lanes.element.bitwidth}"
    function_type = ir.FunctionType(operands[0].type, [operand.type for operand in operands])
    return builder.call(
        cgutils.get_or_insert_function(builder.module, function_type, f"llvm.{name}.{suffix}"), operands
    )


def _define_operator(operations: tuple[Any, ...], float_instruction: str, integer_instruction: str) -> None:
    """Overload the Python `operations` for vectors, with the named LLVM instructions."""

    def emit_instruction(builder: Any, lanes: _LanesType, left: Any, right: Any) -> Any:
        return getattr(builder, float_instruction if lanes.is_float else integer_instruction)(left, right)

    def infer_result_type(left, right):  # type: ignore[no-untyped-def]  # numba reads this signature
        return next((operand_type for operand_type in (left, right) if isinstance(operand_type, _LanesType)), None)

    def lower_operator(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _make_lanewise_operation(emit_instruction, *signature.args)[1](context, builder, signature, values)

    for operation in operations:
        type_callable(operation)(lambda context: infer_result_type)
        for operand_types in ((_LanesType, _LanesType), (_LanesType, types.Number), (types.Number, _LanesType)):
            lower_builtin(operation, *operand_types)(lower_operator)


_define_operator((operator.add, operator.iadd), "fadd", "add")
_define_operator((operator.sub,), "fsub", "sub")
_define_operator((operator.mul, operator.imul), "fmul", "mul")
_define_operator((operator.truediv,), "fdiv", "sdiv")
_define_operator((operator.and_,), "", "and_")
_define_operator((operator.or_, operator.ior), "", "or_")
_define_operator((operator.xor,), "", "xor")
_define_operator((operator.lshift,), "", "shl")
_define_operator((operator.rshift,), "", "ashr")


@intrinsic
def multiply_add(typing_context: Any, left: Any, right: Any, addend: Any) -> Any:
    """Return `left` * `right` + `addend`, in one fused instruction if the CPU has it."""
    return _make_lanewise_operation(
        lambda builder, *operands: _call_llvm_intrinsic(builder, "fmuladd", *operands), left, right, addend
    )


@intrinsic
def maximum(typing_context: Any, left: Any, right: Any) -> Any:
    """Return the larger of `left` and `right` in each lane."""

    def emit_instruction(builder: Any, lanes: _LanesType, left: Any, right: Any) -> Any:
        compare = builder.fcmp_ordered if lanes.is_float else builder.icmp_signed
        return builder.select(compare(">", left, right), left, right)

    return _make_lanewise_operation(emit_instruction, left, right)


@intrinsic
def count_ones(typing_context: Any, lanes: Any) -> Any:
    """Return the number of set bits in each of the integer `lanes`."""
    return _make_lanewise_operation(lambda builder, *operands: _call_llvm_intrinsic(builder, "ctpop", *operands), lanes)


@intrinsic
def find_lowest_bit(typing_context: Any, integer: Any) -> Any:
    """Return the index of the lowest set bit of the scalar `integer`, which must not be zero."""
    return integer(integer), lambda context, builder, _, values: builder.cttz(values[0], cgutils.true_bit)


@intrinsic
def broadcast(typing_context: Any, scalar: Any) -> Any:
    """Return a vector with `scalar` in every lane, keeping its type."""
    lanes = _LanesType(scalar)
    return lanes(scalar), lambda context, builder, _, values: _emit_broadcast(
        context, builder, values[0], scalar, lanes
    )


@intrinsic
def sum_lanes(typing_context: Any, lanes: Any) -> Any:
    """Return the sum of `lanes`, computed pairwise by repeatedly adding the two halves of the vector."""

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector, count = values[0], lanes.count
        while count := count // 2:
            shuffle_masks = (
                ir.VectorType(cgutils.int32_t, count)(list(range(first, first + count))) for first in (0, count)
            )
            halves = [builder.shuffle_vector(vector, vector, mask) for mask in shuffle_masks]
            vector = builder.fadd(*halves) if lanes.is_float else builder.add(*halves)
        return builder.extract_element(vector, cgutils.int32_t(0))

    return lanes.element(lanes), generate_code


def _make_conversion(source: Any, result: Any, instruction: str) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return getattr(builder, instruction)(values[0], context.get_value_type(result))

    return result(source), generate_code


@intrinsic
def view_as_bits(typing_context: Any, floats: Any) -> Any:
    """Reinterpret the vector `floats` as signed integers of the same width."""
    return _make_conversion(floats, _LanesType(types.Integer.from_bitwidth(floats.element.bitwidth)), "bitcast")


@intrinsic
def view_as_floats(typing_context: Any, bits: Any) -> Any:
    """Reinterpret the integer vector `bits` as floats of the same width."""
    return _make_conversion(bits, _LanesType(types.Float(f"float{bits.element.bitwidth}")), "bitcast")


@intrinsic
def widen_to_float64(typing_context: Any, lanes: Any) -> Any:
    """Convert `lanes` to float64, keeping the lane count."""
    return _make_conversion(lanes, _LanesType(types.float64, lanes.count), "fpext" if lanes.is_float else "sitofp")


def _make_pointer_cast(memory: Any, scalar_type: Any, element: Any) -> Any:
    pointer = CPointer(element)

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = (
            values[0] if isinstance(memory, CPointer) else context.make_array(memory)(context, builder, values[0]).data
        )
        return builder.bitcast(data, context.get_value_type(pointer))

    return pointer(memory, scalar_type), generate_code


@intrinsic
def view_as_lanes(typing_context: Any, memory: Any, scalar_type: Any) -> Any:
    """Return a pointer that indexes the aligned bytes of `memory` as vectors of the numpy `scalar_type`."""
    return _make_pointer_cast(memory, scalar_type, _LanesType(scalar_type.instance_type))


@intrinsic
def view_as_scalars(typing_context: Any, memory: Any, scalar_type: Any) -> Any:
    """Return a pointer that indexes the bytes of `memory` as values of the numpy `scalar_type`."""
    return _make_pointer_cast(memory, scalar_type, scalar_type.instance_type)


@intrinsic
def store_block(typing_context: Any, array: Any, block_index: Any, lanes: Any) -> Any:
    """Write `lanes` to `array`, starting at element `block_index` * lane count. `array` need not be aligned."""

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> None:
        data = context.make_array(array)(context, builder, values[0]).data
        builder.store(values[2], builder.gep(builder.bitcast(data, values[2].type.as_pointer()), [values[1]]), align=1)

    return types.void(array, types.intp, lanes), generate_code


@intrinsic(prefer_literal=True)
def allocate_on_stack(typing_context: Any, prototype: Any, size: Any) -> Any:
    """Return a pointer to uninitialized stack memory for `size` values of the type of `prototype`.

    `size` must be a compile-time constant. The optimizer keeps small allocations in registers.
    """
    pointer = CPointer(prototype)

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        storage = cgutils.alloca_once(builder, ir.ArrayType(context.get_value_type(prototype), size.literal_value))
        return builder.bitcast(storage, context.get_value_type(pointer))

    return pointer(prototype, size), generate_code
