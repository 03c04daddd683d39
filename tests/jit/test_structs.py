"""Subclasses of structs, and the type checks on their fields."""

from collections.abc import Callable
from typing import Self

import numpy as np
import pytest

from mcmcmc.jit import Struct, entry
from mcmcmc.jit.arrays import Floats
from mcmcmc.jit.structs import make_downcast


class Shape(Struct):
    compute_area: Callable[[Self], float]


class Square(Shape):
    side: float


class Rectangle(Shape):
    sides: Floats


class Drawing(Struct):
    shapes: list[Shape]


as_square = make_downcast(Square)


@entry
def compute_square_area(square: Square) -> float:
    return square.side**2


@entry
def compute_rectangle_area(rectangle: Rectangle) -> float:
    return rectangle.sides[0] * rectangle.sides[1]


@entry
def count_square_corners(square: Square) -> int:
    return 4


@entry
def compute_total_area(drawing: Drawing) -> float:
    area = 0.0
    for shape in drawing.shapes:
        area += shape.compute_area(shape)
    return area


@entry
def double_squares(drawing: Drawing) -> None:
    for shape in drawing.shapes:
        square = as_square(shape)
        if square is not None:
            square.side *= 2


@pytest.fixture
def drawing():
    rectangle = Rectangle(sides=np.array([2.0, 5.0]), compute_area=compute_rectangle_area)
    return Drawing(shapes=[Square(side=3.0, compute_area=compute_square_area), rectangle])


def test_compiled_code_calls_each_subclass_entry(drawing):
    assert compute_total_area(drawing) == 9 + 10


def test_downcast_selects_only_its_class(drawing):
    double_squares(drawing)
    assert compute_total_area(drawing) == 36 + 10


@pytest.mark.parametrize("wrong_entry", [compute_rectangle_area, count_square_corners])
def test_entry_with_wrong_signature_is_refused(wrong_entry):
    with pytest.raises(TypeError, match=r"Square\.compute_area"):
        Square(side=3.0, compute_area=wrong_entry)


def test_struct_of_wrong_class_is_refused(drawing):
    with pytest.raises(TypeError, match=r"Drawing\.shapes"):
        Drawing(shapes=[drawing])


def test_redeclared_field_is_refused():
    with pytest.raises(TypeError, match="redeclare"):
        type("WideSquare", (Square,), {"__annotations__": {"side": Floats}})
