"""Faults that the user can mend. The command line exits 2 on them, and the API answers 4xx."""


class InputError(ValueError):
    """Bad input or set-up. The message names the cause and the mend."""


class NotFoundError(InputError):
    """An id or a name that the store does not hold."""


class ConflictError(InputError):
    """A request that the present state does not allow."""


class LimitError(InputError):
    """A request that would be fine later, when there is room."""
