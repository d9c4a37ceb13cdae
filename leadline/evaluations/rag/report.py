"""Shows the RAG checks: as sections of a report, as sentences of its summary, and as a trace of each answer."""

from collections import Counter
from collections.abc import Iterator, Mapping
from datetime import datetime

from leadline.core.sections import Cell, Section, Table, grid, plural, show_amount, show_number
from leadline.core.stats import Figure
from leadline.evaluations.base.evaluation import Notes, Part, Tracer, root_of
from leadline.evaluations.rag.checks import not_gated
from leadline.evaluations.rag.compare import by_meaning, by_question, is_usually_gated
from leadline.evaluations.rag.labels import audit_sections, audit_summary, audit_warnings
from leadline.evaluations.rag.shapes import RagChange, RagPlan, RagResult, RagSample
from leadline.evaluations.rag.summary import is_vouched, unchecked
from leadline.labels.kinds import KINDS, said
from leadline.tracing.answers import answer_steps, latency
from leadline.tracing.trace import Experiment, Step, Trace, TraceScore, finite_scores, make_id
from rag_eval.metrics import METRICS, metric_named
from rag_eval.records import Question
from rag_eval.score import ScoredAnswer

_MOST_LISTED = 10
_METRICS_BY_TURN = 3
_MUCH_PASTING = 0.1
_PER_QUERY = {"latency_ms_p50": "latency p50, ms", "latency_ms_p95": "latency p95, ms", "steps": "tool calls"}
_OF_WORDS = ("exact_match", "answer_f1")


def rag_sections(rag: RagResult) -> Iterator[Section]:
    notes = [f"Judge: {rag.judge}."] if rag.judge else []
    if rag.judge_test and rag.judge_test.passed:
        notes.append(f"The judge passed its test: {rag.judge_test.summary}.")
    notes += rag.read
    empty = [name for name, figure in rag.metrics.items() if not figure.n]
    for words, failed in (("Nothing to measure", False), ("Could not be scored", True)):
        if names := [name for name in empty if rag.coverage[name].enough != failed]:
            notes.append(f"{words}: {', '.join(names)}.")
    title, judge = f"The RAG checks, {plural(rag.questions, 'question')}", f"judged by {rag.judge}; " * bool(rag.judge)
    table = _table(["value"], worth_showing(rag.metrics, is_judged=bool(rag.judge)))
    yield Section(title, table, notes, f"{judge}0 to 1, with 95% intervals", "list", "metrics")
    if rag.causes:
        counts: Table = [[cause, f"{count:,}"] for cause, count in rag.causes.items()]
        yield Section("Failed answers by cause", [["", "answers"], *counts], name="causes")
    if rows := [_per_query(name, figure) for name, figure in rag.per_query.items()]:
        yield Section(
            "Latency and cost", [["", "value", "interval", "n"], *rows], aside="of one query", name="per_query"
        )
    if len(turns := rag.strata.get("turn", {})) > 1:
        shown = [name for name in next(iter(turns.values())) if rag.metrics[name].n][:_METRICS_BY_TURN]
        columns = {name: {f"turn {turn}": Cell(each[name], "rag") for turn, each in turns.items()} for name in shown}
        yield Section("Conversations, by turn", grid(columns), name="strata")
    if rag.judge_test and rag.judge_test.wrong:
        wrong = [f"{each.mistake}: {each.claim}" for each in rag.judge_test.wrong]
        yield Section("Where the judge erred in its test", [], wrong, name="judge_test")
    yield from audit_sections(rag)


def _per_query(name: str, figure: Figure) -> list[str | Cell]:
    value, low, high = map(show_amount, (figure.value, figure.low, figure.high))
    if figure.low is None:
        interval = "" if figure.high is None else f"up to {high}"
    else:
        interval = f"{low} or more" if figure.high is None else f"{low} to {high}"
    return [_PER_QUERY.get(name, name.replace("_", " ")), value, interval, f"{figure.n:,}"]


def change_sections(title: str, change: RagChange) -> Iterator[Section]:
    shown = worth_showing(change.metrics, is_judged="correctness" not in change.by_words)
    values = {name: [show_number(value, "rag") for value in pair] for name, pair in change.values.items()}
    for name, value in change.with_labels.items():
        values[name][0] += f" ({show_number(value, 'rag')} with its labels)"
    same = [name for name, figure in shown.items() if figure.value == 0 and len(set(values.get(name, ()))) < 2]
    same = [name for name in same if not is_usually_gated(metric_named(name))]
    notes = [f"No change: {', '.join(same)}."] if same else []
    for word, ids in (("Changed", change.changed), ("New", change.added), ("Gone", change.removed)):
        notes += [f"{word}, so not paired: {_some(ids)}."] if ids else []
    figures = {name: figure for name, figure in shown.items() if name not in same}
    table = _table(["baseline", "candidate", "change"], figures, values)
    yield Section(f"{title}: the RAG checks", table, notes, f"{plural(change.paired, 'question')} paired", "list")
    notes = [f"Now fail to run: {_some(list(change.lost))}."] if change.lost else []
    for word, moves in (("Worse", change.worse), ("Better", change.better)):
        for key, own in list(by_question(moves).items())[:_MOST_LISTED]:
            moved = ", ".join(f"{move.metric} {move.before:.2f} to {move.after:.2f}" for move in own)
            notes.append(f"{word}: {key}, {moved}: {own[0].question[:120]}".removesuffix(": "))
            notes[-1] += f" ({change.passages[key]})" if word == "Worse" and key in change.passages else ""
    if notes:
        yield Section("Question by question", notes=notes, name="questions")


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


