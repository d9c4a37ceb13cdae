"""The error for input that cannot be used."""


class DataError(ValueError):
    """One or more faults in a user's data. Each names its place, its cause and the fix."""

    def __init__(self, *faults: str) -> None:
        super().__init__("\n".join(faults))
        self.faults = faults


class NoRowsError(DataError):
    """The path or sheet that was given for the rows leads nowhere."""
