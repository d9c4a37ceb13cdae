"""Fits the weights of the classifier of sentences' roles: python -m benchmarks.roles.fit DATA.

The sentences in training/ are model-written. A line is a question (Q), a passage (P), or a reply's claim (C), refusal
(R), aside (A) or remark on what the sources cover instead (I). "= refuses" or "= answers" closes a whole reply.
A line with {} is a frame, which is filled with a few of the topics (T).
To these are added ordinary claims of RAGTruth and ExpertQA (both MIT) in DATA, from half of their questions.
"""

import random
import re
import sys
from pathlib import Path

import numpy as np
import torch
from scipy.sparse import csr_matrix, hstack
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold, cross_val_predict

from benchmarks.roles.accuracy import real_answers
from rag_eval.judges import letters
from rag_eval.judges.letters import ASIDE, CLAIM, INSTEAD, REFUSAL
from rag_eval.judges.local import role_model
from rag_eval.judges.local.roles import mixed_signs
from rag_eval.text.polarity import NEGATION
from rag_eval.weights import pretrained

FOLDER = Path(__file__).with_name("training")
CLASSES = "CRAI"
RANK, BATCH, RATE = 16, 24, 2e-3
# The share of the sentences that each pass reads. After the first, it favours those that were read worst.
PASSES = (1, 0.6, 0.5, 0.4, 0.4)
# The shares of refusals, and of all that is no claim, that the cheap stage recognises without having seen them.
HANDED_ON, DOUBTED = 0.98, 0.98
WRITTEN_CLAIM_WEIGHT = 0.1
FILLINGS = 5
# The encoder reads every real claim that has a negation, and this many more.
REAL_CLAIMS = 350
# How much the wording of a mixed reply weighs beside its other signs.
WORDING = 3
# Nobody has labelled the real sentences' roles, so any that might not be a claim is left out.
MAYBE_NO_CLAIM = re.compile(
    r"\b(?:I|me|unable|sorry|hope|enjoy|luck|please|questions?|answer\w*|note|unfortunately|unclear|consult\w*)\b|[!?]"
    r"|^(?=.*(?:\b(?:no|not|none|cannot|without|only|insufficient)\b|n['’]t))"
    r".*\b(?:passages?|context|information|provided?|mention\w*|specif\w+|sources?|text|determine\w*|given)\b",
    re.IGNORECASE,
)
OPENERS = ("Therefore,", "However,", "Unfortunately,", "Additionally,", "Based on the provided context,", "Note that")
FOLDS = KFold(5, shuffle=True, random_state=0)


def lines():
    return [line for path in sorted(FOLDER.glob("*.txt")) for line in path.read_text("utf-8").splitlines() if line]


def written_sentences(chance):
    topics, found = [line[2:] for line in lines() if line.startswith("T ")], {}
    for line in lines():
        if line[0] in CLASSES:
            for topic in chance.sample(topics, FILLINGS):
                text = line[2:].replace("{}", topic)
                found[text[0].upper() + text[1:] if line[2] == "{" else text] = CLASSES.index(line[0])
    return [(varied(text, chance), label) for text, label in found.items()]


def varied(text, chance):
    """Change what says nothing of a role: the full stop, the capital and an opening word."""
    text = text.rstrip(".。") if chance.random() < 0.2 else text
    lowered, lot = text if text[:2] in ("I ", "I'") else text[0].lower() + text[1:], chance.random()
    if lot < 0.08 and text.startswith(("The ", "It ", "I ", "There ", "We ", "You ")):
        return f"{chance.choice(OPENERS)} {lowered}"
    return lowered if lot > 0.85 else text


def real_claims(folder):
    """Return the ordinary sentences of real answers, which are longer and more varied than the written ones."""
    exchanges = [each for found in real_answers(folder, for_fitting=True).values() for each in found]
    texts = (each.words for exchange in exchanges for each in exchange.statements if each.kind == "sentence")
    return [text for text in dict.fromkeys(texts) if len(text) > 30 and not MAYBE_NO_CLAIM.search(text)]


def mixed_replies():
    """Yield the signs of each reply that states something and then refuses, and whether it is a refusal as a whole."""
    question, said = "", []
    for line in lines():
        if line[0] == "Q":
            question, said = line[2:], []
        elif line[0] in CLASSES and CLASSES.index(line[0]) != ASIDE:
            said.append((line[2:], CLASSES.index(line[0])))
        elif line[0] == "=":
            classes = [label for _, label in said if label != INSTEAD]
            if CLAIM in classes and classes[-1] == REFUSAL:
                yield *mixed_signs(question, said), line == "= refuses"


def letter_rows(texts):
    buckets = [letters.letter_sequences(text) for text in texts]
    values = np.concatenate([np.full(len(each), len(each) ** -0.5) for each in buckets])
    starts = np.cumsum([0, *map(len, buckets)])
    rows = csr_matrix((values, np.concatenate(buckets), starts), shape=(len(buckets), 2**letters.BUCKET_BITS))
    rows.sum_duplicates()
    return rows


def fit_mixed():
    """Fit what tells a partial answer from a refusal that states something by the way."""
    signs, claims, refusals, refuses = map(np.array, zip(*mixed_replies(), strict=True))
    rows = hstack([signs, WORDING * letter_rows(claims), WORDING * letter_rows(refusals)], "csr")
    model = LogisticRegression(solver="liblinear", fit_intercept=False, random_state=0)
    unseen = cross_val_predict(model, rows, refuses, cv=FOLDS)
    print(f"Of mixed replies, {unseen[refuses].sum()} of {refuses.sum()} refusals are seen, and", end=" ")
    print(f"{unseen[~refuses].sum()} of {(~refuses).sum()} answers are taken for one")
    of_signs, of_letters = np.split(model.fit(rows, refuses).coef_[0], [signs.shape[1]])
    of_claim, of_refusal = np.split(WORDING * of_letters, 2)
    return {"mixed": of_signs, "first_claim": of_claim, "last_refusal": of_refusal}


