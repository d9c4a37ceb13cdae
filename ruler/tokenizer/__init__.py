"""A model's own tokenizer and chat template, read as data: no code from the model's repository is run."""

from ruler.tokenizer.local import LocalTokenizer, load_tokenizer

__all__ = ["LocalTokenizer", "load_tokenizer"]
