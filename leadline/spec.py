"""A job as a user writes it: the same shape in a file and in the body of POST /v1/jobs."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Discriminator, Field, Tag, field_validator, model_validator

from leadline.checks import move_thresholds, refuse_taken
from leadline.config.endpoints import ModelEndpoint, RagEndpoint, WithJudge
from leadline.config.userfiles import WithVariables, expand, read_yaml
from leadline.core.shapes import Length, Name, Named, parse, written_as
from leadline.errors import InputError
from leadline.evaluations import EVALUATIONS
from leadline.evaluations.base.plan import Budget
from leadline.evaluations.rag.spec import RagSpec
from leadline.evaluations.ruler.spec import RulerSpec
from leadline.evaluations.suites.spec import SuiteList
from leadline.gate.thresholds import Gate
from leadline.store.uploads import is_upload
from leadline.variants.spec import Recommend, check_comparable, expand_variants
from leadline.webhooks.spec import WebhookSpec

FILE_FIELDS = (("rag", "dataset"), ("rag", "corpus"), ("rag", "answers"), ("ruler", "haystack"))
_INHERITED = ("baseline", "force_baseline", "budget", "reuse")
ModelChoice = Annotated[Named | Annotated[ModelEndpoint, Tag("<inline>")], Discriminator(written_as)]


class JobSpec(WithJudge, WithVariables):
    name: Name = "job"
    model: ModelChoice | None = None
    context_length: Length | None = None
    ruler: RulerSpec | None = None
    rag: RagSpec | None = None
    suites: SuiteList = Field([])
    gate: Gate = Gate()
    baseline: str | None = Field(None, pattern=r"^[^\x00]+$")
    force_baseline: bool = False
    budget: Budget | None = None
    reuse: bool = False
    webhooks: list[WebhookSpec] = Field([])
    variants: dict[Name, "JobSpec"] | None = Field(None, fail_fast=True)
    """Each is merged over the job as it is read, so here it is a whole job."""
    recommend: Recommend | None = None
    mode: Literal["full", "fast"] = "full"
    """With `fast`, variants that are clearly out leave after each round."""

    @model_validator(mode="before")
    @classmethod
    def _merge_variants(cls, data: Any) -> Any:
        if isinstance(data, Mapping) and data.get("variants") is not None:
            return expand_variants(cls.refuse_unknown_keys(data, cls.model_fields))
        return data

    @model_validator(mode="before")
    @classmethod
    def _gate_may_name_checks(cls, data: Any) -> Any:
        if not (isinstance(data, dict) and isinstance(data.get("rag"), dict) and data.get("gate")):
            return data
        checks, gate = move_thresholds(data["rag"].get("checks", []), data["gate"], Gate.model_fields)
        return data | {"gate": gate, "rag": data["rag"] | ({"checks": checks} if checks else {})}

    @field_validator("gate")
    @classmethod
    def _floor_is_in_points(cls, gate: Gate) -> Gate:
        # Beside the shares of the other checks this slip is easy, and nearly any model would then pass.
        if (floor := gate.ruler_floor) and floor < 1:
            raise ValueError(f"ruler_floor runs from 0 to 100, so write {100 * floor:g} for {floor:.1%}")
        return gate

    @model_validator(mode="after")
    def _has_what_it_needs(self) -> Self:
        if self.variants:
            check_comparable({name: variant.model_dump() for name, variant in self.variants.items()})
            return self
        if self.recommend or self.mode == "fast":
            raise ValueError("`recommend` and `mode` need `variants`; RULER's own fast mode is `ruler: {mode: fast}`")
        if not any(evaluation.part_of(self) for evaluation in EVALUATIONS.values()):
            raise ValueError("the job tests nothing: add `ruler: {}`, a `rag` section, or `suites`")
        refuse_taken(self.rag.checks if self.rag else (), Gate.model_fields)
        if not self.model and (users := self._model_users()):
            raise ValueError(f"model: this key is required by {users[0]}; give {{url, name}}, {{local}} or a name")
        return self

    @property
    def asks_model(self) -> bool:
        return bool(self._model_users())

    @property
    def production_length(self) -> int | None:
        return self.context_length or (self.ruler.implied_length() if self.ruler else None)

    def _model_users(self) -> list[str]:
        parts = ((evaluation, part) for evaluation in EVALUATIONS.values() if (part := evaluation.part_of(self)))
        parts = ((each, part) for each, part in parts if self.model or not each.can_do_without_model(part))
        return list(filter(None, (each.model_use(part) if each.model_use else each.title for each, part in parts)))

    def each_variant(self) -> dict[str, "JobSpec"]:
        """Return the variants as jobs that could run alone."""
        inherited = {key: getattr(self, key) for key in _INHERITED if key in self.model_fields_set}
        return {
            name: variant.model_copy(update=inherited | {"name": f"{self.name[:100]}: {name}"[:200]})
            for name, variant in (self.variants or {}).items()
        }

    def inline_endpoints(self) -> dict[str, ModelEndpoint | RagEndpoint]:
        """Return the endpoints that are written out in the job, by the field that holds each."""
        choices = {"model": self.model, "judge": self.judge, "rag.endpoint": self.rag and self.rag.endpoint}
        choices["rag.audit.judge"] = self.rag.audit.judge if self.rag and self.rag.audit else None
        return {role: choice for role, choice in choices.items() if isinstance(choice, ModelEndpoint | RagEndpoint)}

    def files(self) -> dict[tuple[str, str], str]:
        """Return each path or upload id, by its section and key. A suite's key is its name."""
        values = {field: getattr(getattr(self, field[0]), field[1], None) for field in FILE_FIELDS}
        values |= {("suites", suite.name): suite.data for suite in self.suites}
        for name, variant in (self.variants or {}).items():
            values |= {(f"variants.{name}.{section}", key): path for (section, key), path in variant.files().items()}
        return {field: value for field, value in values.items() if value is not None}

    def with_files(self, files: dict[tuple[str, str], str]) -> Self:
        spec = self.model_copy(deep=True)
        for (section, key), value in files.items():
            if spec.variants and section.startswith("variants."):
                name, _, inner = section.removeprefix("variants.").rpartition(".")
                spec.variants[name] = spec.variants[name].with_files({(inner, key): value})
            elif section == "suites":
                next(suite for suite in spec.suites if suite.name == key).data = value
            else:
                setattr(getattr(spec, section), key, value)
        return spec

    def public(self) -> dict[str, Any]:
        """Return what was written, less the secrets, and with each variable's name in place of its value."""
        data = self.model_dump(mode="json", exclude_unset=True, exclude={"webhooks"})
        if self.variants:
            data["variants"] = {name: variant.public() for name, variant in self.variants.items()}
        endpoints = {role: endpoint.public() for role, endpoint in self.inline_endpoints().items()}
        shown: dict[str, Any] = self.to_show(with_endpoints(data, endpoints))
        return shown


