"""Turns a task into prompts of an exact length."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate

from ruler.errors import RulerError
from ruler.generators.base import Composition, Draw, PromptFrame, Recipe
from ruler.generators.needles import Needles
from ruler.prompt import Options, Prompt, Tokenizer
from ruler.samples.counting import Counter, WholeCounter, build_prompt, choose_counter
from ruler.sources import v1
from ruler.tasks import Task

_MOST_CHANGES = 40
_LONGEST = 2**24
_PROBE_LENGTH = 8192
_MOST_DRAWS = 200


@dataclass(frozen=True)
class Fit:
    amount: int
    draft: Composition
    counts: list[int]

    @property
    def tokens(self) -> int:
        return max(self.counts)


def measure(recipe: Recipe, amount: int, counter: Counter) -> Fit:
    draft = recipe.draft(amount)
    return Fit(amount, draft, counter.prompts(draft))


def fill(recipe: Recipe, smallest: Fit, room: int, counter: Counter) -> Fit:
    """Grow a draft that fits until its longest prompt is just inside `room`."""
    best = _search(recipe, smallest, room, counter)
    for _ in range(_MOST_CHANGES):
        if recipe.when_short is None or room - best.tokens <= max(room // 70, 200):
            break
        recipe = recipe.when_short(best.amount)
        start = measure(recipe, best.amount + 1, counter) if best.amount < recipe.most else best
        if start.tokens > room and start.draft.substitutes != best.draft.substitutes:
            # Other data has other sizes, so the search starts over.
            start = measure(recipe, recipe.least, counter)
        if start.tokens <= room:
            best = max(best, _search(recipe, start, room, counter), key=lambda fit: fit.tokens)
    return best


def _search(recipe: Recipe, start: Fit, room: int, counter: Counter) -> Fit:
    """Search by the secant method, which needs two or three counts where bisection needs twenty."""
    slack = max(room // 200, 16)
    under, limit, rate = start, recipe.most, recipe.unit_tokens
    while room - under.tokens > slack and under.amount < limit:
        step = int((room - slack / 2 - under.tokens) / rate)
        tried = measure(recipe, min(under.amount + max(step, 1), limit), counter)
        other = under if tried.tokens > room else start
        # The floor keeps a stretch that adds no tokens from sending the next guess far out.
        rate = max((tried.tokens - other.tokens) / (tried.amount - other.amount), rate / 8)
        if tried.tokens > room:
            limit = tried.amount - 1
        else:
            under = tried
    return under


@dataclass(frozen=True)
class Sample:
    prompt: Prompt = field(repr=False)
    references: tuple[str, ...]
    depths: tuple[float, ...]
    """Each piece of evidence has this share of the context's tokens before it. Tasks without depth have none."""
    evidence: tuple[tuple[int, int], ...]
    """Each piece of evidence stands between these offsets in `text`."""
    context: tuple[int, int]
    """The haystack stands between these offsets in `text`."""
    prompt_tokens: int
    max_tokens: int
    digest: str
    """This is the SHA-256 of the prompt."""
    substitutes: tuple[str, ...] = ()
    """Only this length and tokenizer called for these stand-in data, so `provenance` cannot foresee them."""

    @property
    def text(self) -> str:
        """Return the user's message, or the whole of a bare prompt."""
        return self.prompt.messages[0]["content"] if self.prompt.text is None else self.prompt.text


def make_sample(task: Task, length: int, index: int, tokenizer: Tokenizer, options: Options) -> Sample:
    """Make a sample. It is a pure function of its arguments, safe to call from many threads."""
    return _make(task, Draw(task.base, length, index, 1, 0, tokenizer, options))[0]


def make_group(task: Task, length: int, index: int, size: int, tokenizer: Tokenizer, options: Options) -> list[Sample]:
    """Return up to `size` questions of haystack number `index`. A smaller group is the start of a larger one."""
    if size < 1:
        raise RulerError(f"A group cannot have {size} questions. Use 1 or more.")
    return _make(task, Draw(task.base, length, index, group_size(task, length), 0, tokenizer, options))[:size]


def group_size(task: Task, length: int) -> int:
    """Return how many questions one haystack can carry, each as hard as in a sample of its own."""
    return task.generator.group_size(length)


def computed_share(task: Task) -> float:
    """Return the share of a prompt that a prefix cache leaves to compute, on average: all from its first needle on."""
    generator = task.generator
    if not isinstance(generator, Needles) or generator.haystack == "decoys":
        return 1.0
    needles = max(generator.keys, generator.queries) * generator.values
    return needles / (needles + 1)


