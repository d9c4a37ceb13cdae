"""Questions and answers in their clean form. Offsets count code points, end exclusive.

A field that rows may hold is declared here once, with the `Names` of its column. If its type is text, a number, a
label, a time or a list of texts, that is all that it takes to have it read, mapped and shown by `dataset show`.
"""

from collections.abc import Mapping
from datetime import datetime
from functools import cache
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field

QuestionType = Literal["extractive", "abstractive", "multi_hop", "aggregation", "unanswerable"]
Corpus = Mapping[str, str]
"""Each document's text, by its name."""


class Names:
    """The names that people give a field's column, separated by spaces. The first that a row has is read.

    The names in one of `groups` are equally good, so a file with two of them that differ is refused until the user
    chooses. The names in `then` are tried afterwards, one by one.
    """

    def __init__(self, *groups: str, then: str = "") -> None:
        self.groups = tuple(tuple(group.split()) for group in (*groups, *then.split()))
        self.first = tuple(name for group in groups for name in group.split())
        self.all = (*self.first, *then.split())


class Record(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False)


@cache
def names_of(record: type[Record]) -> dict[str, Names]:
    """Return the names of each of the record's fields that a row may hold."""
    fields = record.model_fields.items()
    return {name: names for name, field in fields for names in field.metadata if isinstance(names, Names)}


class Span(Record):
    """A stretch of a document, such as a chunk or the text that answers a question."""

    document: str
    start: int
    end: int
    text: str

    @classmethod
    def of(cls, corpus: Corpus, document: str, start: int, end: int) -> Self:
        return cls(document=document, start=start, end=end, text=corpus[document][start:end])

    def overlaps(self, other: "Span") -> bool:
        return self.document == other.document and self.start < other.end and other.start < self.end


class Message(Record):
    """An earlier turn of a conversation."""

    role: Literal["system", "user", "assistant"]
    content: str


# Questions and answers share these fields.
_Id = Annotated[str, Names(then="id question_id qid query_id sample_id uid")]
_Tags = Annotated[list[str], Names(then="tags tag")]
_History = Annotated[list[Message], Names(then="history chat_history conversation_history")]
_Vars = Annotated[dict[str, Any], Names("vars")]
_ConversationId = Annotated[str | None, Names(then="conversation_id thread_id")]
_Turn = Annotated[int | None, Names("turn")]
_ASKED = Names(
    "question",
    "user_input query question_text",
    then="input inputs prompt questions q user_question user_query chat_input query_text queries user_message "
    "frage pregunta pergunta domanda vraag pytanie вопрос 问题 質問 질문",
)


class Question(Record):
    id: _Id
    question: Annotated[str, _ASKED]
    # A column named `answer` is read too, unless the rows show that it holds a system's reply.
    answer: Annotated[
        str | None,
        Names(
            "ground_truth ground_truths reference reference_answer expected_answer expected_output gold_answer "
            "golden_answers correct_answer ground_truth_answer expected_response expected",
            "truth gt_answer gt gold golden_answer gold_answers groundtruth true_answer ideal_answer ideal "
            "target_answer reference_answers reference_output reference_response targets",
            then="answers",
        ),
    ] = None
    other_answers: Annotated[list[str], Names("other_answers")] = Field(default_factory=list)
    # What a complete answer must say.
    facts: Annotated[list[str], Names("facts expected_facts gold_facts key_facts required_facts")] = Field(
        default_factory=list
    )
    type: Annotated[QuestionType | None, Names(then="type question_type")] = None
    spans: Annotated[
        list[Span],
        Names(
            then="spans span references reference_contexts gold_spans gold_contexts evidence reference_context "
            "ground_truth_context ground_truth_contexts gold_context expected_context"
        ),
    ] = Field(default_factory=list)
    tags: _Tags = Field(default_factory=list)
    history: _History = Field(default_factory=list)
    vars: _Vars = Field(default_factory=dict)
    conversation_id: _ConversationId = None
    # Which of the user's messages in its conversation this is, from 1.
    turn: _Turn = None


