from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from rag_eval.errors import DataError
from rag_eval.reading.corpus import read_corpus
from rag_eval.retrieval.chunks import split_chunks
from rag_eval.retrieval.encoders import Embedder
from rag_eval.retrieval.pipeline import REFUSAL, PipelineSettings, Retriever, build_messages, prepare
from rag_eval.text.refusals import is_plain_refusal

CORPUS = read_corpus(Path(__file__).parents[3] / "examples" / "corpus")


class Cache(dict):
    def get_many(self, keys):
        return {key: self[key] for key in keys if key in self}

    put_many = dict.update


def retriever(corpus=CORPUS, **given):
    return Retriever(corpus, PipelineSettings(**{"retriever": "bm25", "chunk_size": 200} | given))


def count_words(messages):
    return sum(len(message["content"].split()) for message in messages)


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.text("ab .\n中。", max_size=200), st.integers(2, 40), st.floats(0, 0.5))
def test_chunks_hold_every_character_within_their_size(text, size, share):
    chunks = list(split_chunks(text, size, int(size * share)))
    assert all(0 < end - start <= size and text[start:end] == text[start:end].strip() for start, end in chunks)
    covered = {at for start, end in chunks for at in range(start, end)}
    assert all(at in covered or character.isspace() for at, character in enumerate(text))


@pytest.mark.slow
@pytest.mark.parametrize(
    "given",
    [{}, {"retriever": "dense"}, {"retriever": "hybrid", "reranker": "cross-encoder/ms-marco-MiniLM-L6-v2"}],
    ids=str,
)
def test_the_right_passage_comes_first_on_every_thread(given):
    shared = retriever(top_k=2, **given)
    with ThreadPoolExecutor(3) as pool:
        first, again, longer = pool.map(shared.retrieve, ["Is phone support open on Monday?"] * 3, [None, None, 30])
    assert first == again == longer[:2]
    assert "08:00" in first[0].text
    assert all(CORPUS[c.document].startswith(c.text, c.start) and c.id == str(n) for n, c in enumerate(longer, 1))


def test_keywords_in_a_script_without_spaces():
    found = retriever({"a": "运费由我们承担。", "b": "商品可在三十天内退货。", "c": "..."})
    assert found.retrieve("可以退货吗")[0].document == "b"
    assert len(found.retrieve("?")) == 3


@pytest.mark.slow
def test_embeddings_are_cached_by_model_and_content():
    cache = Cache()
    vectors = Embedder(cache=cache).embed(["one", "two", "one"])
    assert len(cache) == 2
    assert np.allclose(np.linalg.norm(vectors, axis=1), 1)
    cache.update(dict.fromkeys(cache, np.float32([1, 0]).tobytes()))
    assert Embedder(cache=cache).embed(["two"]).tolist() == [[1, 0]]
    with pytest.raises(DataError, match="cannot load"):
        Embedder("/no/such/model", cache).embed(["two"])


@pytest.mark.parametrize("length", [150, 400, 700])
def test_fill_takes_all_that_fits_and_no_more(length):
    filling = retriever(fill=True, max_tokens=20)
    messages, contexts = prepare(filling, "Refunds?", count_words, length)
    one_more = build_messages("Refunds?", filling.retrieve("Refunds?", len(contexts) + 1))
    assert count_words(messages) <= length - 20 < count_words(one_more)
    assert messages == build_messages("Refunds?", contexts)


def test_top_k_gives_way_to_the_length():
    assert len(prepare(retriever(), "Refunds?", count_words, 4096)[1]) == 5
    assert 0 < len(prepare(retriever(), "Refunds?", count_words, 400)[1]) < 5
    with pytest.raises(DataError, match="no room"):
        prepare(retriever(), "Refunds?", count_words, 200)


def test_the_refusal_that_the_prompt_asks_for_counts_as_one():
    assert REFUSAL in build_messages("?", [])[0]["content"]
    assert is_plain_refusal(REFUSAL)


@pytest.mark.parametrize("given", [{"overlap": 500}, {"top_k": 0}, {"chunk_size": 1}, {"topk": 3}])
def test_bad_settings(given):
    with pytest.raises(ValidationError):
        PipelineSettings(**given)
