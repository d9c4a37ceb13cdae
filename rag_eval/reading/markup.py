"""The text of HTML and Word documents."""

import io
import re
import warnings

from rag_eval.errors import DataError

_HIDDEN = {"script", "style", "template", "noscript", "svg", "title"}
_PARAGRAPHS = {"p", "h1", "h2", "h3", "h4", "h5", "h6", "ul", "ol", "dl", "table", "pre", "blockquote", "hr", "figure"}
_LINES = {"div", "li", "tr", "dt", "dd", "br", "section", "article", "header", "footer", "nav", "main", "aside"}
_LINES |= {"caption", "summary", "details", "option", "address", "figcaption", "form"}


def html_text(html: str) -> str:
    """Return what a browser shows: a line for each block, and table cells joined by " | "."""
    from bs4 import BeautifulSoup
    from bs4.element import NavigableString, Tag

    with warnings.catch_warnings(action="ignore"):
        pending: list[tuple[object, bool]] = [(BeautifulSoup(html, "html.parser"), False)]
    # Until runs of them are merged, \0 stands for a line break, \1 for a paragraph break and \2 for a space.
    pieces = []
    while pending:
        node, verbatim = pending.pop()
        if type(node) is str:
            pieces.append(node)
        elif type(node) is NavigableString:
            pieces.append(str(node) if verbatim else re.sub(r"[ \t\n\f]+", "\2", node))
        elif isinstance(node, Tag) and node.name not in _HIDDEN and not node.has_attr("hidden"):
            edge = "\1" if node.name in _PARAGRAPHS else "\0" if node.name in _LINES else ""
            follows_cell = node.name in ("td", "th") and node.find_previous_sibling(("td", "th"))
            pieces.append("\2|\2" if follows_cell else edge)
            pending += [(child, verbatim or node.name == "pre") for child in (edge, *reversed(node.contents))]
    return re.sub("[\0\1\2]+", _widest_gap, "".join(pieces)).strip() + "\n"


def _widest_gap(gap: re.Match[str]) -> str:
    return "\n\n" if "\1" in gap[0] else "\n" if "\0" in gap[0] else " "


def docx_text(data: bytes) -> str:
    import mammoth

    try:
        # Through HTML, since mammoth's plain text loses a table's rows and the space at a line break.
        html = mammoth.convert_to_html(io.BytesIO(data), convert_image=lambda image: []).value
    except Exception:  # a broken archive fails in zipfile, expat or mammoth, each with errors of its own
        raise DataError("not a Word file that can be read; save it again, with no password") from None
    return html_text(re.sub(r"(?<=<t[dh]>)<p>|</p>(?=</t[dh]>)", "", html))
