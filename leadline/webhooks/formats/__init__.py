"""The forms that a webhook's body can take. A new one is a file here and a line below."""

from leadline.webhooks.formats import alertmanager, pagerduty, plain, slack

FORMATS = {
    "json": plain.FORMAT,
    "slack": slack.FORMAT,
    "pagerduty": pagerduty.FORMAT,
    "alertmanager": alertmanager.FORMAT,
}
