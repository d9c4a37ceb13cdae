import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from rag_eval.errors import DataError
from rag_eval.judges.local import METRICS, LocalJudge
from rag_eval.judges.local.fitted import ERRORS
from rag_eval.judges.local.languages import is_english
from rag_eval.judges.local.words import terms
from rag_eval.records import Answer, Context
from tests.judging import score_one

pytestmark = pytest.mark.slow
RETURNS = "Returns are accepted within 30 days of delivery. Gift cards cannot be refunded."
COMPANY = "Norland was founded in Bergen by Ida Holm. Express shipping is faster than standard shipping."


def answer(text, contexts=(RETURNS, COMPANY), question=None):
    listed = [Context(id=str(number), text=each) for number, each in enumerate(contexts, 1)]
    return Answer(id="a", question=question, answer=text, contexts=listed)


def judged(case, metrics=("faithfulness",), **settings):
    return score_one(case, metrics, LocalJudge(**settings))


@pytest.mark.parametrize(
    ("text", "supported"),
    [
        ("You can return an item within thirty days of its delivery.", True),
        ("Ida Holm started Norland in Bergen.", True),
        ("Gift cards aren't refundable.", True),
        ("Returns are accepted within 60 days of delivery.", False),
        ("Returns are not accepted within 30 days of delivery.", False),
        ("Gift cards can be refunded.", False),
        ("Norland was founded in Oslo by Ida Holm.", False),
        ("Standard shipping is faster than express shipping.", False),
        ("Every order comes with a free umbrella and a lifetime warranty.", False),
    ],
)
def test_paraphrases_pass_and_small_changes_of_fact_do_not(text, supported):
    judgement = judged(answer(text))
    assert judgement.scores == {"faithfulness": supported}
    assert judgement.risk < 0.1 if supported else judgement.risk > 0.25


@pytest.mark.parametrize(("text", "supported"), [("No.", True), ("Yes.", False)])
def test_a_bare_answer_is_read_with_its_question(text, supported):
    assert judged(answer(text, question="Can I get a refund on a gift card?")).scores == {"faithfulness": supported}


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        ("lead-in", [0, 0]),
        ("unit", [0, 0]),
        ("subject", [0.5]),
        ("format", [1, 1]),
        ("marker", [1]),
        ("nonclaim", [1, 1, 1]),
        ("thinking", [1]),
    ],
)
def test_a_claim_is_read_in_its_context(kind, expected):
    rows = map(json.loads, (Path(__file__).parent / "cases" / f"judge-{kind}.jsonl").read_text("utf-8").splitlines())
    cases = (answer(row["answer"], row["contexts"], row["question"]) for row in rows)
    assert [judged(case).scores["faithfulness"] for case in cases] == expected


@pytest.mark.parametrize(
    "context",
    [
        "| Room | Rate | Sleeps |\n|---|---|---|\n| Garden | €90 | 2 |\n| Tower | €140 | 4 |",
        '[{"name": "Garden", "rate": "€90", "sleeps": 2}, {"name": "Tower", "rate": "€140", "sleeps": 4}]',
        "<table><tr><th>Room</th><th>Rate</th></tr><tr><td>Garden</td><td>€90</td></tr>"
        "<tr><td>Tower</td><td>€140</td></tr></table>",
    ],
    ids=["markdown", "json", "html"],
)
def test_a_figure_belongs_to_its_row(context):
    claims = judged(answer("The Tower room costs €140. The Garden room costs €140.", [context])).claims
    assert [claim.supported for claim in claims] == [True, False]


@pytest.mark.parametrize(("date", "supported"), [("4 March 2027", True), ("April 3, 2027", False)])
def test_a_date_is_read_by_its_value(date, supported):
    assert judged(answer(f"The lease ends on {date}.", ["End date: 2027-03-04."])).scores == {"faithfulness": supported}


def test_words_lifted_out_of_a_denial_are_not_supported():
    myth = "It is a myth that goldfish forget everything in three seconds."
    assert judged(answer("Goldfish forget everything in three seconds.", [myth])).scores == {"faithfulness": 0}


