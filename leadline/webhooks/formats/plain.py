"""The event itself, as JSON."""

from leadline.webhooks.formats.base import Format

# A receiver with the wrong secret often answers 400, and will take the same body once that is fixed.
FORMAT = Format(lambda notice: notice.event.model_dump(mode="json"), hopeless=())
