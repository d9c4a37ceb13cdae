import json
from random import Random

import pytest

import ruler
from ruler.fetching import PINS, download, fetch
from ruler.tokenizer import load_tokenizer


@pytest.fixture(scope="session")
def smol():
    return load_tokenizer("HuggingFaceTB/SmolLM2-135M-Instruct")


@pytest.fixture(scope="session")
def make(smol):
    def make(task, length=4096, index=0, **options):
        return ruler.make_sample(ruler.resolve_task(task), length, index, smol, ruler.Options(**options))

    return make


@pytest.fixture(scope="session")
def wheel(tmp_path_factory):
    """NVIDIA's real wheel, through pip."""
    return download(PINS["wheel"], tmp_path_factory.mktemp("wheel"))


@pytest.fixture(scope="session")
def sums(tmp_path_factory):
    """Questions in MMLU's shape."""
    random = Random(0)
    path = tmp_path_factory.mktemp("sums") / "sums.jsonl"
    with path.open("w") as file:
        for number in range(600):
            terms, answer = [number, *random.choices(range(99), k=random.randint(1, 30))], random.randrange(4)
            choices = [str(sum(terms) + n - answer) for n in range(4)]
            row = {"question": f"What is\n{' plus '.join(map(str, terms))}?", "choices": choices, "answer": answer}
            print(json.dumps(row), file=file)
    return path


@pytest.fixture(scope="session")
def v2_data(tmp_path_factory, wheel, sums):
    folder = tmp_path_factory.mktemp("v2")
    fetch(folder, source=wheel.parent, substitute_mmlu=sums, substitute_hotpotqa=True)
    return folder
