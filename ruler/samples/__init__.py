"""Turns a task into prompts of an exact length."""

from ruler.samples.making import Sample, group_size, make_group, make_sample, shared_prefix_tokens

__all__ = ["Sample", "group_size", "make_group", "make_sample", "shared_prefix_tokens"]
