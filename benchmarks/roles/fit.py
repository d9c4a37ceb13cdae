"""Fits the weights of the classifier of sentences' roles: python -m benchmarks.roles.fit DATA [--validate].

The sentences in training/ are model-written. A line is a question (Q), a passage (P), or a reply's claim (C), refusal
(R), aside (A) or remark on what the sources cover instead (I). "= refuses" or "= answers" closes a whole reply.
A line with {} is a frame, which is filled with a few of the topics (T).
The cheap stage alone also reads training/letters/, with which the encoder saw fewer refusals, and the ordinary claims
of RAGTruth and ExpertQA (both MIT) in DATA, for half of their questions.
With --validate a sixth of the written sentences is left out, and the errors on those are shown.
"""

import random
import re
import sys
import zlib
from pathlib import Path

import numpy as np
import torch
from scipy.sparse import csr_matrix
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold, cross_val_predict

from benchmarks.roles.accuracy import real_answers
from rag_eval.judges.local import role_model
from rag_eval.judges.local.role_model import ASIDE, CLAIM, REFUSAL
from rag_eval.judges.local.roles import mixed_signs
from rag_eval.weights import pretrained

FOLDER = Path(__file__).with_name("training")
CLASSES = "CRAI"
RANK, EPOCHS, BATCH, RATE = 8, 5, 24, 3e-3
# The shares of refusals, and of all that is no claim, that the cheap stage recognises without having seen them.
HANDED_ON, DOUBTED = 0.98, 0.98
WRITTEN_CLAIM_WEIGHT = 0.1
FILLINGS, LONG_CLAIMS = 4, 150
JOINTS = ("and", "because", "while", "whereas", "which means that")
# Nobody has labelled the real sentences' roles, so any that might not be a claim is left out.
MAYBE_NO_CLAIM = re.compile(
    r"\b(?:I|me|unable|sorry|hope|enjoy|luck|please|questions?|answer\w*|note|unfortunately|unclear)\b|[!?]"
    r"|^(?=.*(?:\b(?:no|not|none|cannot|without|only|insufficient)\b|n['’]t))"
    r".*\b(?:passages?|context|information|provided?|mention\w*|specif\w+|sources?|text|determine\w*|given)\b",
    re.IGNORECASE,
)
OPENERS = ("Therefore,", "However,", "Unfortunately,", "Additionally,", "Based on the provided context,", "Note that")


def lines(cheap):
    return [
        line
        for path in sorted(FOLDER.glob("**/*.txt" if cheap else "*.txt"))
        for line in path.read_text(encoding="utf-8").splitlines()
    ]


def sentences(chance, cheap=False):
    topics, found = [line[2:] for line in lines(cheap) if line.startswith("T ")], {}
    for line in lines(cheap):
        if line and line[0] in CLASSES:
            for topic in chance.sample(topics, FILLINGS):
                text = line[2:].replace("{}", topic)
                found[text[0].upper() + text[1:] if line[2] == "{" else text] = CLASSES.index(line[0])
    return list(found.items())


def long_claims(examples, chance):
    """Join claims in pairs. Real ones are longer than these, and length says nothing of a role."""
    claims = [text for text, label in examples if label == CLAIM and text.isascii() and len(text) > 45]
    pairs = (chance.sample(claims, 2) for _ in range(LONG_CLAIMS))
    return [(f"{one.rstrip('.')} {chance.choice(JOINTS)} {other[0].lower()}{other[1:]}", CLAIM) for one, other in pairs]


def real_claims(folder):
    """Return the ordinary sentences of real answers, which are longer and more varied than the written ones."""
    exchanges = [each for found in real_answers(folder, for_fitting=True).values() for each in found]
    texts = (each.words for exchange in exchanges for each in exchange.statements if each.kind == "sentence")
    return [text for text in dict.fromkeys(texts) if len(text) > 30 and not MAYBE_NO_CLAIM.search(text)]


def replies(cheap):
    """Yield each whole reply's question, its sentences with their classes, and whether it refuses."""
    question, said = "", []
    for line in filter(None, lines(cheap)):
        if line[0] == "Q":
            question, said = line[2:], []
        elif line[0] in CLASSES:
            said.append((line[2:], CLASSES.index(line[0])))
        elif line[0] == "=":
            yield question, list(said), line == "= refuses"


def fit_mixed(cheap):
    """Fit what tells a partial answer from a refusal that states something by the way."""
    mixed = [each for each in replies(cheap) if {CLAIM, REFUSAL} <= {label for _, label in each[1]}]
    signs = [
        mixed_signs(question, [each for each in said if each[1] != ASIDE], roughly=cheap)[1:]
        for question, said, _ in mixed
    ]
    refuses, model = np.array([each[2] for each in mixed]), LogisticRegression(C=3)
    unseen = cross_val_predict(model, signs, refuses, cv=10)
    print(f"Of mixed replies, {unseen[refuses].sum()} of {refuses.sum()} refusals are seen, and", end=" ")
    print(f"{unseen[~refuses].sum()} of {(~refuses).sum()} answers are taken for one")
    model.fit(signs, refuses)
    return {"mixed_by_letters" if cheap else "mixed": np.concatenate([model.intercept_, model.coef_[0]])}


