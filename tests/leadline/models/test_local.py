import threading

import pytest

from leadline.config.endpoints import ModelEndpoint
from leadline.errors import InputError
from leadline.models import open_model
from leadline.models.base import ModelError, ModelInfo, Request
from ruler.prompt import Prompt

pytestmark = pytest.mark.slow
ENDPOINT = ModelEndpoint(local="HuggingFaceTB/SmolLM2-135M-Instruct")


def test_it_continues_an_answer_and_reuses_the_prompt():
    model = open_model(ENDPOINT)
    text = "The tide is low. " * 50 + "The magic number for blue-fox is 482. What is the magic number for blue-fox?"
    prompt = Prompt(
        [{"role": "user", "content": text}, {"role": "assistant", "content": "The magic number for blue-fox is"}]
    )
    first, second = (model.complete(Request(prompt, 4)) for _ in range(2))
    assert first.text == " 482"
    assert (second.text, second.cached_tokens) == (first.text, 256)
    assert first.prompt_tokens == model.tokenizer().count_prompt(prompt)
    assert model.describe().window == 8192


def test_a_seed_repeats_a_sample():
    requests = [Request(Prompt(text="Once"), 3, temperature=2, top_p=0.95, seed=seed) for seed in (1, 1, 2)]
    first, again, other = map(open_model(ENDPOINT).complete, requests)
    assert first.text == again.text != other.text
    assert first.cut_off


def test_a_stop_and_a_long_prompt_are_faults():
    stop = threading.Event()
    stop.set()
    for model, text, kind in (
        (open_model(ENDPOINT, stop=stop), "Once", "stopped"),
        (open_model(ENDPOINT), "a " * 9000, "too_long"),
    ):
        with pytest.raises(ModelError) as caught:
            model.complete(Request(Prompt(text=text), 3))
        assert caught.value.kind == kind


def test_a_folder_with_no_model_is_named(tmp_path):
    with pytest.raises(InputError, match="neither a model's folder"):
        open_model(ModelEndpoint(local=str(tmp_path))).describe()


def test_a_repositorys_code_is_not_run(tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "mine", "auto_map": {"AutoConfig": "mine.Config"}}')
    (tmp_path / "mine.py").write_text("raise SystemExit")
    with pytest.raises(InputError, match="cannot be run here"):
        open_model(ModelEndpoint(local=str(tmp_path)), info=ModelInfo(name="mine", server="local")).complete(
            Request(Prompt(text="Once"), 1)
        )
