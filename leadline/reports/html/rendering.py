"""The templates, which make both the served pages and the report file."""

import base64
import hashlib
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader

from leadline import __version__
from leadline.core.results import worst_first
from leadline.core.sections import plural, show_amount
from leadline.core.shapes import show_length
from leadline.core.stats import Figure
from leadline.evaluations.ruler.report import effective_length
from leadline.reports import outline, variants
from leadline.reports.examples import holder_of
from leadline.reports.html import answers, digests, figures, links, marks, wording

_HERE = Path(__file__).parent
STYLE = "\n".join(path.read_text(encoding="utf-8") for path in sorted(_HERE.glob("static/*.css")))
SCRIPT = "\n".join(path.read_text(encoding="utf-8") for path in sorted(_HERE.glob("static/*.js")))
ICON = (_HERE / "static/icon.svg").read_text(encoding="utf-8")

_loader = FileSystemLoader(_HERE / "templates")
_templates = Environment(
    loader=_loader,
    autoescape=True,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.filters |= {
    "tokens": show_length,
    "effective_length": effective_length,
    "count": "{:,}".format,
    "words": wording.words,
    "number": wording.number,
    "amount": show_amount,
    "described": wording.described,
    "plural": plural,
    "moment": wording.moment,
    "duration": wording.duration,
    "plain": wording.plain,
    "prose": wording.prose,
    "outside": links.outside,
    "heat": figures.heat,
    "tone": figures.tone,
}
_templates.globals |= {
    "version": __version__,
    "style": STYLE,
    "icon": ICON,
    "style_hash": base64.b64encode(hashlib.sha256(STYLE.encode()).digest()).decode(),
    "assets_hash": hashlib.sha256((STYLE + SCRIPT + ICON).encode()).hexdigest()[:12],
    "nothing": Figure(),
    "worst_first": worst_first,
    "show_answer": answers.show_answer,
    "show_side": answers.show_side,
    "describe_contexts": answers.describe_contexts,
    "counted_overrulings": answers.counted_overrulings,
    "holder_of": holder_of,
    "outline": outline,
    "digests": digests,
    "links": links,
    "wording": wording,
    "drawing": figures,
    "marks": marks,
    "variant_words": variants,
}


def add_templates(folder: Path) -> None:
    """Let `render` find the templates in another folder too."""
    _loader.searchpath.append(str(folder))


def render(template: str, **values: Any) -> bytes:
    # Users' text may hold half of a surrogate pair.
    return _templates.get_template(template).render(values).encode(errors="replace")
