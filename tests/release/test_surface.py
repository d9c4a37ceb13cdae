"""What programs were written against is still there. Adding to it is allowed."""

import json

import pytest

from tests.release import story, surface


def released(release, name):
    return json.loads(story.load(release, f"{name}.json.gz"))


@pytest.mark.parametrize("release", story.RELEASES)
def test_commands_keep_their_flags_and_arguments(release):
    commands, promised = surface.commands(), released(release, "surface")["commands"]
    assert set(promised) <= set(commands)
    for name, flags in promised.items():
        before, now = _by_spelling(flags), _by_spelling(commands[name])
        assert set(before) <= set(now), name
        for spelling, flag in now.items():
            old = before.get(spelling, flag | {"required": False})
            assert flag["required"] <= old["required"], (name, spelling)
            assert flag["takes_value"] == old["takes_value"] and flag["repeats"] >= old["repeats"], (name, spelling)


def _by_spelling(flags):
    """An argument goes by its position."""
    arguments = dict(enumerate(flag for flag in flags if not flag["spellings"]))
    return arguments | {spelling: flag for flag in flags for spelling in flag["spellings"]}


@pytest.mark.parametrize("release", story.RELEASES)
def test_settings_keep_their_names(release):
    assert set(released(release, "surface")["settings"]) <= set(surface.settings())


def test_routes_take_and_give_all_that_they_did(http):
    offered_now, required_now = surface.api_terms(http.get("/openapi.json").json())
    for release in story.RELEASES:
        offered, required = surface.api_terms(released(release, "openapi"))
        choices = {(place, term) for place, term in offered if term.startswith("may be")}
        widened = {(place, term) for place, term in choices if (place, "string") in offered_now}
        assert not sorted(offered - offered_now - widened), release
        places = {place for place, _ in offered}
        assert not sorted((place, term) for place, term in required_now - required if place in places), release
