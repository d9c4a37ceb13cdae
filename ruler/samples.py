"""Turns a task into prompts of an exact length, by counting drafts of it until one just fits."""

import hashlib
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate, pairwise
from weakref import WeakKeyDictionary

import numpy as np

from ruler.errors import RulerError
from ruler.generators.base import Composition, Draw, PromptFrame, Recipe
from ruler.generators.needles import Needles
from ruler.prompt import Options, PrefixMode, Prompt, Tokenizer
from ruler.sources import v1
from ruler.tasks import Task
from ruler.tokenizer import LocalTokenizer

_MOST_PIECES_KEPT = 250_000
_MOST_CUTS = 3
_TRIAL_LENGTH = 8192
# Tokens that would run across the places where a context is cut into pieces.
_ACROSS_WORDS = re.compile(r"""[A-Za-z0-9.,?!"')\]}] |\n[A-Za-z]""")
_ACROSS_COLONS = re.compile(r"[0-9]:")
_MOST_CHANGES = 40
_LONGEST = 2**24
_MOST_DRAWS = 200


def _build_prompt(question: PromptFrame, context: str, mode: PrefixMode) -> Prompt:
    body = question.head + context + question.tail
    if mode == "base":
        return Prompt(text=body + question.prefix)
    user = {"role": "user", "content": body + question.prefix if mode == "in-user" else body}
    begun = mode == "prefill" and question.prefix
    return Prompt([user, {"role": "assistant", "content": question.prefix}] if begun else [user])


