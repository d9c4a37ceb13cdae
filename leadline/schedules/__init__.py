"""Jobs that run by the clock, and the alerts that their runs raise."""
