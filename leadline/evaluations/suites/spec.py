"""An entry of a job's `suites`."""

from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from leadline.core.shapes import Length, Shape, or_off
from ruler.documents.catalog import CATALOG, HELMET

_WHOLE = "helmet"
if TYPE_CHECKING:
    SuiteName = str
else:
    SuiteName = Literal[*CATALOG, _WHOLE]


class SuiteSpec(Shape):
    name: SuiteName
    data: str | None = Field(None, min_length=1)
    samples: int = Field(100, ge=1, le=2000)
    """This many questions are asked. HELMET takes so many from each data set, and asks each at every depth."""
    min_score: Annotated[float | None, Field(ge=0, le=1), or_off("a threshold as a number from 0 to 1")] = None
    seed: int = Field(42, ge=0, lt=2**31)
    temperature: float | None = Field(None, ge=0, le=2)
    output_tokens: Length | None = None
    chat: bool | None = None
    """This says whether to use the chat template, for a suite whose official prompt is bare text."""

    @model_validator(mode="after")
    def _chat_is_a_choice(self) -> Self:
        if self.chat is not None and self.name != _WHOLE and not CATALOG[self.name].is_bare:
            raise ValueError(
                f"`chat` is for helmet_rag and the others whose prompt is bare text; {self.name} always uses the "
                "chat template"
            )
        return self


def _by_category(suites: list[SuiteSpec]) -> list[SuiteSpec]:
    """Put its categories in the place of `helmet`. One that is also named has its own keys over the shared ones."""
    names = [suite.name for suite in suites]
    if len(set(names)) < len(names):
        raise ValueError("name each suite once")
    if _WHOLE not in names:
        return suites
    written = {suite.name: suite.model_dump(exclude_unset=True) for suite in suites}
    shared = written.pop(_WHOLE)
    for name, suite in HELMET.items():
        usual = {key: value for key, value in shared.items() if key != "chat" or suite.is_bare}
        written[name] = usual | {"name": name} | written.pop(name, {})
    return [SuiteSpec(**keys) for keys in written.values()]


def _in_full(entry: Any) -> Any:
    return {"name": entry} if isinstance(entry, str) else entry


_Entry = Annotated[SuiteSpec, BeforeValidator(_in_full, json_schema_input_type=SuiteSpec | SuiteName)]
SuiteList = Annotated[list[_Entry], AfterValidator(_by_category)]
