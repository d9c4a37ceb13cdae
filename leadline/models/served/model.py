"""A model behind an OpenAI-compatible server."""

import threading
from typing import Any

from leadline.config.endpoints import ModelEndpoint
from leadline.models.base import SERVER, ModelInfo, Reply, Request
from leadline.models.connection import Connection
from leadline.models.refusals import StatusError
from leadline.models.replies import output_limit
from leadline.models.served.chat import ServerTokenizer, generate
from leadline.models.served.probe import probe
from leadline.models.tokenizers import served_tokenizer
from ruler.prompt import Tokenizer


class ServedModel:
    def __init__(self, connection: Connection, endpoint: ModelEndpoint, info: ModelInfo | None, guarded: bool) -> None:
        self._connection, self._endpoint, self._info, self._guarded = connection, endpoint, info, guarded
        self._probing = threading.Lock()
        self._learned: dict[str, Any] = {}
        """What its refusals have shown since the probe."""

    def describe(self) -> ModelInfo:
        with self._probing:
            self._info = self._info or probe(self._connection, self._endpoint, self._guarded)
            return self._info

    def tokenizer(self) -> Tokenizer:
        info = self.describe()
        if info.tokenizer == SERVER:
            return ServerTokenizer(self._connection, self._endpoint, info)
        return served_tokenizer(info, self._endpoint, self._guarded)

    def complete(self, request: Request) -> Reply:
        learned = dict(self._learned)
        while True:
            info = self.describe().model_copy(update=learned)
            try:
                reply = generate(self._connection, self._endpoint, info, request).reply
            except StatusError as error:
                if not (change := _what_to_change(info, request, error)):
                    raise
                learned |= change
            else:
                # Only a change that worked is kept, since the fault may have been this prompt's alone.
                self._learned = self._learned | learned
                return reply


def _what_to_change(info: ModelInfo, request: Request, error: StatusError) -> dict[str, Any]:
    # Few servers list how much a model may write, but all say so when asked for more.
    if cap := error.output_cap(output_limit(info, request)):
        return {"max_output_tokens": cap}
    # Not every server says that it is the schema that it refuses.
    if request.schema and info.can_schema and error.is_invalid:
        return {"can_schema": False} if info.loose_schema else {"loose_schema": True}
    return {}
