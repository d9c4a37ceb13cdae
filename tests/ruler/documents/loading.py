"""Loads a suite as a job would, counting words for tokens."""

from ruler.documents.cases import LoadOptions, Room, choose


class Words:
    name = "words"

    def count(self, texts):
        return [len(text.split()) for text in texts]

    def count_prompt(self, prompt):
        return len((prompt.text or prompt.messages[0]["content"]).split())


def load(module, data, length=8192, samples=100, seed=1, room=None):
    """Return the cases and the labels."""
    benchmark = module.load(LoadOptions(length, data, samples=samples, seed=seed))
    rooms = dict.fromkeys(benchmark.parts, Room(Words(), room or length))
    return list(choose(benchmark, rooms, samples, seed)), "\n".join(benchmark.labels)
