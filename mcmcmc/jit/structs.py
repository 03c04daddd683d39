"""Mutable state that Python and compiled code share.

A struct is a class with annotated fields: `int`, `float`, an array from `jit.arrays`, another struct, a `list` of
structs, or a `Callable` that holds an `Entry`. Compiled code sees one pointer to an array of 64-bit words, with no
reference counts. Python owns the arrays; compiled code can assign only numbers.

A subclass appends its fields to those of its base, so it can be stored wherever the base is expected. A base declares
a virtual method as a field such as `evaluate: Callable[[Self], float]`. Each subclass fills that field with an entry
that is annotated with its own class, and compiled code calls `struct.evaluate(struct)` without knowing which it has.
Assigning a field raises TypeError if the array, struct or entry does not have the declared type.
"""

import zlib
from collections.abc import Callable
from functools import cache
from typing import (
    Annotated,
    Any,
    ClassVar,
    Self,
    TypeVar,
    cast,
    dataclass_transform,
    get_args,
    get_origin,
    get_type_hints,
)

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.imputils import lower_getattr_generic, lower_setattr_generic
from numba.core.typing.templates import AttributeTemplate
from numba.extending import NativeValue, infer_getattr, intrinsic, models, register_model, unbox
from numba.np.arrayobj import populate_array

S = TypeVar("S", bound="Struct")

_WORD = ir.IntType(64)
_SCALAR_TYPES = {int: types.int64, float: types.float64, bool: types.boolean, None: types.void, type(None): types.void}
_classes_by_name: dict[str, type["Struct"]] = {}


class StructType(types.Type):
    """numba's type for a struct. It holds only the class's name, so structs may refer to each other."""


class _FunctionType(types.ExternalFunctionPointer):
    def __init__(self, signature: Any) -> None:
        super().__init__(signature, get_pointer=id)


