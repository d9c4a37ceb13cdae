"""Replies of a model whose `revision` is declared, kept under a hash of everything that shapes them."""

from dataclasses import asdict, replace

from pydantic import TypeAdapter

from leadline.config.endpoints import ModelEndpoint
from leadline.models.base import ModelInfo, Reply, Request
from leadline.store import blobs
from leadline.store.database import Database

_REPLY = TypeAdapter(Reply)
_SHAPE_NO_REPLY = {"api_key", "ca_file", "concurrency", "timeout", "price", "tokens_per_minute"}
_SAME_WHEN_UNSET = ("max_output_tokens", "forced_sampling", "loose_schema", "answers_as")
"""Left out of the key unless they are set, so that replies stored without them are still found."""


def model_key(endpoint: ModelEndpoint, info: ModelInfo) -> str:
    """Hash all that shapes a model's replies. Two servers may give one name to different weights."""
    settings = endpoint.model_dump(mode="json", exclude=_SHAPE_NO_REPLY)
    found = info.model_dump(exclude={"notes", "request_limit", "tokens_per_minute"})
    parts = [{k: v for k, v in part.items() if v or k not in _SAME_WHEN_UNSET} for part in (settings, found)]
    return blobs.digest(parts)


def reply_key(endpoint: ModelEndpoint, info: ModelInfo, request: Request) -> str:
    return f"reply:{blobs.digest([model_key(endpoint, info), asdict(replace(request, session=None))])}"


def keep_reply(db: Database, key: str, reply: Reply, job_id: str) -> None:
    blobs.Cache(db, job_id=job_id).put_many({key: _REPLY.dump_json(reply)})


def find_reply(db: Database, key: str) -> Reply | None:
    """Return a stored reply, with no token counts, as it costs this job nothing."""
    stored = blobs.Cache(db).get_many([key]).get(key)
    if stored is None:
        return None
    reply = _REPLY.validate_json(stored)
    return replace(reply, reused=True, prompt_tokens=None, completion_tokens=None, cached_tokens=None)