@dataclass
class _Counter:
    """Counts each prompt whole. It makes few calls, since each may be a request to a server."""

    tokenizer: Tokenizer
    mode: PrefixMode

    def prompts(self, draft: Composition) -> list[int]:
        context = "".join(draft.pieces)
        return [self.tokenizer.count_prompt(_build_prompt(asked, context, self.mode)) for asked in draft.questions]

    def depths(self, pieces: Sequence[str], wanted: Sequence[int]) -> list[float]:
        # Tokens are counted up to a few of the pieces, and interpolated by characters between those.
        inner = sorted(set(wanted) - {0})
        cuts = [0, *inner[:: max(-(-len(inner) // _MOST_CUTS), 1)], len(pieces)]
        counts = self.tokenizer.count(["".join(pieces[start:end]) for start, end in pairwise(cuts)])
        characters = np.cumsum([0, *map(len, pieces)])
        return _shares(np.interp(characters, characters[cuts], np.cumsum([0, *counts])).tolist(), wanted)


class _CountCache:
    def __init__(self) -> None:
        self.costs: dict[str, int] = {}
        self.adds_up: dict[tuple[Task, PrefixMode], bool] = {}


_COUNT_CACHES: WeakKeyDictionary[LocalTokenizer, _CountCache] = WeakKeyDictionary()


@dataclass
class _AddingCounter(_Counter):
    """Counts each piece of a context once, and adds the counts up."""

    cache: _CountCache

    def prompts(self, draft: Composition) -> list[int]:
        pieces = draft.pieces
        if len(pieces) <= 4:
            return super().prompts(draft)
        # The ends of the context meet the wording and the chat template, so they are counted in place.
        ends = super().prompts(Composition([*pieces[:2], *pieces[-2:]], draft.questions))
        middle = sum(self._costs(pieces[2:-2]))
        return [tokens + middle for tokens in ends]

    def depths(self, pieces: Sequence[str], wanted: Sequence[int]) -> list[float]:
        return _shares(list(accumulate(self._costs(pieces), initial=0)), wanted)

    def _costs(self, pieces: Sequence[str]) -> list[int]:
        # Other threads may add to this dictionary or replace it, but never take from it.
        known = self.cache.costs
        try:
            return list(map(known.__getitem__, pieces))
        except KeyError:
            if len(known) > _MOST_PIECES_KEPT:
                known = self.cache.costs = {}
            new = [piece for piece in set(pieces) if piece not in known]
            known.update(zip(new, self._count_between_neighbours(new), strict=True))
            return list(map(known.__getitem__, pieces))

    def _count_between_neighbours(self, pieces: Sequence[str]) -> list[int]:
        """Count each piece's tokens as they are in place.

        Tokenizers treat the ends of a text specially, so each piece is counted with stand-ins for its neighbours.
        """
        word, number, line, line_and_word = self.tokenizer.count(["a", "1", "a\n", "a\nD"])
        lefts = {" ": ("a", word), ":": ("1", number)}
        texts, extras = [], []
        for piece in pieces:
            left, extra = lefts.get(piece[:1], ("a\n", line))
            ends_line = piece.endswith("\n")
            texts.append(left + piece + "D" * ends_line)
            extras.append(extra + (line_and_word - line) * ends_line)
        return [tokens - extra for tokens, extra in zip(self.tokenizer.count(texts), extras, strict=True)]


def _shares(starts: Sequence[float], wanted: Sequence[int]) -> list[float]:
    return [round(starts[n] / max(starts[n] + starts[-1] - starts[n + 1], 1), 4) for n in wanted]


def _choose_counter(task: Task, draw: Draw) -> _Counter:
    """Count by adding up pieces only with a local tokenizer whose tokens span no cut, and whose trial sum is right.

    Sums were exact for byte-level BPE (SmolLM2, GPT-2) and SentencePiece (T5, XLM-RoBERTa), which falls back for the QA
    tasks. A tokenizer on a server is always asked for whole counts, about 5 times a sample.
    """
    tokenizer, mode = draw.tokenizer, draw.options.prefix
    whole = _Counter(tokenizer, mode)
    # No trial can vouch for every seam in a text that we have never seen.
    is_own_text = draw.options.documents is not None and v1.ESSAYS in task.generator.files
    if is_own_text or not isinstance(tokenizer, LocalTokenizer):
        return whole
    cache = _COUNT_CACHES.setdefault(tokenizer, _CountCache())
    adding = _AddingCounter(tokenizer, mode, cache)
    if (task, mode) not in cache.adds_up:
        recipe = task.generator.recipe(
            Draw(task.base, _TRIAL_LENGTH, 0, 1, 0, tokenizer, replace(draw.options, seed=0))
        )
        draft = recipe.draft(min(recipe.least + int(_TRIAL_LENGTH / recipe.unit_tokens), recipe.most))
        hazards = [_ACROSS_WORDS, _ACROSS_COLONS] if draft.pieces[1].startswith(":") else [_ACROSS_WORDS]
        spanned = any(hazard.search(tokenizer.vocabulary) for hazard in hazards)
        cache.adds_up[task, mode] = not spanned and adding.prompts(draft) == whole.prompts(draft)
    return adding if cache.adds_up[task, mode] else whole


@dataclass(frozen=True)
class _Fit:
    amount: int
    draft: Composition
    counts: list[int]

    @property
    def tokens(self) -> int:
        return max(self.counts)


def _measure(recipe: Recipe, amount: int, counter: _Counter) -> _Fit:
    draft = recipe.draft(amount)
    return _Fit(amount, draft, counter.prompts(draft))


def _fill(recipe: Recipe, smallest: _Fit, room: int, counter: _Counter) -> _Fit:
    """Grow a draft that fits until its longest prompt is just inside `room`."""
    best = _search(recipe, smallest, room, counter)
    for _ in range(_MOST_CHANGES):
        if recipe.when_short is None or room - best.tokens <= max(room // 70, 200):
            break
        recipe = recipe.when_short(best.amount)
        start = _measure(recipe, best.amount + 1, counter) if best.amount < recipe.most else best
        if start.tokens > room and start.draft.substitutes != best.draft.substitutes:
            # Other data has other sizes, so the search starts over.
            start = _measure(recipe, recipe.least, counter)
        if start.tokens <= room:
            best = max(best, _search(recipe, start, room, counter), key=lambda fit: fit.tokens)
    return best


def _search(recipe: Recipe, start: _Fit, room: int, counter: _Counter) -> _Fit:
    """Search by the secant method, which needs two or three counts where bisection needs twenty."""
    slack = max(room // 200, 16)
    under, limit, rate = start, recipe.most, recipe.unit_tokens
    while room - under.tokens > slack and under.amount < limit:
        step = int((room - slack / 2 - under.tokens) / rate)
        tried = _measure(recipe, min(under.amount + max(step, 1), limit), counter)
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
    counter = _choose_counter(task, draw)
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
        prompt, offset = _build_prompt(question, context, options.prefix), len(question.head)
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


def _fit(task: Task, draw: Draw, reply: int, counter: _Counter) -> _Fit:
    """Draw a sample that fits.

    A draw that cannot fit is replaced, as in RULER, so that a length that starts a run also finishes it.
    """
    needed = []
    for attempt in range(_MOST_DRAWS):
        recipe = task.generator.recipe(replace(draw, attempt=attempt))
        smallest = _measure(recipe, recipe.least, counter)
        if smallest.tokens + reply <= draw.length:
            # A server may count a few tokens more, as transformers rebuilds some tokenizers, and would then refuse
            # a prompt that fills its window to the last token.
            return _fill(recipe, smallest, draw.length - reply - max(draw.length // 1000, 4), counter)
        needed.append(smallest.tokens)
        if attempt == 0:
            # The task's first sample says whether the length is too short, whichever sample is asked for.
            first = task.generator.recipe(replace(draw, index=0))
            if (tokens := _measure(first, first.least, counter).tokens) + reply > draw.length:
                needed = [tokens]
                break
    kept = f", and {reply:,} are kept for the reply" if reply else ""
    raise RulerError(
        f"The length {draw.length:,} is too short for {task.name}: its smallest prompt has {min(needed):,} "
        f"tokens{kept}. Use a length over {min(needed) + reply:,}, or leave this task out."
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