def fit_letters(examples, real):
    """Fit the cheap stage: one score for refusals against claims, and one for all that is no claim against claims."""
    texts, labels = zip(*examples, *((text, CLAIM) for text in real), strict=True)
    labels, is_real = np.array(labels), np.arange(len(texts)) >= len(examples)
    buckets = [role_model.letter_sequences(text) for text in texts]
    values = np.concatenate([np.full(len(each), len(each) ** -0.5) for each in buckets])
    starts = np.cumsum([0, *map(len, buckets)])
    rows = csr_matrix((values, np.concatenate(buckets), starts), shape=(len(buckets), 2**role_model.BUCKET_BITS))
    rows.sum_duplicates()
    # Many written claims are worded like refusals on purpose, and those are for the encoder to read.
    weights = np.where((labels == CLAIM) & ~is_real, WRITTEN_CLAIM_WEIGHT, 1)
    model = LogisticRegression(C=30, solver="liblinear", dual=True, random_state=0)
    folds, letters, thresholds = KFold(5, shuffle=True, random_state=0), [], []
    for name, wanted, share in (("refusals", labels == REFUSAL, HANDED_ON), ("no claims", labels != CLAIM, DOUBTED)):
        read = wanted | (labels == CLAIM)
        data, options = (rows[read], wanted[read]), {"sample_weight": weights[read]}
        unseen = cross_val_predict(model, *data, cv=folds, method="decision_function", params=options)
        threshold = np.quantile(unseen[wanted[read]], 1 - share)
        print(f"With {share:.1%} of {name} go {(unseen[is_real[read]] > threshold).mean():.1%} of real claims")
        letters.append(model.fit(*data, **options).coef_[0].copy())
        thresholds.append(threshold - model.intercept_[0])
    return {"letters": letters, "letters_thresholds": thresholds}


def varied(text, chance):
    """Change what says nothing of a role: the full stop, the capital and an opening word."""
    text = text.rstrip(".。") if chance.random() < 0.2 else text
    lowered, lot = text if text[:2] in ("I ", "I'") else text[0].lower() + text[1:], chance.random()
    if lot < 0.08 and text.startswith(("The ", "It ", "I ", "There ", "We ", "You ")):
        return f"{chance.choice(OPENERS)} {lowered}"
    return lowered if lot > 0.85 else text


def encoded(tokenizer, encoder, examples):
    """Return each example's states after the frozen layers, with its class, shortest first."""
    examples, found = sorted(examples, key=lambda each: len(tokenizer.tokenize(each[0]))), []
    for first in range(0, len(examples), 64):
        texts, labels = zip(*examples[first : first + 64], strict=True)
        states, mask = role_model.lower_states(tokenizer, encoder, texts)
        found += [(each[kept], label) for each, kept, label in zip(states, mask, labels, strict=True)]
    return found


def batches(examples, chance):
    """Yield batches of about one length, in a random order."""
    examples = sorted(examples, key=lambda each: len(each[0]) * chance.uniform(0.85, 1.15))
    starts = range(0, len(examples), BATCH)
    for first in chance.sample(starts, len(starts)):
        states, labels = zip(*examples[first : first + BATCH], strict=True)
        lengths = torch.tensor([len(each) for each in states])
        mask = torch.arange(lengths.max()) < lengths[:, None]
        yield torch.nn.utils.rnn.pad_sequence(states, batch_first=True), mask, torch.tensor(labels)


def fit_layers(encoder, examples, chance):
    tensors = {"head": 0.02 * torch.randn(encoder.config.hidden_size, len(CLASSES)), "bias": torch.zeros(len(CLASSES))}
    for name, module in encoder.encoder.layer[: role_model.TUNED].named_modules():
        if isinstance(module, torch.nn.Linear):
            tensors[f"{name}.down"] = torch.randn(module.in_features, RANK) / module.in_features**0.5
            tensors[f"{name}.up"] = torch.zeros(RANK, module.out_features)
    optimiser = torch.optim.AdamW([each.requires_grad_() for each in tensors.values()], fused=True)
    steps = EPOCHS * -(-len(examples) // BATCH)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, RATE, steps, pct_start=0.1, anneal_strategy="linear")
    tuned = role_model.TunedLayers(encoder, tensors)
    for _ in range(EPOCHS):
        for states, mask, labels in batches(examples, chance):
            odds = tuned(torch.nn.functional.dropout(states, 0.1), mask)
            torch.nn.functional.cross_entropy(odds, labels, label_smoothing=0.02).backward()
            torch.nn.utils.clip_grad_norm_(tensors.values(), 1)
            optimiser.step()
            optimiser.zero_grad()
            schedule.step()
    return {name: tensor.detach().numpy() for name, tensor in tensors.items()}


def show_errors(examples):
    texts, labels = zip(*examples, strict=True)
    odds = role_model.class_odds(texts)
    print(f"{(odds.argmax(1) == labels).mean():.1%} of {len(texts)} sentences that were left out get their class")
    for text, label, each in zip(texts, labels, odds, strict=True):
        if each.argmax() != label:
            print(f"  {CLASSES[label]} as {CLASSES[each.argmax()]} by {each.max() - each[label]:.1f}: {text}")


def main(folder, validate):
    torch.manual_seed(0)
    chance, examples = random.Random(0), sentences(random.Random(0))
    left_out = [each for each in examples if validate and zlib.crc32(each[0].encode()) % 6 == 0]
    examples = [(varied(text, chance), label) for text, label in examples if (text, label) not in left_out]
    examples += long_claims(examples, chance)
    with pretrained(role_model.ENCODER, "AutoModel") as (tokenizer, encoder):
        weights = fit_layers(encoder, encoded(tokenizer, encoder, examples), chance)
    written = [(varied(text, chance), label) for text, label in sentences(chance, cheap=True)]
    weights |= fit_letters(written, real_claims(folder)) | fit_mixed(cheap=False) | fit_mixed(cheap=True)
    np.savez_compressed(role_model.FILE, **{name: np.asarray(each, np.float16) for name, each in weights.items()})
    if validate:
        show_errors(left_out)


if __name__ == "__main__":
    main(Path(sys.argv[1]), "--validate" in sys.argv)
