"""Plans a sweep: its questions, its lengths and its units."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from leadline.core.shapes import show_length
from leadline.errors import InputError, field_named
from leadline.evaluations.base.draft import Draft
from leadline.evaluations.base.inputs import identity, load_corpus, load_questions
from leadline.evaluations.base.plan import Work
from leadline.evaluations.sweep.run import domain_of
from leadline.evaluations.sweep.shapes import SweepPlan, Trial
from leadline.evaluations.sweep.spec import SweepSpec
from leadline.models.base import SERVER, ModelInfo
from rag_eval.records import Corpus, Question
from rag_eval.retrieval.pipeline import PipelineSettings
from rag_eval.sweep import VERSION, can_sweep
from ruler.prompt import Tokenizer

MOST_SAMPLES = 200_000
_SHORTEST = 4096
_SAMPLED_CHARACTERS = 200_000
_BYTES_A_NUMBER = 2


def plan_sweep(spec: SweepSpec, draft: Draft) -> SweepPlan:
    domain, db = domain_of(draft.plan), draft.service.db
    corpus, pipeline = load_corpus(db, domain.corpus_id) or {}, domain.pipeline or PipelineSettings()
    questions = list(load_questions(db, domain.questions_id))
    chosen = _choose_questions(draft, spec, questions, corpus)
    info = draft.models["model"].describe()
    with field_named("model"):
        tokenizer = draft.tokenizer_for(lambda: [text for _, text in sorted(corpus.items())])
    chunk_size = spec.chunk_size or pipeline.chunk_size
    tokens_a_character = _tokens_a_character(corpus, tokenizer)
    corpus_tokens = int(sum(map(len, corpus.values())) * tokens_a_character)
    settings = {
        "chunk_size": chunk_size,
        "embedder": pipeline.embedder,
        "max_tokens": spec.max_tokens,
        "seed": spec.seed,
    }
    plan = SweepPlan.model_validate(
        {
            "lengths": _lengths(draft, spec, info, corpus_tokens),
            "depths": sorted(set(spec.depths)),
            "distractors": sorted(set(spec.distractors)),
            "chunk_tokens": max(round(chunk_size * tokens_a_character), 1),
            "cache_bytes_a_token": cache_bytes_a_token(info),
            "method": {"generator": VERSION, **draft.model_method, "tokenizer": tokenizer.name, **settings},
            **settings,
        }
    )
    _check_size(plan, info, len(chosen))
    _check_gate(draft, plan)
    _add_work(draft, plan, {index: identity(questions[index]) for index in chosen})
    return plan


def sample_key(question: int, trial: Trial) -> str:
    return ":".join(map(str, ("sweep", question, *(trial[1:] if trial.kind == "placed" else trial[:1]))))


def _choose_questions(draft: Draft, spec: SweepSpec, questions: Sequence[Question], corpus: Corpus) -> list[int]:
    fit = [index for index, question in enumerate(questions) if can_sweep(question) and (question.turn or 1) == 1]
    if not fit or not corpus:
        raise InputError("rag.sweep: it needs rag.corpus, and questions with gold spans and more than a yes or no")
    if left_out := len(questions) - len(fit):
        draft.plan.not_tested.append(
            f"In the sweep, {left_out:,} questions with no gold span, a bare yes or no, or earlier turns."
        )
    count = min(spec.questions, len(fit))
    return [fit[place * len(fit) // count] for place in range(count)]


def _tokens_a_character(corpus: Corpus, tokenizer: Tokenizer) -> float:
    share = max(_SAMPLED_CHARACTERS // len(corpus), 200)
    sample = "\n".join(corpus[name][:share] for name in sorted(corpus))[:_SAMPLED_CHARACTERS]
    return tokenizer.count([sample])[0] / max(len(sample), 1)


def _lengths(draft: Draft, spec: SweepSpec, info: ModelInfo, corpus_tokens: int) -> list[int]:
    """Choose lengths that the corpus fills by itself, since repeats make a context easier."""
    production, longest = draft.plan.context_length, min(info.window or corpus_tokens, corpus_tokens)
    if not spec.lengths and not production:
        raise InputError("rag.sweep.lengths: give the lengths, or the production length as context_length")
    limit = "the corpus, of about" if longest == corpus_tokens else "the model's window of"
    limit += f" {show_length(longest)} tokens"
    for length in spec.lengths or [production or 0]:
        if length > longest:
            raise InputError(f"rag.sweep.lengths: {show_length(length)} is longer than {limit}; name shorter lengths")
    if spec.lengths or not production:
        return sorted(set(spec.lengths or ()))
    shorter = [production // 4**step for step in (1, 2) if production // 4**step > _SHORTEST]
    if production * 5 // 4 > longest:
        draft.plan.not_tested.append(f"The sweep past {show_length(production)}: it is limited by {limit}.")
    lengths = (min(_SHORTEST, production // 2), *shorter, production, production * 5 // 4)
    return sorted({length for length in lengths if length <= longest})


def _check_size(plan: SweepPlan, info: ModelInfo, questions: int) -> None:
    least = plan.max_tokens + info.thinking_tokens + (plan.distractors[-1] + 2) * plan.chunk_tokens
    if plan.lengths[0] < least:
        raise InputError(
            f"rag.sweep.lengths: {show_length(plan.lengths[0])} cannot hold the gold passage, {plan.distractors[-1]} "
            f"near misses and the reply; use {least:,} or more, or lower `distractors` or `chunk_size`"
        )
    total = questions * (2 + len(plan.lengths) * (len(plan.depths) + len(plan.distractors) - 1))
    if total > MOST_SAMPLES:
        raise InputError(f"rag.sweep: that makes {total:,} samples, and a job holds {MOST_SAMPLES:,}; ask for fewer")


def _check_gate(draft: Draft, plan: SweepPlan) -> None:
    wanted = draft.plan.gate.domain_length(draft.plan.context_length)
    if wanted and wanted > plan.lengths[-1]:
        draft.plan.warnings.append(f"rag.sweep.lengths stops short of {show_length(wanted)}, which the gate asks for.")


def _trials(plan: SweepPlan, length: int, turn: int) -> Iterator[Trial]:
    """List them deepest first, so that each prompt begins with filler that the server has just read."""
    usual, *others = plan.distractors
    yield from (Trial("placed", length, depth, usual) for depth in reversed(plan.depths))
    yield from (Trial("placed", length, plan.depths[turn % len(plan.depths)], count) for count in others)


def _add_work(draft: Draft, plan: SweepPlan, questions: dict[int, str]) -> None:
    """Add the units for these questions, each given by its position with its fingerprint."""
    model, estimate = draft.plan.bindings["model"], draft.plan.estimate
    reply = plan.max_tokens + draft.models["model"].describe().thinking_tokens
    batches = [(index, [Trial("no_context"), Trial("gold_alone")]) for index in questions]
    batches += [(q, list(_trials(plan, length, turn))) for length in plan.lengths for turn, q in enumerate(questions)]
    for question, trials in batches:
        keys = [sample_key(question, trial) for trial in trials]
        payload = {"question": question, "fingerprint": questions[question], "trials": trials}
        draft.work.append(Work.asking(model, "sweep", keys, payload | {"length": trials[0].length}))
        read = sum(trial.length - reply if trial.length else plan.chunk_tokens for trial in trials)
        estimate.add(len(trials), read, len(trials) * reply)


def cache_bytes_a_token(info: ModelInfo) -> int | None:
    """Return the bytes that a token takes in a 16-bit KV cache, from the model's config.json.

    It is None when the config cannot be had, or when the model's layers do not all keep every token.
    """
    from huggingface_hub import hf_hub_download

    # A tokenizer may be borrowed from a sibling of another size, so it serves only if it has the model's own name.
    source = info.tokenizer
    if not source or source == SERVER or Path(source).name.lower() != Path(info.root or info.name).name.lower():
        return None
    try:
        path = Path(source, "config.json") if Path(source).is_dir() else Path(hf_hub_download(source, "config.json"))
        return from_config(json.loads(path.read_bytes()))
    except Exception:  # it only feeds a line of advice, and the hub's client has many ways to fail
        return None


def from_config(config: dict[str, Any]) -> int | None:
    config = config.get("text_config", config)
    kinds = set(config.get("layer_types") or ["full_attention"])
    sliding = config.get("sliding_window") and config.get("use_sliding_window", True)
    if kinds != {"full_attention"} or sliding or any("mamba" in key or "hybrid" in key for key in config):
        return None
    layers, heads = int(config["num_hidden_layers"]), int(config["num_attention_heads"])
    if config.get("kv_lora_rank"):
        return layers * int(config["kv_lora_rank"] + config["qk_rope_head_dim"]) * _BYTES_A_NUMBER
    width = int(config.get("head_dim") or config["hidden_size"] // heads)
    return 2 * layers * int(config.get("num_key_value_heads") or heads) * width * _BYTES_A_NUMBER