def with_endpoints(data: dict[str, Any], endpoints: dict[str, Any]) -> dict[str, Any]:
    """Return a job's data with its inline endpoints replaced."""
    for role, endpoint in endpoints.items():
        key, _, rest = role.partition(".")
        data = data | {key: with_endpoints(data[key], {rest: endpoint}) if rest else endpoint}
    return data


def load_job(path: Path) -> JobSpec:
    """Read a user's own job file: `${VAR}` is expanded, and paths are made absolute."""
    return job_from_data(read_job_file(path), path)


def read_job_file(path: Path) -> dict[str, Any]:
    data = expand(read_yaml(path), str(path))
    if not isinstance(data, dict):
        raise InputError(f"{path}: a job is a set of keys, such as `name`, `model`, `ruler` and `rag`")
    return {"name": path.stem} | data


def job_from_data(data: dict[str, Any], file: Path | None = None) -> JobSpec:
    """Check a user's own job, and make its paths absolute: from the folder of its file, or else the current one."""
    spec = parse(JobSpec, data, str(file or ""))
    folder = file.resolve().parent if file else Path.cwd()
    base = "the job's file" if file else "the current folder"
    spec = spec.with_files({field: _existing(folder, value, field, base) for field, value in spec.files().items()})
    for job in (spec, *(spec.variants or {}).values()):
        for part in (*job.inline_endpoints().values(), *(job.rag.checks if job.rag else ())):
            part.anchor(folder)
    if spec.baseline and (folder / spec.baseline).is_file():
        spec.baseline = str(folder / spec.baseline)
    return spec


def _existing(folder: Path, value: str, field: tuple[str, str], base: str) -> str:
    path = folder / Path(value).expanduser()
    if value and path.exists():
        return str(path)
    if is_upload(value):
        return value
    raise InputError(f"{'.'.join(field)}: {path} does not exist; paths are relative to {base}")
