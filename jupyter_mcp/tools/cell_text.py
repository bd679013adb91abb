"""Format cells as text for a model. Sources are never altered, since edits must quote them."""

from typing import Any

from jupyter_mcp.kernel.results.images import Picture, image_type
from jupyter_mcp.kernel.results.rich import from_bundle
from jupyter_mcp.protocol.cells import CellJson, version
from jupyter_mcp.protocol.content_blocks import text_block
from jupyter_mcp.system.plain_text import terminal_text
from jupyter_mcp.system.wording import counted, first_line


def outline(cells: list[CellJson]) -> str:
    """Summarise each cell in one line: id, version, type, size and the start of its source."""
    title = f"{counted(len(cells), 'cell')}: id, version, type[execution count], size | first line"
    return "\n".join([title, *map(_outline_line, cells)])


def _outline_line(cell: CellJson) -> str:
    source, outputs = cell["source"], cell.get("outputs")
    first = first_line(source)
    size = counted(source.count("\n") + bool(source), "line")
    if outputs:
        size += ", failed" if has_failed(cell) else f", {counted(len(outputs), 'output')}"
    return f"{cell['id']} {version(cell)} {_type_label(cell)} {size}{_marks(cell)} | {first}"


def has_failed(cell: CellJson) -> bool:
    return any(output["output_type"] == "error" for output in cell.get("outputs", ()))


def _marks(cell: CellJson) -> str:
    marks = {"out_of_date": ", out of date", "selected": ", selected by the user"}
    return "".join(text for key, text in marks.items() if cell.get(key))


def _type_label(cell: CellJson) -> str:
    if cell["cell_type"] != "code":
        return str(cell["cell_type"])
    return f"code[{cell['execution_count'] or ''}]"


def in_full(cells: list[CellJson], note: str, *, source: bool = True, outputs: bool = True) -> Any:
    """Return `note` and the cells as one text, followed by the images in their outputs.

    A single text can be split into pages. The text refers to each image by its number.
    """
    images: list[bytes] = []
    lines = []
    for cell in cells:
        label = _type_label(cell) + (_marks(cell) if source else "")
        lines.append(f"--- cell {cell['id']}, version {version(cell)}, {label}")
        if source:
            lines.append(cell["source"])
        if outputs and cell.get("outputs"):
            lines += ["--- output", _outputs(cell["outputs"], images)]
    text = note + "\n".join(lines)
    return [text_block(text), *images] if images else text


def _outputs(outputs: list[dict[str, Any]], images: list[bytes]) -> str:
    """Return a cell's outputs as plain text, and append their images to `images`."""
    pieces = []
    for output in outputs:
        if output["output_type"] == "stream":
            pieces.append("".join(output["text"]))
        elif output["output_type"] == "error":
            last = f"{output['ename']}: {output['evalue']}"
            pieces.append("\n".join(output["traceback"] or [last]) + "\n")
        else:
            pieces.append(_displayed(output["data"], images) + "\n")
    return terminal_text("".join(pieces)).rstrip("\n")


def _displayed(data: dict[str, Any], images: list[bytes]) -> str:
    """Return the text for one MIME bundle. An image goes into `images` and leaves its number."""
    # nbformat lets a file store text as a list of lines, and a tab passes such lists on.
    bundle = {
        kind: "".join(value) if isinstance(value, list) and "json" not in kind else value
        for kind, value in data.items()
    }
    try:
        form = from_bundle(bundle)
    except (ValueError, TypeError, AttributeError):
        form = None  # one damaged output must not hide the cell
    if isinstance(form, Picture) and image_type(form.data[:8]):
        images.append(form.data)
        return f"[image {len(images)}]"
    return form if isinstance(form, str) else f"[an output of {', '.join(data) or 'nothing'}]"
