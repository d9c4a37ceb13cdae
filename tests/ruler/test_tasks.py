import pytest

import ruler
from ruler.errors import RulerError
from tests.standins.ruler_solver import solve

VARIANTS = [
    {"task": "niah_multikey_1", "keys": 64},
    {"task": "niah_multiquery", "queries": 8, "values": 2, "value_type": "uuids", "haystack": "noise"},
    {"task": "niah_multikey_2", "key_type": "numbers", "value_type": "words", "values": 3},
    {"task": "vt", "chains": 3, "hops": 12},
    {"task": "cwe", "common_repeats": 5, "rare_repeats": 4},
    {"task": "fwe", "alpha": 1.2},
    {"task": "fwe", "alpha": 4},
    {"task": "qa_1", "placed": True},
]


def test_the_suites():
    assert {name: len(tasks) for name, tasks in ruler.SUITES.items()} == {"quick": 4, "v1": 13, "v2": 12}
    assert not any(ruler.resolve_task(name).variant for names in ruler.SUITES.values() for name in names)
    assert all(ruler.resolve_task(name).variant for name in ("niah_smoke", "niah_three", "qa_1_placed", "qa_2_placed"))


def test_tasks_survive_json_and_can_be_hashed():
    tasks = [*ruler.TASKS.values(), *map(ruler.resolve_task, VARIANTS)]
    assert [ruler.Task.model_validate_json(task.model_dump_json()) for task in tasks] == tasks
    assert {ruler.Task.model_validate(task.model_dump(mode="json")) for task in tasks} == set(tasks)


@pytest.mark.parametrize("entry", VARIANTS)
def test_a_variant_is_labelled_solvable_and_has_room_for_its_answer(entry, make, smol):
    task, sample = ruler.resolve_task(entry), make(entry, 8192, 1)
    reply = solve(sample.text)
    assert task.variant and task.name not in ruler.TASKS
    assert smol.count_prompt(sample.prompt) == sample.prompt_tokens <= 8192 - sample.max_tokens
    assert smol.count([reply])[0] <= sample.max_tokens
    assert ruler.score(task, sample, reply).strict == 1


def test_names():
    assert ruler.resolve_task({"task": "vt", "hops": 8}).name == "vt.hops-8"
    assert ruler.resolve_task({"task": "vt", "hops": 8, "name": "long-chain"}).name == "long-chain"
    assert ruler.resolve_task({"task": "vt", "hops": 4}) == ruler.TASKS["vt"]


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("niah_multikey2", "Did you mean niah_multikey_2?"),
        ("zzz", "The tasks are niah_single_1, "),
        (7, "A task is a name"),
        ({"hops": 3}, "A task is a name"),
        ({"task": "vt", "hop": 3}, "no knob 'hop'. Did you mean hops?"),
        ({"task": "vt", "hops": 10**9}, "vt, hops: .* less than or equal to 32"),
        ({"task": "vt", "hops": True}, "vt, hops: .* integer"),
        ({"task": "fwe", "alpha": float("nan")}, "fwe, alpha"),
        ({"task": "cwe", "rare_repeats": 30}, "common_repeats must be more than rare_repeats"),
        ({"task": "niah_multivalue", "keys": 200}, "keys times values may be at most 256"),
        ({"task": "niah_single_1", "v2": True}, "no knob 'v2'"),
        ({"task": "mk_niah_basic", "keys": 2}, "It has none"),
        ({"task": "vt", "hops": 8, "name": "vt"}, "name of a built-in task"),
        ({"task": "vt", "name": "a\nb"}, "1 to 64 letters"),
    ],
)
def test_a_bad_task_is_explained(entry, message):
    with pytest.raises(RulerError, match=message):
        ruler.resolve_task(entry)