def test_each_claim_has_its_place_evidence_and_reason():
    case = answer(
        "Here is the policy:\n- Gift cards cannot be refunded [1].\n- Returns are accepted within 45 days [1]."
    )
    right, wrong = judged(case).claims
    assert case.answer[right.start : right.end] == "Gift cards cannot be refunded [1]."
    assert RETURNS[right.evidence.start : right.evidence.end] == "Gift cards cannot be refunded."
    assert right.probability > 0.9 > 0.5 > wrong.probability
    assert (wrong.evidence.context, wrong.evidence.start) == ("1", 0)
    assert "45" in wrong.reason


@pytest.mark.parametrize("stop", [".", ""], ids=["sentences", "no punctuation"])
def test_evidence_is_found_in_the_middle_of_128k_tokens(stop):
    filler = [
        f"Depot {number} accepted a delivery of {number % 90} crates last spring{stop} " for number in range(10000)
    ]
    text = "".join(filler[:5000]) + RETURNS + " " + "".join(filler[5000:])
    case = answer("Returns are accepted for 30 days after delivery. Returns are accepted within 60 days.", [text])
    right, wrong = judged(case).claims
    assert right.supported
    # Without sentences to compare, the "60 crates" nearby lowers the wrong figure's probability only so far.
    assert not wrong.supported if stop else wrong.probability < right.probability - 0.1
    assert "Returns are accepted" in text[right.evidence.start : right.evidence.end]


def test_a_true_sentence_that_cites_the_wrong_passage_is_faithful_but_miscited():
    judgement = judged(
        answer("Gift cards cannot be refunded [2]. Norland was founded in Bergen by Ida Holm [2]."), METRICS
    )
    assert judgement.scores == {"faithfulness": 1, "citation_precision": 0.5, "citation_recall": 0.5}


def test_a_wrong_pointer_is_not_put_down_to_the_judge_when_only_citations_are_scored():
    miscited = judged(answer("Gift cards cannot be refunded [2]."), ["citation_precision"])
    assert miscited.scores == {"citation_precision": 0}
    assert miscited.errors["citation_precision"].too_low < 0.01


def test_a_look_alike_passage_does_not_save_a_claim_that_its_own_contradicts():
    others = ["Elsewhere, gift cards can be refunded.", "Another Norland was founded in Oslo by Ida Holm."]
    text = "Gift cards can be refunded [1]. Norland was founded in Oslo by Ida Holm [2]."
    claims = judged(answer(text, [RETURNS, COMPANY, *others])).claims
    assert [(claim.supported, claim.evidence.context) for claim in claims] == [(False, "1"), (False, "2")]
    assert claims[1].reason.startswith("The cited passage says otherwise.")


def test_a_contradiction_in_other_words_stands_and_a_silent_passage_does_not_block():
    cited = "If both a project file and a user file exist, they are merged, and the project's values win."
    false, elsewhere = "If a project file exists, the user file is ignored", "Norland was founded in Bergen"
    claims = judged(answer(f"{false} [1]. {elsewhere} [1].", [cited, f"{false}.", COMPANY])).claims
    assert [claim.supported for claim in claims] == [False, True]


def test_a_default_in_brackets_stays_with_its_option():
    options = "- `idle`, the number of idle connections. (Default 20)\n- `total`, all connections. (Default 100)"
    claims = judged(answer("`idle` defaults to 20. `total` defaults to 20.", [options])).claims
    assert [claim.supported for claim in claims] == [True, False]


def test_evidence_with_none_of_the_claims_words_is_found_amid_padding():
    padding = [f"Depot {number} took {number % 90} crates of timber last spring." for number in range(300)]
    source, text = "Physicians at the clinic treat infants at no charge.", "Doctors see babies for free."
    alone, padded = (judged(answer(text, each)).claims[0] for each in ([source], [*padding, source]))
    assert (alone.supported, padded.supported, padded.evidence.context) == (True, True, "301")


def test_its_error_lies_on_both_sides_and_grows_with_the_faults_that_it_finds():
    clean, faulty = (judged(answer(text)).errors["faithfulness"] for text in (RETURNS, "Gift cards can be refunded."))
    assert 0 < min(clean) <= max(clean) < 0.03 < min(faulty)


