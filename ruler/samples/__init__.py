"""Turns a task into prompts of an exact length."""

from ruler.samples.making import Sample, computed_share, group_size, make_group, make_sample

__all__ = ["Sample", "computed_share", "group_size", "make_group", "make_sample"]
