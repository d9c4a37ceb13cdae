"""Why a trace gives no answer. A message never holds the trace's text."""


class UnmappedError(Exception):
    """The trace is not as the mapping says."""

    kind = "unmapped"


class IncompleteError(UnmappedError):
    """A span is missing, and may yet arrive."""

    kind = "incomplete_trace"


class FailedRequestError(UnmappedError):
    """The application raised an error, and gave no answer."""

    kind = "failed_request"


class OtherTraceError(UnmappedError):
    """It is of something else, such as a health check or the building of an index."""

    kind = "other_trace"