def test_it_may_be_further_too_low_on_records_than_on_prose():
    contexts = ('{"name": "Tower", "sleeps": 4}', "The Tower room sleeps 4.")
    cases = (answer("The Tower room sleeps 4.", [each]) for each in contexts)
    records, prose = (judged(each, ["faithfulness", "unfaithful_rate"]).errors for each in cases)
    assert records["unfaithful_rate"].too_high > 2 * prose["unfaithful_rate"].too_high


def test_a_score_depends_on_neither_the_batch_nor_the_thread():
    cases = [answer("Returns take 30 days."), answer("Ida Holm founded a company that ships gift cards quickly.")]
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(judged, cases)) == list(map(judged, cases))


@pytest.mark.parametrize("contexts", [[""], []])
def test_nothing_retrieved_supports_nothing(contexts):
    judgement = judged(answer(RETURNS, contexts))
    assert (judgement.scores, judgement.risk) == ({"faithfulness": 0}, 1)


def test_what_cannot_be_judged_gets_no_number():
    abstention = judged(answer("I couldn't find that."), METRICS)
    assert (abstention.scores, abstention.failures, abstention.risk) == ({}, {}, None)
    assert judged(answer("")).failures["faithfulness"].kind == "no_claims"
    assert judged(answer(RETURNS, [None])).failures["faithfulness"].kind == "no_context_text"


@pytest.mark.parametrize(
    ("text", "language"),
    [
        ("Palautukset hyväksytään kolmenkymmenen päivän kuluessa toimituksesta. Lahjakortteja ei hyvitetä.", "Finnish"),
        ("退货期限为三十天。礼品卡不能退款。", "Chinese"),
    ],
)
def test_a_language_in_which_it_was_not_measured_gets_no_number(text, language):
    judgement = judged(answer(text, [text]))
    failure = judgement.failures["faithfulness"]
    assert (judgement.scores, failure.kind) == ({}, "language_unread")
    assert language in failure.message and "LLM" in failure.message


def test_a_measured_language_is_scored_with_a_warning_and_its_own_error():
    source = "Las devoluciones se aceptan en un plazo de treinta días. Las tarjetas de regalo no se pueden reembolsar."
    text = "Se aceptan devoluciones en un plazo de treinta días. Todos los pedidos incluyen un paraguas gratis."
    spanish = judged(answer(text, [source]), ["faithfulness", "unfaithful_rate"])
    assert [claim.supported for claim in spanish.claims] == [True, False]
    assert "not in English" in spanish.warnings[0]
    assert spanish.errors["unfaithful_rate"].too_low > ERRORS["English"].of_rate(1).too_low


def test_an_answer_in_another_language_than_its_sources_gets_no_number():
    judgement = judged(answer("Las tarjetas de regalo no se pueden reembolsar en ningún caso."))
    assert (judgement.scores, judgement.failures["faithfulness"].kind) == ({}, "language_differs")


@pytest.mark.parametrize(
    ("text", "english"),
    [
        ("Los Angeles, São Paulo, El Paso", True),
        ("The café in La Paz serves crème brûlée to visitors.", True),
        ("30 days", True),
        (
            '{"sku": "LMP-204", "price_usd": 39.5, "in_stock": false, "colors": ["black", "red"], "warranty_years": 2}',
            True,
        ),
        ("Die Rückgabe ist innerhalb von 30 Tagen möglich.", False),
        ("Se aceptan devoluciones en un plazo de 30 días.", False),
        ("Возврат возможен в течение 30 дней.", False),
    ],
)
def test_english_is_told_from_other_languages(text, english):
    assert is_english(text) == english


def test_spellings_of_one_number_or_word_agree():
    assert terms("1,000.50 cafés, the 3rd, twelve, 100, 0") == terms("1000.5 cafe 3 12 100.0 0.0")
    assert terms("100 0.5") == ["100", "0.5"]


def test_the_threshold_is_part_of_the_identity():
    assert LocalJudge(threshold=0.9).identity != LocalJudge().identity
    assert judged(answer("Gift cards cannot be refunded."), threshold=0.99999).scores == {"faithfulness": 0}
    with pytest.raises(DataError, match="between 0 and 1"):
        LocalJudge(threshold=90)


def test_a_model_that_cannot_be_loaded_is_named(tmp_path):
    with pytest.raises(DataError, match="cannot load"):
        judged(answer("Returns take 30 days."), model=str(tmp_path))