class Context(Record):
    """A retrieved passage. Its text is None when the system named a source and gave no text."""

    id: Annotated[str, Names(then="id context_id chunk_id file_id")]
    text: Annotated[
        str | None,
        Names(
            then="text page_content content chunk chunk_text passage snippet excerpt body context content_with_weight"
        ),
    ] = None
    # An answer cites a file's name sooner than its id, so the ids come last.
    document: Annotated[
        str | None,
        Names(
            then="document corpus_id doc document_name file file_path file_name filename path source url uri "
            "doc_name doc_uri filepath source_file docnm_kwd document_id doc_id"
        ),
    ] = None
    start: Annotated[
        int | None,
        Names(then="start start_index answer_start start_char_idx start_char start_offset span_start offset"),
    ] = None
    title: str | None = None
    # The number that the prompt showed it under, if that is not its id. Each of an agent's searches may start at 1.
    number: Annotated[int | None, Names(then="number n citation_number citation_index source_index rank")] = None
    # Known only because a citation names it, as with a web search: that the citation resolves proves nothing.
    cited_only: bool = False


class Citation(Record):
    """A pointer to a context, a quote, or both."""

    context: str | None = None
    quote: str | None = None
    # The part of the answer that it backs.
    answer_start: int | None = None
    answer_end: int | None = None
    # Where the system says that the quote stands in the context; it only chooses among repeats.
    source_start: int | None = None


class Step(Record):
    """One call of a tool by an agent, such as a search. A call that failed has an `error` and no results."""

    name: Annotated[str, Names(then="name tool tool_name")]
    query: Annotated[str | None, Names(then="query input arguments args tool_input input_parameters")] = None
    results: Annotated[list[Context], Names(then="results result output observation documents")] = Field(
        default_factory=list
    )
    error: str | None = None
    latency_ms: float | None = None


class Usage(Record):
    """What an answer cost. `prompt_tokens` includes the cached ones, and `completion_tokens` the reasoning."""

    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    cached_tokens: int | None = None
    cost: float | None = None


class Answer(Record):
    """What a RAG system replied. With `citations` None, they are read from the text."""

    id: _Id
    question: Annotated[str | None, _ASKED] = None
    # Beside a `response` or its like, a column named `answer` holds the reference.
    answer: Annotated[
        str,
        Names(
            "response generated_answer actual_output model_answer prediction",
            "rag_answer llm_answer predicted_answer actual_answer system_answer bot_answer ai_answer predictions "
            "generated_response model_response rag_response llm_response bot_response ai_response chatbot_response "
            "model_output",
            "answer output",
            "outputs",
            then="answer_text result completion reply final_answer generation responses",
        ),
    ]
    # The names in `then` are no sign of a system's run, since a set of questions may have them too.
    contexts: Annotated[
        list[Context],
        Names(
            "contexts retrieved_contexts retrieval_context retrieved_documents retrieved_chunks",
            "retrieved_context",
            "retrieved_passages retrieved_texts context_chunks",
            "retrieved_docs",
            then="context source_documents documents chunks passages sources source_nodes",
        ),
    ] = Field(default_factory=list)
    citations: Annotated[list[Citation] | None, Names(then="citations citation")] = None
    # An agent's tool calls, in order. None means that they were not recorded, and [] that it made none.
    steps: Annotated[list[Step] | None, Names(then="steps tools_called intermediate_steps")] = None
    timestamp: Annotated[datetime | None, Names("timestamp")] = None
    latency_ms: Annotated[float | None, Names(then="latency_ms latency_s latency_sec latency_seconds")] = None
    usage: Annotated[Usage | None, Names(then="usage usage_metadata usage_details token_usage")] = None
    corpus_size: Annotated[int | None, Names("corpus_size")] = None
    release: Annotated[str | None, Names("release")] = None
    tags: _Tags = Field(default_factory=list)
    trace_id: Annotated[str | None, Names("trace_id")] = None
    observation_id: Annotated[str | None, Names("observation_id")] = None
    history: _History = Field(default_factory=list)
    # What was retrieved for the turns in `history`, where the format records it.
    earlier_contexts: Annotated[list[Context], Names("earlier_contexts")] = Field(default_factory=list)
    vars: _Vars = Field(default_factory=dict)
    conversation_id: _ConversationId = None
    turn: _Turn = None
    # A person's labels.
    faithful: Annotated[bool | None, Names("faithful")] = None
    correct: Annotated[bool | None, Names("correct")] = None
    refused: Annotated[bool | None, Names("refused")] = None
    # The user's own figures by name, such as `thumbs`.
    scores: Annotated[dict[str, float], Names(then="scores thumbs")] = Field(default_factory=dict)
    # How the system writes its citations, such as `<<{id}>>`, if in a way of its own. A job or monitor sets it.
    marker: str | None = None
    # True if it is one of the system's stock refusals. With None, the judge decides.
    abstained: bool | None = None
    # True if only retrieval ran, so that the empty text is no reply.
    passages_only: bool = False