def get_numba_type(annotation: Any, self_type: StructType | None = None) -> Any:
    """The numba type of `annotation`, in which `Self` means `self_type`."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        element_type = get_args(get_args(arguments[0])[1])[0]
        return types.Array(numba.from_dtype(np.dtype(element_type)), arguments[1], "C")
    if origin is list:
        return types.Array(get_numba_type(arguments[0]), 1, "C")
    if origin is Callable:
        parameter_types = (get_numba_type(parameter, self_type) for parameter in arguments[0])
        return _FunctionType(get_numba_type(arguments[1])(*parameter_types))
    if annotation is Self:
        return self_type
    return _SCALAR_TYPES.get(annotation) or annotation._numba_type_


def _count_words(field_type: Any) -> int:
    """An array takes one word for its address and one for each dimension. Any other field takes one word."""
    return 1 + getattr(field_type, "ndim", 0)


@cache
def _get_fields(class_name: str) -> dict[str, tuple[int, Any]]:
    """Each field's offset in words and its numba type. Word 0 holds the class's tag."""
    struct_class, fields, offset = _classes_by_name[class_name], {}, 1
    for field, annotation in get_type_hints(struct_class, include_extras=True).items():
        if not field.startswith("_"):
            field_type = get_numba_type(annotation, struct_class._numba_type_)
            fields[field] = (offset, field_type)
            offset += _count_words(field_type)
    return fields


def _compute_class_tag(struct_type: StructType) -> int:
    """A number that identifies a class in every process, so that cached code can test for it."""
    return zlib.crc32(struct_type.name.encode())


def _is_subtype(actual: Any, expected: Any) -> bool:
    """Whether a value of the numba type `actual` can be used where the type `expected` is declared."""
    if isinstance(actual, StructType) and isinstance(expected, StructType):
        return issubclass(_classes_by_name[actual.name], _classes_by_name[expected.name])
    return bool(actual == expected)


@cache
def _matches_signature(function: Callable[..., Any], field_type: _FunctionType) -> bool:
    """Whether the annotations of `function` allow every call that compiled code can make through `field_type`."""
    *parameter_types, return_type = map(get_numba_type, get_type_hints(function, include_extras=True).values())
    return (
        len(parameter_types) == len(field_type.sig.args)
        and all(map(_is_subtype, field_type.sig.args, parameter_types))
        and _is_subtype(return_type, field_type.sig.return_type)
    )


def _matches_type(value: Any, field_type: Any) -> bool:
    """Whether `value` can be stored in a field of the non-scalar numba type `field_type`."""
    if isinstance(field_type, _FunctionType):
        # A foreign function has an address but no annotations.
        return not hasattr(value, "function") or _matches_signature(value.function, field_type)
    if isinstance(field_type, StructType):
        return isinstance(value, _classes_by_name[field_type.name])
    if isinstance(field_type.dtype, StructType):
        return all(_matches_type(item, field_type.dtype) for item in value)
    return bool(
        value.dtype == np.dtype(field_type.dtype.name) and value.ndim == field_type.ndim and value.flags.c_contiguous
    )


@dataclass_transform(kw_only_default=True)
class Struct:
    """Base of all structs. The constructor takes every field by keyword, unless the class gives it a default."""

    _numba_type_: ClassVar[StructType]

    def __init_subclass__(cls) -> None:
        name = f"{cls.__module__}.{cls.__qualname__}"
        inherited_fields = {field for base in cls.__mro__[1:-1] for field in base.__annotations__}
        if len(cls.__bases__) > 1 or inherited_fields & cls.__annotations__.keys():
            raise TypeError(f"{name} must have one base class, and must not redeclare that class's fields")
        _classes_by_name[name] = cls
        cls._numba_type_ = StructType(name)

    def __init__(self, **values: Any) -> None:
        fields = _get_fields(self._numba_type_.name)
        words = np.zeros(1 + sum(_count_words(field_type) for _, field_type in fields.values()), np.int64)
        words[0] = _compute_class_tag(self._numba_type_)
        self.__dict__.update(_words=words, _references={}, _address=words.ctypes.data)
        for field in {**fields, **values}:
            setattr(self, field, values[field] if field in values else getattr(type(self), field))

    def __getattribute__(self, field: str) -> Any:
        if field.startswith("_") or field not in (fields := _get_fields(self._numba_type_.name)):
            return object.__getattribute__(self, field)
        offset, field_type = fields[field]
        if isinstance(field_type, types.Number):
            return self._words.view(field_type.name).item(offset)
        return self._references[field][0]

    def __setattr__(self, field: str, value: Any) -> None:
        offset, field_type = _get_fields(self._numba_type_.name)[field]
        if isinstance(field_type, types.Number):
            self._words.view(field_type.name)[offset] = value
            return
        if not _matches_type(value, field_type):
            raise TypeError(f"{type(self).__name__}.{field} must be {field_type}, not {value!r}")
        memory = value
        if isinstance(field_type, _FunctionType):
            self._words[offset] = value.address
        elif isinstance(field_type, StructType):
            self._words[offset] = value._address
        else:
            if isinstance(field_type.dtype, StructType):
                memory = np.array([item._address for item in value], np.int64)
            self._words[offset : offset + _count_words(field_type)] = (memory.ctypes.data, *memory.shape)
        # These references keep alive the memory that compiled code points to.
        self._references[field] = (value, memory)


def make_downcast(subclass: type[S]) -> Callable[[Struct], S | None]:
    """A function for compiled code. It returns its struct as a `subclass` if that is its exact class, or else None.

    A move uses it to reach the fields of the one density term or likelihood engine that it edits.
    """
    target_type = subclass._numba_type_

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        is_instance = builder.icmp_signed("==", builder.load(arguments[0]), _WORD(_compute_class_tag(target_type)))
        instance = context.make_optional_value(builder, target_type, arguments[0])
        return builder.select(is_instance, instance, context.make_optional_none(builder, target_type))

    def downcast(typing_context: Any, struct_type: Any) -> Any:
        if not _is_subtype(target_type, struct_type):
            return None
        return types.optional(target_type)(struct_type), generate_code

    return cast(Callable[[Struct], S | None], intrinsic(downcast))


@register_model(StructType)
class _StructModel(models.PrimitiveModel):
    def __init__(self, manager: Any, struct_type: StructType) -> None:
        super().__init__(manager, struct_type, _WORD.as_pointer())


@register_model(_FunctionType)
class _FunctionModel(models.PrimitiveModel):
    def __init__(self, manager: Any, function_type: _FunctionType) -> None:
        numba_types = (function_type.sig.return_type, *function_type.sig.args)
        return_type, *parameter_types = (manager[numba_type].get_value_type() for numba_type in numba_types)
        super().__init__(manager, function_type, ir.FunctionType(return_type, parameter_types).as_pointer())


@unbox(StructType)
def _unbox_struct(struct_type: StructType, instance: Any, boxing: Any) -> NativeValue:
    address = boxing.pyapi.object_getattr_string(instance, "_address")
    pointer = boxing.builder.bitcast(boxing.pyapi.long_as_voidptr(address), _WORD.as_pointer())
    boxing.pyapi.decref(address)
    return NativeValue(pointer)


@infer_getattr
class _FieldTypes(AttributeTemplate):
    key = StructType

    def generic_resolve(self, struct_type: StructType, field: str) -> Any:
        return _get_fields(struct_type.name).get(field, (0, None))[1]


def _get_word_pointer(builder: Any, pointer: Any, offset: int, llvm_type: Any) -> Any:
    """A pointer to the `llvm_type` at `offset` words into the struct at `pointer`."""
    return builder.bitcast(builder.gep(pointer, [_WORD(offset)]), llvm_type.as_pointer())


@lower_getattr_generic(StructType)
def _read_field(context: Any, builder: Any, struct_type: StructType, pointer: Any, field: str) -> Any:
    offset, field_type = _get_fields(struct_type.name)[field]
    if not isinstance(field_type, types.Array):
        return builder.load(_get_word_pointer(builder, pointer, offset, context.get_value_type(field_type)))
    array = context.make_array(field_type)(context, builder)
    shape = [
        builder.load(_get_word_pointer(builder, pointer, offset + 1 + axis, _WORD)) for axis in range(field_type.ndim)
    ]
    strides = [_WORD(context.get_abi_sizeof(context.get_data_type(field_type.dtype)))]
    for extent in shape[:0:-1]:
        strides.insert(0, builder.mul(strides[0], extent))
    data = builder.load(_get_word_pointer(builder, pointer, offset, array.data.type))
    populate_array(array, data, cgutils.pack_array(builder, shape), strides, strides[-1], meminfo=None)
    return array._getvalue()


@lower_setattr_generic(StructType)
def _write_field(context: Any, builder: Any, signature: Any, arguments: Any, field: str) -> None:
    offset, field_type = _get_fields(signature.args[0].name)[field]
    if not isinstance(field_type, types.Number):
        raise TypeError(f"compiled code can assign only numeric fields, not {field}")
    value = context.cast(builder, arguments[1], signature.args[1], field_type)
    builder.store(value, _get_word_pointer(builder, arguments[0], offset, value.type))
