"""Tables of plain text. Nothing is cut to fit, so that a folder's name can be copied."""

from collections.abc import Collection, Mapping, Sequence

from rich.cells import cell_len

from repertory.system.text import one_line


def table(
    headings: Sequence[str], rows: Sequence[Mapping[str, object]], left: Collection[str]
) -> list[str]:
    """Lays out the columns that any row has. All but the `left` ones are aligned to the right."""
    used = [name for name in headings if any(name in row for row in rows)]
    cells = [[one_line(str(row.get(name, "-"))) for name in used] for row in rows]
    lines = [list(map(one_line, used)), *cells]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]

    def padded(cell: str, width: int, name: str) -> str:
        padding = " " * (width - cell_len(cell))
        return cell + padding if name in left else padding + cell

    return ["  ".join(map(padded, line, widths, used)).rstrip() for line in lines]
