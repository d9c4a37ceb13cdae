"""The periodic work of schedules."""

from workers.driver import Driver


def start(driver: Driver) -> None:
    pass