def _make(task: Task, draw: Draw) -> list[Sample]:
    if not 0 < draw.length <= _LONGEST:
        raise RulerError(f"The length {draw.length:,} is not between 1 and {_LONGEST:,} tokens.")
    if draw.index < 0:
        raise RulerError(f"There is no sample {draw.index}: they are numbered from 0.")
    options = draw.options
    counter = _counter(task, draw)
    max_tokens = options.output_tokens or task.output_tokens
    # RULERv2's length bounds the prompt alone.
    reply = max_tokens + options.reserve_tokens if task.version == "v1" else 0
    fit = _fit(task, draw, reply, counter)
    pieces, questions = fit.draft.pieces, fit.draft.questions
    wanted = [piece for question in questions for piece in question.evidence]
    depths = dict(zip(wanted, counter.depths(pieces, wanted), strict=True)) if task.has_depth else {}
    starts = list(accumulate(map(len, pieces), initial=0)) if wanted else []
    context = "".join(pieces)

    def sample(question: PromptFrame, tokens: int) -> Sample:
        prompt, offset = build_prompt(question, context, options.prefix), len(question.head)
        return Sample(
            prompt=prompt,
            references=tuple(question.references),
            depths=tuple(depths[piece] for piece in question.evidence if depths),
            evidence=tuple(_span(pieces[piece], offset + starts[piece]) for piece in question.evidence),
            context=(offset, offset + len(context)),
            prompt_tokens=tokens,
            max_tokens=max_tokens,
            digest=_digest(prompt),
            substitutes=fit.draft.substitutes,
        )

    return [sample(question, tokens) for question, tokens in zip(questions, fit.counts, strict=True)]


def _counter(task: Task, draw: Draw) -> Counter:
    if draw.options.documents is not None and v1.ESSAYS in task.generator.files:
        # No probe can vouch for every seam in a text that we have never seen.
        return WholeCounter(draw.tokenizer, draw.options.prefix)

    def probe() -> Composition:
        options = replace(draw.options, seed=0)
        recipe = task.generator.recipe(Draw(task.base, _PROBE_LENGTH, 0, 1, 0, draw.tokenizer, options))
        return recipe.draft(min(recipe.least + int(_PROBE_LENGTH / recipe.unit_tokens), recipe.most))

    return choose_counter(draw.tokenizer, draw.options.prefix, task, probe)


def _fit(task: Task, draw: Draw, reply: int, counter: Counter) -> Fit:
    """Draw a sample that fits.

    A draw that cannot fit is replaced, as in RULER, so that a length that starts a run also finishes it.
    """
    needed = []
    for attempt in range(_MOST_DRAWS):
        recipe = task.generator.recipe(replace(draw, attempt=attempt))
        smallest = measure(recipe, recipe.least, counter)
        if smallest.tokens + reply <= draw.length:
            # A server may count a few tokens more, as transformers rebuilds some tokenizers, and would then refuse
            # a prompt that fills its window to the last token.
            return fill(recipe, smallest, draw.length - reply - max(draw.length // 1000, 4), counter)
        needed.append(smallest.tokens)
        if attempt == 0:
            _check_first_sample(task, draw, reply, counter)
    raise _too_short(task, draw.length, min(needed), reply)


def _check_first_sample(task: Task, draw: Draw, reply: int, counter: Counter) -> None:
    recipe = task.generator.recipe(replace(draw, index=0))
    tokens = measure(recipe, recipe.least, counter).tokens
    if tokens + reply > draw.length:
        raise _too_short(task, draw.length, tokens, reply)


def _too_short(task: Task, length: int, tokens: int, reply: int) -> RulerError:
    kept = f", and {reply:,} are kept for the reply" if reply else ""
    return RulerError(
        f"The length {length:,} is too short for {task.name}: its smallest prompt has {tokens:,} tokens{kept}. "
        f"Use a length over {tokens + reply:,}, or leave this task out."
    )


def _span(piece: str, start: int) -> tuple[int, int]:
    return start + len(piece) - len(piece.removeprefix(":").lstrip()), start + len(piece.rstrip())


def _digest(prompt: Prompt) -> str:
    parts: Sequence[tuple[str, str]] = [(message["role"], message["content"]) for message in prompt.messages]
    digest = hashlib.sha256()
    for role, content in parts or [("text", prompt.text or "")]:
        digest.update(json.dumps([role, len(content)]).encode())
        digest.update(content.encode(errors="surrogatepass"))
    return digest.hexdigest()
