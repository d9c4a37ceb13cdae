"""When something is due: a cron expression in a time zone."""

from datetime import UTC, datetime
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from cronsim import CronSim, CronSimError
from pydantic import Field, field_validator

from leadline.core.shapes import Shape, suggest
from leadline.errors import InputError

_SHORTHANDS = {"@hourly": "0 * * * *", "@daily": "0 0 * * *", "@weekly": "0 0 * * 0", "@monthly": "0 0 1 * *"}
_FIX = "write minute, hour, day of month, month and day of week, such as '0 3 * * *' for 03:00 each day"


class Cron(Shape):
    cron: str = Field(max_length=200)
    timezone: str = Field("UTC", max_length=100)

    @field_validator("cron")
    @classmethod
    def _check_cron(cls, cron: str) -> str:
        fields = _SHORTHANDS.get(cron.strip().lower(), cron).split()
        # Tools disagree on whether a sixth field is seconds or years.
        if len(fields) != 5:
            raise ValueError(f"it needs 5 fields and has {len(fields)}; {_FIX}")
        try:
            next(CronSim(" ".join(fields), datetime.now(UTC)))
        except CronSimError as error:
            raise ValueError(f"{str(error).lower()}; {_FIX}") from None
        except (StopIteration, TypeError, AssertionError):
            raise ValueError(f"no date matches it; {_FIX}") from None
        return " ".join(fields)

    @field_validator("timezone")
    @classmethod
    def _check_timezone(cls, name: str) -> str:
        if name.lower() in _zones():
            return _zones()[name.lower()]
        near = [zone for key, zone in _zones().items() if key.rpartition("/")[2] == name.lower().replace(" ", "_")]
        hint = f"did you mean '{near[0]}'?" if near else suggest(name, _zones().values())
        fix = hint if hint.startswith("did") else "write a name such as UTC or Europe/Berlin"
        raise ValueError(f"unknown time zone {name!r}: {fix}")

    def next_after(self, moment: datetime) -> datetime:
        """Return the first firing later than `moment`, in UTC.

        A fixed time that the clocks skip fires as they jump, and one that they repeat fires the first time.
        """
        zone = UTC if self.timezone == "UTC" else ZoneInfo(self.timezone)
        # From inside a repeated hour, cronsim offers that hour's first pass, which is over.
        for firing in CronSim(self.cron, moment.astimezone(zone)):
            if firing.astimezone(UTC) > moment.astimezone(UTC):
                return firing.astimezone(UTC)
        raise InputError(f"No later date matches '{self.cron}'")


@cache
def _zones() -> dict[str, str]:
    """Return the time zones by their names in lower case. `localtime` would differ from one worker to the next."""
    return {name.lower(): name for name in (available_timezones() | {"UTC"}) - {"localtime"}}
