"""The templates, which make both the served pages and the report file."""

import base64
import hashlib
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader

from leadline import __version__
from leadline.core.results import worst_first
from leadline.core.sections import plural
from leadline.core.shapes import show_length
from leadline.core.stats import Figure
from leadline.evaluations.rag.topics import by_topic, worth_showing
from leadline.evaluations.sweep.report import show_sweep_length
from leadline.reports import conclusion, variants
from leadline.reports.examples import holder_of
from leadline.reports.html import digests, links, sides, wording
from leadline.reports.html.figures import gauges, lines, marks, scatter
from leadline.reports.outline import checks_title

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
    "length_or_none": wording.length_or_none,
    "sweep_length": show_sweep_length,
    "count": "{:,}".format,
    "words": wording.words,
    "number": wording.number,
    "amount": wording.amount,
    "described": wording.described,
    "plural": plural,
    "moment": wording.moment,
    "duration": wording.duration,
    "plain": wording.plain,
    "prose": wording.prose,
    "outside": links.outside,
    "heat": gauges.heat,
    "tone": gauges.tone,
}
_templates.globals |= {
    "version": __version__,
    "style": STYLE,
    "icon": ICON,
    "style_hash": base64.b64encode(hashlib.sha256(STYLE.encode()).digest()).decode(),
    "assets_hash": hashlib.sha256((STYLE + SCRIPT + ICON).encode()).hexdigest()[:12],
    "nothing": Figure(),
    "conclusion": conclusion,
    "worst_first": worst_first,
    "holder_of": holder_of,
    "checks_title": checks_title,
    "by_topic": by_topic,
    "worth_showing": worth_showing,
    "digests": digests,
    "sides": sides,
    "links": links,
    "wording": wording,
    "gauges": gauges,
    "lines": lines,
    "marks": marks,
    "scatter": scatter,
    "variant_words": variants,
}


def add_templates(folder: Path) -> None:
    """Let `render` find the templates in another folder too."""
    _loader.searchpath.append(str(folder))


def render(template: str, **values: Any) -> bytes:
    # Users' text may hold half of a surrogate pair.
    return _templates.get_template(template).render(values).encode(errors="replace")
