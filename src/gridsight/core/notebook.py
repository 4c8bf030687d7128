"""What results look like in a notebook."""

import html
import io
from collections.abc import Sequence

from PIL import Image

_LARGEST_PICTURE = (1200, 1200)
_MOST_ROWS = 100


def jpeg(picture: Image.Image) -> bytes:
    """Shrinks `picture` in place if it is large."""
    picture.thumbnail(_LARGEST_PICTURE)
    picture.save(encoded := io.BytesIO(), "JPEG", quality=90)
    return encoded.getvalue()


def html_table(caption: str, heads: Sequence[str], rows: Sequence[Sequence[str | float | None]]) -> str:
    def line(tag: str, cells: Sequence[str | float | None]) -> str:
        texts = (f"{cell:.3f}" if isinstance(cell, float) else html.escape(str(cell or "")) for cell in cells)
        return "<tr>" + "".join(f"<{tag}>{text}</{tag}>" for text in texts) + "</tr>"

    shown = [*rows[:_MOST_ROWS], *[[f"and {len(rows) - _MOST_ROWS:,} more"]] * (len(rows) > _MOST_ROWS)]
    lines = [line("th", heads), *(line("td", row) for row in shown)]
    return f"<table><caption>{html.escape(caption)}</caption>{''.join(lines)}</table>"