def fit_letters(written, real):
    """Fit the cheap stage: one score for refusals against claims, and one for all that is no claim against claims."""
    texts, labels = zip(*written, *((text, CLAIM) for text in real), strict=True)
    rows, labels, is_real = letter_rows(texts), np.array(labels), np.arange(len(texts)) >= len(written)
    # Many written claims are worded like refusals on purpose, and those are for the encoder to read.
    weights = np.where((labels == CLAIM) & ~is_real, WRITTEN_CLAIM_WEIGHT, 1)
    model, fitted, thresholds = LogisticRegression(C=30, solver="liblinear", dual=True, random_state=0), [], []
    for name, wanted, share in (("refusals", labels == REFUSAL, HANDED_ON), ("no claims", labels != CLAIM, DOUBTED)):
        read = wanted | (labels == CLAIM)
        data, options = (rows[read], wanted[read]), {"sample_weight": weights[read]}
        unseen = cross_val_predict(model, *data, cv=FOLDS, method="decision_function", params=options)
        threshold = np.quantile(unseen[wanted[read]], 1 - share)
        print(f"With {share:.1%} of {name} go {(unseen[is_real[read]] > threshold).mean():.1%} of real claims")
        fitted.append(model.fit(*data, **options).coef_[0].copy())
        thresholds.append(threshold - model.intercept_[0])
    return {"letters": fitted, "letters_thresholds": thresholds}


def encoded(tokenizer, encoder, texts):
    """Return each text's states after the frozen layers, which every pass then reuses."""
    ordered, found = sorted(texts, key=lambda text: len(tokenizer.tokenize(text))), {}
    for first in range(0, len(ordered), 64):
        batch = ordered[first : first + 64]
        states, mask = role_model.lower_states(tokenizer, encoder, batch)
        found |= {text: each[kept] for text, each, kept in zip(batch, states, mask, strict=True)}
    return [found[text] for text in texts]


def batches(chosen, states, chance):
    """Yield the chosen sentences' numbers, states and mask in batches of about one length, in a random order."""
    chosen = sorted(chosen, key=lambda at: len(states[at]) * chance.uniform(0.95, 1.05))
    starts = range(0, len(chosen), BATCH)
    for first in chance.sample(starts, len(starts)):
        batch = chosen[first : first + BATCH]
        lengths = torch.tensor([len(states[at]) for at in batch])
        padded = torch.nn.utils.rnn.pad_sequence([states[at] for at in batch], batch_first=True)
        yield batch, padded, torch.arange(lengths.max()) < lengths[:, None]


def fit_layers(tokenizer, encoder, examples, chance):
    texts, labels = zip(*examples, strict=True)
    states, labels = encoded(tokenizer, encoder, texts), torch.tensor(labels)
    tensors = {"head": 0.02 * torch.randn(encoder.config.hidden_size, len(CLASSES)), "bias": torch.zeros(len(CLASSES))}
    for name, module in encoder.encoder.layer[: role_model.TUNED].named_modules():
        if isinstance(module, torch.nn.Linear):
            tensors[f"{name}.down"] = torch.randn(module.in_features, RANK) / module.in_features**0.5
            tensors[f"{name}.up"] = torch.zeros(RANK, module.out_features)
    optimiser = torch.optim.AdamW([each.requires_grad_() for each in tensors.values()], fused=True)
    sizes = [int(share * len(texts)) for share in PASSES]
    steps = sum(-(-size // BATCH) for size in sizes)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, RATE, steps, pct_start=0.06, anneal_strategy="linear")
    tuned, doubts = role_model.TunedLayers(encoder, tensors), torch.ones(len(texts))
    for size in sizes:
        right = 0
        for batch, padded, mask in batches(torch.multinomial(doubts + 0.02, size).tolist(), states, chance):
            odds = tuned(torch.nn.functional.dropout(padded, 0.1), mask)
            torch.nn.functional.cross_entropy(odds, labels[batch], label_smoothing=0.02).backward()
            torch.nn.utils.clip_grad_norm_(tensors.values(), 1)
            optimiser.step()
            optimiser.zero_grad()
            schedule.step()
            doubts[batch] = 1 - odds.detach().softmax(1)[range(len(batch)), labels[batch]]
            right += int((odds.argmax(1) == labels[batch]).sum())
        print(f"A pass over {size} sentences gave {right / size:.1%} their class", flush=True)
    return {name: tensor.detach().numpy() for name, tensor in tensors.items()}


def main(folder):
    torch.manual_seed(0)
    chance = random.Random(0)
    written, real = written_sentences(chance), real_claims(folder)
    weights = fit_letters(written, real) | fit_mixed()
    chosen = dict.fromkeys([*filter(NEGATION.search, real), *chance.sample(real, REAL_CLAIMS)], CLAIM)
    with pretrained(role_model.ENCODER, "AutoModel") as (tokenizer, encoder):
        weights |= fit_layers(tokenizer, encoder, [*written, *chosen.items()], chance)
    np.savez_compressed(letters.FILE, **{name: np.asarray(each, np.float16) for name, each in weights.items()})


if __name__ == "__main__":
    main(Path(sys.argv[1]))
