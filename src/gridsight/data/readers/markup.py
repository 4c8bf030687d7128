"""XML as a stream of small trees that know their lines. ElementTree has neither lines nor limits."""

import io
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from xml.parsers import expat

from gridsight.data.limits import MAX_NESTING
from gridsight.data.problems import BadLabel
from gridsight.data.readers.text import opened

_CHUNK_BYTES = 2**20
_DECLARATION = re.compile(rb"""<\?xml[^>]{0,100}?encoding\s*=\s*["']([\w.-]+)["']""")


@dataclass(slots=True)
class Element:
    tag: str
    """In lower case, without any namespace prefix."""
    attributes: dict[str, str]
    line: int
    text: str = ""
    children: list["Element"] = field(default_factory=list)

    def all(self, *tags: str) -> list["Element"]:
        """The elements reached by going down through children with these tags."""
        found = [self]
        for tag in tags:
            found = [child for parent in found for child in parent.children if child.tag == tag]
        return found

    def text_of(self, tag: str) -> str:
        """The trimmed text of the first such child; empty if there is none."""
        return next((child.text for child in self.children if child.tag == tag), "")


def top_elements(path: Path, root_tag: str, max_bytes: int) -> Iterator[Element]:
    """The children of the root element, each as soon as it is complete."""
    parser = expat.ParserCreate()
    unclosed: list[tuple[Element, list[str]]] = []
    complete: list[Element] = []

    def start(name: str, attributes: dict[str, str]) -> None:
        element = Element(name.rpartition(":")[2].lower(), attributes, parser.CurrentLineNumber)
        if not unclosed and element.tag != root_tag:
            raise ValueError(f"starts with <{element.tag}>, not <{root_tag}>")
        if len(unclosed) >= MAX_NESTING:
            raise ValueError(f"elements are nested deeper than the limit of {MAX_NESTING}")
        unclosed.append((element, []))

    def end(_: str) -> None:
        element, pieces = unclosed.pop()
        element.text = "".join(pieces).strip()
        if unclosed:
            (complete if len(unclosed) == 1 else unclosed[-1][0].children).append(element)

    def refuse_entity(*_: object) -> None:
        raise ValueError("declares an XML entity, which label files may not")

    parser.buffer_text = True
    parser.StartElementHandler, parser.EndElementHandler = start, end
    parser.CharacterDataHandler = lambda text: unclosed[-1][1].append(text)
    parser.EntityDeclHandler = refuse_entity
    with opened(path, max_bytes, binary=True) as file:
        chunk = file.read(_CHUNK_BYTES)
        # expat lacks most encodings that a file may declare, and ignores the declaration if it is given text.
        if (declared := _DECLARATION.match(chunk)) and (encoding := declared[1].decode().lower()) != "utf-8":
            file.seek(0)
            try:
                file = io.StringIO(file.read().decode(encoding))
            except (ValueError, LookupError) as error:
                raise BadLabel(
                    path, f"is not in the encoding that it declares, {encoding}: save it as UTF-8"
                ) from error
            chunk = file.read(_CHUNK_BYTES)
        while True:
            try:
                parser.Parse(chunk, not chunk)
            except expat.ExpatError as error:
                reason = f"is not XML ({expat.ErrorString(error.code)}): mend this line, or save it as UTF-8"
                raise BadLabel(path, reason, error.lineno) from error
            except (ValueError, LookupError) as error:  # ours, or an encoding that expat lacks
                raise BadLabel(path, str(error), parser.CurrentLineNumber) from error
            yield from complete
            complete.clear()
            if not chunk:
                return
            chunk = file.read(_CHUNK_BYTES)
