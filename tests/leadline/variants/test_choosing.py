from leadline.core import stats
from leadline.core.stats import Figure
from leadline.evaluations.base.series import Entry
from leadline.results.candidates import recommend
from leadline.variants.choosing import Candidate, Quality, by_key, exits, make_rule
from leadline.variants.shapes import VariantView
from leadline.variants.spec import Recommend
from tests.simulations.variants import gated_candidate


def candidate(name, wrong, tokens, verdict="ship", n=1000, sign=1, **view):
    """`wrong` holds the questions that score 0."""
    scores = [float(at not in wrong) for at in range(n)]
    entries = by_key(Entry(str(at), score, str(at)) for at, score in enumerate(scores))
    held_by = [] if verdict == "ship" else ["faithfulness"]
    shown = VariantView(name=name, verdict=verdict, held_by=held_by, tokens=Figure(value=tokens, n=n), **view)
    return Candidate(shown, {"correctness": Quality(stats.mean(scores), entries, sign)})


def choice(*candidates, **wanted):
    return recommend(candidates, Recommend(**wanted))


def test_the_cheapest_within_the_margin_is_chosen():
    small, middle, large = (
        candidate("s", range(200), 100),
        candidate("m", range(105), 200),
        candidate("l", range(100), 860),
    )
    made = choice(small, middle, large)
    assert (made.variant, made.best, made.decided, made.more_samples) == ("m", "l", True, None)
    assert "at 23% of the tokens" in made.reason
    assert (small.view.against_best.value, large.view.against_best.value) == (-0.1, None)
    assert choice(small, middle, large, margin=0.2).variant == "s"


def test_intervals_allow_for_the_number_of_comparisons():
    def width(others):
        ours = candidate("a", range(50, 200), 100)
        choice(ours, *(candidate(str(n), range(100), 900) for n in range(others)))
        return ours.view.against_best.high - ours.view.against_best.low

    assert 1.5 < width(7) / width(1) < 1.7


def test_few_questions_leave_it_undecided_and_the_advice_decides_it():
    def made(n):
        return choice(candidate("a", range(0, n, 10), 100, n=n), candidate("b", range(1, n, 10), 500, n=n))

    few = made(50)
    assert (few.variant, few.decided) == ("a", False)
    assert f"about {few.more_samples:,} more questions" in few.reason
    assert (made(few.more_samples + 50).decided, made(few.more_samples // 2).decided) == (True, False)


def test_a_variant_that_fails_the_gate_neither_wins_nor_sets_the_bar():
    made = choice(candidate("slow", (), 50, "fix"), candidate("fine", range(200), 100))
    assert (made.variant, made.best, made.decided) == ("fine", "fine", True)


def test_a_cheaper_variant_that_may_yet_pass_leaves_it_open():
    made = choice(candidate("open", range(100), 50, "inconclusive"), candidate("fine", range(100), 100))
    assert (made.variant, made.decided, made.more_samples) == ("fine", False, None)
    assert "open is inconclusive" in made.reason


def test_the_nearest_rival_is_named_first():
    far, near, best = (candidate(f"k{k}", range(wrong), 100 * k, n=100) for k, wrong in ((1, 17), (2, 14), (4, 10)))
    reason = choice(far, near, best).reason
    assert "k2 is cheaper, and may be within 0.03 of the best. Nor does it rule out k1." in reason


def test_it_is_said_when_the_best_is_the_cheapest():
    assert "none of them is cheaper" in choice(candidate("a", (), 100), candidate("b", range(99), 200)).reason


def test_it_is_said_when_none_passes():
    made = choice(candidate("a", (), 1, "fix"), candidate("b", (), 2, "inconclusive"))
    assert (made.variant, made.reason) == (None, "No variant passes the gate. All are blocked by faithfulness.")


def test_the_user_says_what_cheap_means():
    lean = candidate("lean", range(100), 100, latency_ms=Figure(value=900))
    quick = candidate("quick", range(100), 500, latency_ms=Figure(value=200))
    assert [choice(lean, quick, cheapest=way).variant for way in (None, "latency")] == ["lean", "quick"]


def test_with_no_price_the_best_is_chosen_and_that_is_said():
    made = choice(candidate("a", range(110), None), candidate("b", range(100), 500))
    assert (made.variant, made.cheapest) == ("b", None)
    assert "not known" in made.reason


def test_a_rate_of_faults_is_best_when_lowest():
    faulty, sound = candidate("faulty", range(800), 100, sign=-1), candidate("sound", range(990), 500, sign=-1)
    assert choice(faulty, sound).variant == "sound"
    assert faulty.view.against_best.value == 0.19


def steps(wrong_by_k, **more):
    settings = [{"rag.endpoint.body.top_k": k} | more for k in wrong_by_k]
    named = zip(wrong_by_k.items(), settings, strict=True)
    return [candidate(f"k{k}{more or ''}", range(wrong), 200 * k, settings=own) for (k, wrong), own in named]


def test_the_point_past_which_more_context_stops_helping():
    other_model = steps({2: 500, 32: 400}, model="small")
    found = choice(*steps({16: 200, 2: 300, 4: 105, 8: 100}), *other_model).context
    assert (found.variant, found.steps, found.decided) == ("k4", ["k2", "k4", "k8", "k16"], True)
    assert "from k16 it falls" in found.message


def test_more_context_may_still_help():
    found = choice(*steps({2: 300, 4: 200, 8: 100})).context
    assert (found.variant, found.decided) == (None, True)
    assert "still helps at k8" in found.message


def test_nothing_is_said_of_context_where_models_differ():
    assert choice(candidate("small", (), 100), candidate("large", (), 900)).context is None


def test_a_race_drops_the_worse_and_the_dearer_and_keeps_the_close():
    field = [
        candidate("poor", range(60), 100, n=100),
        candidate("close", [*range(10), *range(90, 100)], 150, n=100),
        candidate("good", range(17), 200, n=100),
        candidate("dear", range(17), 900, n=100),
    ]
    assert {name: out.beaten_by for name, out in exits(field, make_rule(Recommend(), field))} == {
        "poor": "good",
        "dear": "good",
    }


def test_the_best_of_many_near_the_threshold_must_clear_it_by_more_than_luck():
    def field(*rights):
        return choice(*(gated_candidate(place, [1] * right + [0] * (50 - right)) for place, right in enumerate(rights)))

    assert field(37, *range(28, 34), *range(29, 34)).variant is None
    assert field(44, *range(28, 34), *range(29, 34)).variant == "0"
    assert field(37, 10, 12).variant == field(37, 36, 36).variant == "0"


def test_one_job_with_no_token_counts_does_not_hide_the_cheaper_of_two_equals():
    prices = {"dear": 900, "cheap": 100, "uncounted": None}
    made = choice(*(candidate(name, range(100), n, context=Figure(value=500)) for name, n in prices.items()))
    assert (made.variant, made.cheapest) == ("cheap", "tokens")
    assert "not known for uncounted" in made.reason