def _table(header: list[str], figures: Mapping[str, Figure], values: Mapping[str, list[str]] | None = None) -> Table:
    """List figures by topic. With `values` they are changes, and each follows the two values that it lies between."""
    rows: Table = []
    for topic, group in by_topic(figures).items():
        rows.append([f"{topic}:", *[""] * len(header)])
        for name, figure in group.items():
            cell = Cell(figure, "rag", {"metric": name}, name, is_change=values is not None)
            rows.append([f"  {name}", *(() if values is None else values.get(name, ("–", "–"))), cell])
    return [["metric", *header], *rows] if rows else []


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
        yield f"Citation precision is {show_number(support.value, 'rag')}."


def worth_showing(figures: Mapping[str, Figure], *, is_judged: bool) -> dict[str, Figure]:
    """Beside a judge's correctness, the overlap of words only misleads: right answers in full sentences score low."""
    return {name: figure for name, figure in figures.items() if not (is_judged and name in _OF_WORDS)}


def by_topic(figures: Mapping[str, Figure]) -> dict[str, dict[str, Figure]]:
    """Group the figures that have a value, in the order of the metrics' table. The user's own checks come last."""
    groups: dict[str, dict[str, Figure]] = {}
    for name in dict.fromkeys([*METRICS, *figures]):
        if name in figures and figures[name].value is not None:
            groups.setdefault(metric_named(name).topic.capitalize(), {})[name] = figures[name]
    return groups


def dataset_name(questions_id: str) -> str:
    """Name the dataset that all jobs with these questions share, and so can be compared in."""
    return f"leadline-{questions_id[:12]}"


def item_id(questions_id: str, index: int) -> str:
    return make_id(questions_id, str(index))


def trace_rag(plan: RagPlan, sample: RagSample, trace: Trace, tracer: Tracer) -> None:
    root, job = root_of(trace), tracer.job
    question = Question.model_validate(sample.detail["question"])
    trace.name, trace.observation = "rag answer", trace.root_id
    trace.experiment = Experiment(
        job.id,
        f"{job.name} ({job.id})",
        dataset_name(plan.questions_id),
        item_id(plan.questions_id, sample.position),
        question.answer,
    )
    root.input = question.question
    root.metadata |= {"question_id": question.id, "expected": question.answer, "strata": sample.strata}
    if scored := sample.scored:
        _add_answer(trace, root, sample, scored, plan.method.get("model"))
    if sample.failures:
        root.level = "ERROR"
        root.message = "; ".join(f"{name} was not scored: {why.message}" for name, why in sample.failures.items())
    if scored and (claims := [claim.model_dump() for claim in scored.claims]):
        at, about = trace.scored_at, {"judge": plan.judge_label, "risk": scored.risk}
        trace.steps.append(Step("claims", "evaluator", at, at, output=claims, metadata=about))
    # A score says who gave it, so that a local judge's is not taken for RAGAS's.
    reasons = (scored.reasons if scored else {}) | dict.fromkeys(plan.judged, plan.judge_label)
    reasons |= {
        kind.metric: "a person's label" for kind in KINDS.values() if said(sample.labels, kind.name) is not None
    }
    trace.scores += [TraceScore(each.name, each.value, reasons.get(each.name)) for each in finite_scores(sample.scores)]
    trace.scores += [TraceScore(name, hits / n, f"{hits} of {n}") for name, (hits, n) in sample.ratios.items() if n]
    if sample.cause:
        trace.scores.append(TraceScore("cause", sample.cause))
        root.level, root.message = root.level or "WARNING", root.message or sample.cause


def _add_answer(trace: Trace, root: Step, sample: RagSample, scored: ScoredAnswer, model: str | None) -> None:
    detail = sample.detail
    answer = scored.answer.model_copy(update={"question": scored.answer.question or root.input})
    citations = None if sample.problem else scored.citations
    root.end = datetime.fromisoformat(detail["answered_at"]) if "answered_at" in detail else root.end
    root.start, root.output, trace.release = root.end - latency(answer), answer.answer, answer.release
    root.metadata["application_trace"] = answer.trace_id
    trace.steps += answer_steps(answer, citations, root.start, model, scored.gold)
