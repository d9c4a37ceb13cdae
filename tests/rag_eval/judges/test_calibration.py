import numpy as np
import pytest
from sklearn.metrics import cohen_kappa_score, roc_auc_score

from rag_eval.errors import DataError
from rag_eval.judges.base import Claim, Judgement
from rag_eval.judges.calibration import Labelled, auc, calibrate


def local(probability):
    claim = Claim(text="x", supported=probability >= 0.5, probability=probability)
    return Judgement(scores={"faithfulness": float(claim.supported)}, claims=[claim], risk=1 - probability)


def test_figures_match_scikit_learn():
    random = np.random.default_rng(1)
    faithful = random.random(80) < 0.6
    chances = np.clip(random.normal(0.4 + 0.3 * faithful, 0.2), 0, 1).round(1)
    result = calibrate([Labelled(local(chance), faithful[at], at) for at, chance in enumerate(chances)])
    assert result.auc.value == pytest.approx(roc_auc_score(faithful, chances), abs=1e-6)
    assert result.current.kappa.value == pytest.approx(cohen_kappa_score(faithful, chances >= 0.5), abs=1e-6)
    assert result.current.agreement.value == pytest.approx(np.mean(faithful == (chances >= 0.5)))


def test_a_lenient_judge_gets_a_threshold_in_the_middle_of_the_gap():
    result = calibrate([Labelled(local(0.9 if at % 2 else 0.7), bool(at % 2), at) for at in range(20)])
    assert (result.threshold, result.threshold_on) == (0.81, "claim_probability")
    assert (result.current.kappa.value, result.suggested.kappa.value) == (0, 1)
    assert result.suggested.kappa.low < 0.9


def test_a_judge_without_probabilities_gets_a_threshold_on_faithfulness():
    claims = [Claim(text="x", supported=True)]
    judgements = [Judgement(scores={"faithfulness": 0.8 if at % 2 else 0.4}, claims=claims) for at in range(10)]
    result = calibrate([Labelled(each, bool(at % 2), "one question") for at, each in enumerate(judgements)])
    assert (result.threshold, result.threshold_on) == (0.61, "faithfulness")


def test_a_threshold_fitted_to_noise_is_not_credited():
    random = np.random.default_rng(0)
    result = calibrate([Labelled(local(random.random()), bool(at % 2), at) for at in range(60)])
    assert result.suggested.kappa.low < 0


def test_copies_of_one_answer_do_not_narrow_the_interval():
    random = np.random.default_rng(2)
    bad, risks = np.arange(40) % 2 == 0, random.random(40)
    once = auc(bad, risks, range(40))
    copied = auc(np.tile(bad, 5), np.tile(risks, 5), list(range(40)) * 5)
    assert copied.high - copied.low > 0.9 * (once.high - once.low)


@pytest.mark.parametrize("count", [0, 9])
def test_labels_of_one_kind_are_refused(count):
    with pytest.raises(DataError, match="at least 2 of each"):
        calibrate([Labelled(local(0.9), True, at) for at in range(count)])
