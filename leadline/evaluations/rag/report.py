"""The domain set in a text report."""

from collections import Counter
from collections.abc import Iterator, Mapping

from leadline.core.sections import Section, grid, show_figure, show_number
from leadline.core.stats import Figure
from leadline.evaluations.base.evaluation import Notes, Part
from leadline.evaluations.rag.auditing import audit_sections, audit_summary, audit_warnings
from leadline.evaluations.rag.checks import not_gated
from leadline.evaluations.rag.compare import by_meaning, by_question
from leadline.evaluations.rag.labelling import is_vouched
from leadline.evaluations.rag.scope import unchecked
from leadline.evaluations.rag.shapes import RagChange, RagPlan, RagResult, RagSample
from leadline.evaluations.rag.topics import by_topic, worth_showing
from rag_eval.metrics import metric_named

_MOST_LISTED = 10
_METRICS_BY_TURN = 3
_MUCH_PASTING = 0.1


def rag_sections(rag: RagResult) -> Iterator[Section]:
    notes = [f"Judge: {rag.judge}."] if rag.judge else []
    if rag.judge_test and rag.judge_test.passed:
        notes.append(f"The judge passed its test: {rag.judge_test.summary}.")
    notes += rag.read
    empty = [name for name, figure in rag.metrics.items() if not figure.n]
    for words, failed in (("Nothing to measure", False), ("Could not be scored", True)):
        if names := [name for name in empty if rag.coverage[name].enough != failed]:
            notes.append(f"{words}: {', '.join(names)}.")
    if rag.causes:
        notes.append("Failed answers by cause: " + ", ".join(f"{n} {cause}" for cause, n in rag.causes.items()) + ".")
    if "latency_ms_p50" in rag.per_query:
        p50, p95 = (rag.per_query[f"latency_ms_{name}"].value for name in ("p50", "p95"))
        notes.append(f"Latency: p50 {p50:,.0f} ms, p95 {p95:,.0f} ms.")
    if steps := rag.per_query.get("steps"):
        notes.append(f"Steps: {steps.value:.1f} tool calls an answer, over {steps.n:,} answers.")
    title = f"Domain set, {rag.questions:,} questions (0 to 1, with 95% intervals)"
    yield Section(title, _table("value", worth_showing(rag.metrics, is_judged=bool(rag.judge))), notes)
    if len(turns := rag.strata.get("turn", {})) > 1:
        shown = [name for name in next(iter(turns.values())) if rag.metrics[name].n][:_METRICS_BY_TURN]
        columns = {name: {f"turn {turn}": figures[name] for turn, figures in turns.items()} for name in shown}
        yield Section("Conversations, by turn", grid(columns, "rag"))
    if rag.judge_test and rag.judge_test.wrong:
        wrong = [f"{each.mistake}: {each.claim}" for each in rag.judge_test.wrong]
        yield Section("Where the judge erred in its test", [], wrong)
    yield from audit_sections(rag)


def change_sections(title: str, change: RagChange) -> Iterator[Section]:
    notes = [f"{change.paired:,} unchanged questions were paired."]
    for word, ids in (("Changed", change.changed), ("New", change.added), ("Gone", change.removed)):
        notes += [f"{word}, so not paired: {_some(ids)}."] if ids else []
    notes += [f"Now fail to run: {_some(list(change.lost))}."] if change.lost else []
    for word, moves in (("Worse", change.worse), ("Better", change.better)):
        for key, own in list(by_question(moves).items())[:_MOST_LISTED]:
            figures = ", ".join(f"{move.metric} {move.before:.2f} to {move.after:.2f}" for move in own)
            notes.append(f"{word}: {key}, {figures}: {own[0].question[:120]}".removesuffix(": "))
            notes[-1] += f" ({change.passages[key]})" if word == "Worse" and key in change.passages else ""
    shown = worth_showing(change.metrics, is_judged="correctness" not in change.by_words)
    yield Section(f"{title}: domain set", _table("change", shown), notes)


def rag_notes(part: Part[RagPlan, RagSample], rag: RagResult) -> Notes:
    counts = Counter(warning for sample in part.samples for warning in sample.warnings)
    test = rag.judge_test
    return Notes(
        warnings=[f"{warning} ({count} of the answers)" for warning, count in counts.most_common(5)]
        + [*_pasting(rag), *audit_warnings(part, rag)],
        not_gated=not_gated(part, rag),
        summary=[
            *dict.fromkeys(unchecked(part).values()),
            *([f"The judge failed its test: {test.summary}."] if test and not test.passed else []),
            *audit_summary(part, rag),
            *_by_words(part, rag),
            *_without_quotes(rag),
        ],
    )


def _some(ids: list[str]) -> str:
    more = f" and {len(ids) - _MOST_LISTED:,} more" if len(ids) > _MOST_LISTED else ""
    return ", ".join(ids[:_MOST_LISTED]) + more


def _table(heading: str, figures: Mapping[str, Figure]) -> list[list[str]]:
    rows = [["metric", heading, "n", ""]]
    for topic, group in by_topic(figures).items():
        rows.append([f"{topic}:", "", "", ""])
        for name, figure in group.items():
            mark = "alarming" if heading == "value" and metric_named(name).is_alarming(figure.value) else ""
            rows.append([f"  {name}", show_figure(figure, "rag"), f"{figure.n:,}", mark])
    return rows if len(rows) > 1 else []


def _by_words(part: Part[RagPlan, RagSample], rag: RagResult) -> Iterator[str]:
    names = [name for name in rag.metrics if metric_named(name).by_words and not by_meaning(rag.method, name)]
    if names := [name for name in names if not is_vouched(name, part.samples)]:
        yield f"By word match, with no judge: {', '.join(names)}."


def _pasting(rag: RagResult) -> Iterator[str]:
    pasted = rag.metrics.get("pasted_rate", Figure())
    if pasted.value and pasted.value >= _MUCH_PASTING:
        yield (
            f"{pasted.value:.0%} of the answers paste a whole passage. That is always faithful and leaves the reader "
            "to find the answer, so it earns at most half of correctness."
        )


def _without_quotes(rag: RagResult) -> Iterator[str]:
    """Say so if the system never quotes: pointers nearly always resolve, so its low miss rate says little."""
    quotes, pointers = (rag.metrics.get(name, Figure()) for name in ("quote_miss_rate", "pointer_miss_rate"))
    if quotes.n or not pointers.n:
        return
    yield "No quote was verified, as the answers only point at their sources."
    support = rag.metrics.get("citation_precision", Figure())
    if support.value is not None:
        yield f"Citation support (precision) is {show_number(support.value, 'rag')}."
