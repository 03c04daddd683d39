"""Plain-text tables with aligned columns.

These go into logs and into the `text` of results, so they must not depend on a terminal's width, as rich's tables do.
Importing rich's also takes 20 ms.
"""

from collections.abc import Collection, Sequence


def format_table(rows: Sequence[Sequence[str]], right_aligned: Collection[int] = ()) -> list[str]:
    """Return one line for each of `rows`. Columns are left-aligned unless their index is in `right_aligned`.

    A column whose cells are all empty is omitted.
    """
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    specs = {index: f"{'>' if index in right_aligned else '<'}{width}" for index, width in enumerate(widths) if width}
    return ["  ".join(format(row[index], spec) for index, spec in specs.items()).rstrip() for row in rows]
