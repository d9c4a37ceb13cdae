"""The kinds of outbox message that this package delivers."""

from leadline.store.outbox import Courier

COURIERS: dict[str, Courier] = {}
