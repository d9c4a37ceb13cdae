"""Each test imports torch for itself, so that a run which leaves them out does not wait for it."""

import pytest

from rag_eval.errors import DataError
from rag_eval.judges.local.entailment import entailment

pytestmark = pytest.mark.slow
TINY = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4, "intermediate_size": 64, "vocab_size": 50}
V3 = {"relative_attention": True, "position_buckets": 256, "share_att_key": True, "pos_att_type": ["p2c", "c2p"]}


@pytest.mark.parametrize("length", [3, 16, 141, 512])
def test_the_fast_forward_pass_equals_that_of_transformers(length):
    import torch
    import transformers

    from rag_eval.judges.local import deberta

    torch.manual_seed(0)
    config = transformers.DebertaV2Config(
        **TINY,
        **V3,
        position_biased_input=False,
        norm_rel_ebd="layer_norm",
        pooler_hidden_size=32,
        initializer_range=0.3,
    )
    model = transformers.DebertaV2ForSequenceClassification(config).eval()
    ids = torch.randint(1, 50, (1, length))
    assert deberta.fits(config)
    with torch.inference_mode():
        expected = model(ids).logits[0]
        assert torch.allclose(deberta.FastDeberta(model, 512, quantised=False)(ids[0].tolist()), expected, atol=1e-4)
        rounded = deberta.FastDeberta(model, 512)(ids[0].tolist())
        assert 0 < (rounded - expected).norm() < 0.1 * expected.norm()


def saved(folder, labels):
    import torch
    import transformers

    config = transformers.BertConfig(**TINY, id2label=dict(enumerate(labels)))
    model = transformers.BertForSequenceClassification(config)
    model.classifier.weight.data.zero_()
    model.classifier.bias.data = torch.tensor([0.0, 3.0])
    model.save_pretrained(folder)
    vocabulary = {token: number for number, token in enumerate(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"])}
    transformers.BertTokenizer(vocab=vocabulary).save_pretrained(folder)
    return str(folder)


@pytest.mark.parametrize(("labels", "odds"), [(["other", "ENTAILMENT"], 3), (["entailment", "not_entailment"], -3)])
def test_any_nli_model_is_read_by_its_own_labels(tmp_path, labels, odds):
    assert entailment(saved(tmp_path, labels), "long " * 2000, "lone surrogate \ud800") == odds


def test_a_model_without_an_entailment_label_is_refused(tmp_path):
    with pytest.raises(DataError, match="negative, positive"):
        entailment(saved(tmp_path, ["negative", "positive"]), "a", "b")
