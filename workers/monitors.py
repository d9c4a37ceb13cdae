"""The periodic work of monitors."""

from workers.driver import Driver


def start(driver: Driver) -> None:
    pass
