"""The protocol that every judge follows, and what a judge says of an answer."""

from collections.abc import Collection
from typing import TYPE_CHECKING, Literal, NamedTuple, Protocol

from pydantic import Field

from rag_eval.records import Record

if TYPE_CHECKING:
    from rag_eval.judges.exchange import Exchange, Roles

Role = Literal["claim", "refusal", "aside"]
"""A claim can be checked against the passages. An aside is a courtesy, an offer of help, a heading or the like."""


class Sentence(Record):
    """A sentence, clause or table cell of an answer, by its place in the answer's text."""

    start: int
    end: int
    role: Role


class Evidence(Record):
    """A stretch of one context."""

    context: str
    start: int
    end: int


class Claim(Record):
    """Something that an answer asserts. RAGAS rewords and divides sentences, so a claim need not be one of them."""

    text: str
    supported: bool
    probability: float | None = None
    reason: str | None = None
    evidence: Evidence | None = None
    # Its place in the answer, where the judge kept the answer's own words.
    start: int | None = None
    end: int | None = None
    decided_by: str | None = None
    """Where two judges share the work: local, llm, or audit for a claim that the LLM read by the luck of the draw."""


class Fact(Record):
    """Something that a complete answer says, and whether this one does."""

    text: str
    given: bool


class Failure(Record):
    """Why a metric that applies could not be scored."""

    kind: str
    message: str


class Unscorable(Exception):
    """A judge raises this when it cannot decide. It becomes the Failure of the metrics that needed the decision."""

    def __init__(self, kind: str, message: str) -> None:
        super().__init__(message)
        self.failure = Failure(kind=kind, message=message)


class JudgeError(NamedTuple):
    """How far from people's figure a judge may put a whole system, however many answers it reads."""

    too_low: float
    too_high: float


class Judgement(Record):
    """What a judge says of one answer. A metric that is in neither `scores` nor `failures` does not apply to it."""

    abstained: bool = False
    """Whether the answer as a whole is a refusal."""
    sentences: list[Sentence] = Field(default_factory=list)
    claims: list[Claim] = Field(default_factory=list)
    facts: list[Fact] = Field(default_factory=list)
    """The gold answer's facts, where completeness was scored."""
    scores: dict[str, float] = Field(default_factory=dict)
    failures: dict[str, Failure] = Field(default_factory=dict)
    errors: dict[str, JudgeError] = Field(default_factory=dict)
    """The judge's own error on answers like this one, by metric. A job's error is the mean over its answers."""
    language: str | None = None
    """The language of the answer or its contexts, if the judge found one other than English."""
    on_records: bool = False
    """Whether most of the contexts are records in JSON, on which the local judge's error is larger."""
    risk: float | None = None
    """The chance that the answer holds an unsupported claim."""
    warnings: list[str] = Field(default_factory=list)
    reasons: dict[str, str] = Field(default_factory=dict)
    """Why each of the user's own checks got its score."""
    unaudited: float | None = None
    """For an answer that a screened judge drew for its audit: the faithfulness that it had without the audit."""


class Rubric(NamedTuple):
    """A rule in the user's own words, which an answer keeps or breaks."""

    rule: str
    with_contexts: bool = False


class Judge(Protocol):
    """Decides all that needs a reading of meaning. A method raises Unscorable when it cannot decide."""

    @property
    def identity(self) -> dict[str, str]:
        """Its `kind`, `model` and `version`. Two jobs' figures can be compared only when all three agree."""

    @property
    def label(self) -> str:
        """Its name in results, such as "local (model)". Only RAGAS's own figures are called RAGAS."""

    def sentences(self, exchange: "Exchange") -> "Roles":
        """Give each sentence its role, and say whether the answer as a whole is a refusal."""

    def support(self, exchange: "Exchange", roles: "Roles", metrics: Collection[str]) -> Judgement:
        """Score the metrics that need the contexts read, such as faithfulness, and give the claims behind them."""

    def correct(self, exchange: "Exchange") -> float | None:
        """Return 1 if the reply agrees with a gold answer, and 0 if not. Only the word match gives part credit."""

    def complete(self, exchange: "Exchange") -> list[Fact]:
        """Tell which of the listed facts the reply gives. With none listed, split the first gold answer into facts."""

    def relevant(self, exchange: "Exchange") -> bool | None:
        """Tell whether the reply answers the question, rightly or not. None means that there is no telling."""

    def rubric(self, exchange: "Exchange", rubric: Rubric) -> tuple[bool, str]:
        """Tell whether the reply keeps the rule, and why."""

    def error(self, judgement: Judgement) -> dict[str, JudgeError]:
        """Return its measured error on answers like the one that it has just judged, by metric."""
