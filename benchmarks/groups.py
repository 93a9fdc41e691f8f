"""What many groups cost each method: python -m benchmarks groups"""

from benchmarks.harness import header, row, seconds
from benchmarks.inputs import ON_ROWS, TIME_METHODS, Shape, warm_up

UNGROUPED = Shape(1_000_000, 4)
GROUPED = [Shape(1_000_000, 4, groups=8000), Shape(1_000_000, 4, "skewed", 8000)]


def main():
    warm_up()
    header(UNGROUPED, "No groups", *(str(shape).split(", ", 1)[1] for shape in GROUPED))
    tables = {shape: shape.timed_table() for shape in (UNGROUPED, *GROUPED)}
    for method in ON_ROWS + TIME_METHODS:
        options = {"components": None} if method == "conditional" else {}
        plain, *grouped = (
            seconds(shape.bound(method, table, **options), budget=1)
            for shape, table in tables.items()
        )
        row(f"`{method}`", f"{plain:.2f} s", *(f"{one / plain:.1f}x" for one in grouped))
