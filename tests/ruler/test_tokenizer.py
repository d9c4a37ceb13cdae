import json
from functools import cache

import pytest
from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers, processors, trainers

import ruler
from ruler.errors import RulerError
from ruler.prompt import Prompt
from ruler.sources import v1
from ruler.tokenizer import load_tokenizer

ASKED = {"role": "user", "content": "The magic number for blue-fox is 4821937. What is the magic number for blue-fox?"}
BEGUN = {"role": "assistant", "content": "The magic number for blue-fox is"}
TEMPLATE = (
    "{{ bos_token }}{% for m in messages %}[{{ m.role }}]{% generation %}{{ m.content FILTER }}{% endgeneration %}[end]"
    "{% endfor %}{% if add_generation_prompt %}[assistant]{% if enable_thinking %}<think>{% endif %}{% endif %}"
)


@cache
def trained(style):
    """A small tokenizer built like those of one family of models."""
    tokenizer = Tokenizer(models.Unigram() if style == "unigram" else models.BPE())
    if style == "regex":
        words = Regex(r"[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+")
        bytes_ = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
        tokenizer.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.Split(words, "isolated"), bytes_])
    elif style != "word-spanning":
        breaks = pre_tokenizers.Split(Regex(r"[\n\d]"), "isolated")
        tokenizer.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.Metaspace(prepend_scheme="first"), breaks])
    text = v1.essays()[:20_000].splitlines() + [f"{v1.wording().noise}\n" * 3 + "Document 1234567890:\nVAR X = Y"] * 50
    settings = {"vocab_size": 600, "special_tokens": ["<s>", "<unk>"], "show_progress": False}
    unigram = trainers.UnigramTrainer(unk_token="<unk>", **settings)
    tokenizer.train_from_iterator(text, unigram if style == "unigram" else trainers.BpeTrainer(**settings))
    if style == "sentencepiece":
        # As in Llama 2: the whole text is one word, with a space put before it.
        tokenizer.pre_tokenizer = pre_tokenizers.Sequence([])
        tokenizer.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    if style == "doubled-spaces":
        # Nothing in the vocabulary gives this away: only a trial count does.
        tokenizer.normalizer = normalizers.Replace(". ", ".  ")
    tokenizer.post_processor = processors.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", 0)])
    tokenizer.enable_truncation(16)
    return tokenizer


def folder(path, style="regex", **config):
    trained(style).save(str(path / "tokenizer.json"))
    (path / "tokenizer_config.json").write_text(json.dumps({"bos_token": {"content": "<s>"}} | config))
    return path


def spy(tokenizer, monkeypatch):
    """The texts that the tokenizer is given from now on."""
    texts, count, count_prompt = [], tokenizer.count, tokenizer.count_prompt
    monkeypatch.setattr(tokenizer, "count", lambda batch: texts.extend(batch) or count(batch))
    monkeypatch.setattr(tokenizer, "count_prompt", lambda p: texts.append(tokenizer.render(p)) or count_prompt(p))
    return texts


def test_counts_are_those_that_vllm_gives(smol):
    assert smol.count_prompt(Prompt([ASKED])) == 57
    assert smol.count_prompt(Prompt([ASKED, BEGUN])) == 65
    assert smol.count(["Hello long context world", ""]) == [4, 0]


@pytest.mark.parametrize(("text_filter", "ending"), [("", "] So: "), ("| trim", "]So:")])
def test_a_begun_answer_is_left_open(text_filter, ending, tmp_path):
    tokenizer = load_tokenizer(folder(tmp_path, chat_template=TEMPLATE.replace("FILTER", text_filter)))
    messages = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": " So: "}]
    assert tokenizer.render(Prompt(messages)) == "<s>[user]Hi[end][assistant" + ending


def test_a_template_file_wins_and_takes_options(tmp_path):
    (folder(tmp_path, chat_template="old") / "chat_template.jinja").write_text(TEMPLATE.replace("FILTER", ""))
    plain, thinking = load_tokenizer(tmp_path), load_tokenizer(tmp_path, template_options={"enable_thinking": True})
    assert thinking.render(Prompt([ASKED])) == plain.render(Prompt([ASKED])) + "<think>"


def test_bare_text_gets_the_bos_that_a_server_adds_and_is_never_truncated(tmp_path):
    tokenizer = load_tokenizer(folder(tmp_path))
    assert tokenizer.count_prompt(Prompt(text="a " * 99)) == tokenizer.count(["a " * 99])[0] + 1 > 99
    with pytest.raises(RulerError, match=r"no chat template.*base"):
        tokenizer.count_prompt(Prompt([ASKED]))


@pytest.mark.parametrize(
    ("template", "message"),
    [
        ("{{ raise_exception('roles must alternate') }}", "refused the prompt: roles must alternate"),
        ("{{ messages.append(1) }}", "refused the prompt: .*unsafe"),
        ("{% for %}", "cannot be read"),
        ("{{ messages[0].content }}", "drops a begun answer"),
    ],
)
def test_a_bad_template_is_explained(template, message, tmp_path):
    with pytest.raises(RulerError, match=message):
        load_tokenizer(folder(tmp_path, chat_template=template)).count_prompt(Prompt([ASKED, BEGUN]))


def test_a_bad_folder_is_explained(tmp_path):
    with pytest.raises(RulerError, match=r"has no tokenizer\.json"):
        load_tokenizer(tmp_path)
    with pytest.raises(RulerError, match="is not a folder"):
        load_tokenizer(tmp_path / "missing")
    (tmp_path / "tokenizer.json").write_text("{")
    with pytest.raises(RulerError, match="cannot be read"):
        load_tokenizer(tmp_path)


@pytest.mark.parametrize("style", ["regex", "sentencepiece", "unigram", "doubled-spaces", "word-spanning"])
def test_counts_are_exact_whether_or_not_pieces_add_up(style, tmp_path, monkeypatch):
    tokenizer = load_tokenizer(folder(tmp_path, style, chat_template=TEMPLATE.replace("FILTER", "")))
    encoded = spy(tokenizer, monkeypatch)
    for index in range(2):
        encoded.clear()
        sample = ruler.make_sample(ruler.TASKS["niah_single_2"], 10_000, index, tokenizer, ruler.Options())
    assert (sum(map(len, encoded)) < len(sample.text) / 5) == (style in ("regex", "sentencepiece", "unigram"))
    assert tokenizer.count_prompt(sample.prompt) == sample.prompt_tokens
    for name in ("niah_multikey_2", "vt", "cwe", "fwe", "qa_1"):
        sample = ruler.make_sample(ruler.TASKS[name], 6000, 1, tokenizer, ruler.Options())
        assert tokenizer.count_prompt(sample.prompt) == sample.prompt_tokens <= 6000 - sample.max_tokens


def test_adding_up_encodes_a_small_part_of_the_output(smol, make, monkeypatch):
    make("niah_multiquery", 65536, 0)
    encoded = spy(smol, monkeypatch)
    sample = make("niah_multiquery", 65536, 1)
    assert 0 < sum(map(len, encoded)) < len(sample.text) / 20
