"""Signing in, and what a session may do."""

from dataclasses import replace
from datetime import timedelta

import pytest
from pydantic import SecretStr
from sqlmodel import select

from leadline.store.keys import create_key, key_digest, revoke_key
from leadline.store.tables import Cached
from tests.api.web.visiting import Visitor
from tests.driving import AUTH, KEY, finish, look, make_job, ruler_job


def new_key(service, *scopes):
    with service.db.write() as session:
        return create_key(session, "a key", scopes)


def is_signed_in(service, token):
    """Asked of another app, as another API process would be."""
    return Visitor(service, cookies={"leadline_session": token}).get("/jobs").url.path == "/jobs"


def test_a_session_holds_no_key_works_in_any_process_and_ends_with_its_key(each_service):
    (key, secret), visitor = new_key(each_service, "read"), Visitor(each_service)
    cookie = visitor.sign_in(secret).history[0].headers["set-cookie"]
    token = visitor.cookies["leadline_session"]
    assert "HttpOnly" in cookie and "SameSite=lax" in cookie and "Secure" not in cookie
    assert secret not in cookie and key.digest not in cookie
    assert is_signed_in(each_service, token) and not is_signed_in(each_service, token + "x")
    with each_service.db.write() as session:
        revoke_key(session, key.id)
    assert not is_signed_in(each_service, token)


def test_a_session_ends_on_signing_out_on_a_change_of_key_and_after_a_week(service):
    visitor = Visitor(service)
    visitor.sign_in(f" LEADLINE_API_KEY={KEY}\n")
    token = visitor.cookies["leadline_session"]
    changed = replace(service, settings=service.settings.model_copy(update={"api_key": SecretStr("another")}))
    assert is_signed_in(service, token) and not is_signed_in(changed, token)
    visitor.submit("/jobs", "/sign-out")
    assert not is_signed_in(service, token)

    visitor.sign_in()
    with service.db.write() as session:
        row = session.exec(select(Cached)).one()
        assert key_digest(KEY).encode() not in row.value
        row.created_at -= timedelta(days=7, seconds=1)
    assert not is_signed_in(service, visitor.cookies["leadline_session"])


def test_signing_in_again_ends_the_session_before_and_the_first_tab_can_still_sign_out(service):
    visitor, stranger = Visitor(service), Visitor(service)
    visitor.sign_in()
    first, first_tab = visitor.cookies["leadline_session"], visitor.read("/jobs").select_one("[name=token]")["value"]
    visitor.sign_in()
    second = visitor.cookies["leadline_session"]
    assert (is_signed_in(service, first), is_signed_in(service, second)) == (False, True)
    forged = stranger.read("/sign-in").select_one("[name=token]")["value"]
    assert [visitor.post("/sign-out", data=data).status_code for data in ({}, {"token": forged})] == [403, 403]
    assert visitor.post("/sign-out", data={"token": first_tab}).url.path == "/sign-in"
    assert not is_signed_in(service, second)


def test_the_cookie_is_secure_over_https(service):
    reply = Visitor(service, base_url="https://testserver").sign_in()
    assert "Secure" in reply.history[0].headers["set-cookie"]


def test_a_wrong_key_and_one_that_may_not_read_are_told_so(service):
    visitor = Visitor(service)
    wrong, blind = visitor.sign_in("wrong"), visitor.sign_in(new_key(service, "ingest")[1])
    assert (wrong.status_code, blind.status_code) == (401, 403)
    assert "not known here" in wrong.text and "lacks the scope" in blind.text


@pytest.mark.parametrize("target", ["//example.invalid", "/\\example.invalid", "https://example.invalid", "/\t/x"])
def test_signing_in_leads_to_no_other_site(service, target):
    assert Visitor(service).sign_in(target=target).history[0].headers["location"] == "/jobs"


def test_no_page_opens_without_a_session_and_the_cookie_opens_no_api_route(service):
    visitor = Visitor(service)
    lists = ["/", "/jobs", "/compare", "/monitors", "/alerts", "/schedules", "/alerts/x", "/schedules/x"]
    jobs = [f"/jobs/x{rest}" for rest in ("", "/samples", "/samples/k", "/evidence/k", "/report.html")]
    monitors = [f"/monitors/x{rest}" for rest in ("", "/answers", "/answers/a")]
    assert {visitor.get(path).url.path for path in (*lists, *jobs, *monitors)} == {"/sign-in"}
    assert visitor.get("/jobs/x/report.csv", headers={"Authorization": "Bearer wrong"}).status_code == 401
    visitor.sign_in()
    assert visitor.get("/v1/jobs").status_code == 401
    assert not [path for path in visitor.get("/openapi.json", headers=AUTH).json()["paths"] if path.startswith("/jobs")]


def test_a_change_needs_the_pages_own_form_and_the_submit_scope(service, model):
    job, reader, admin = make_job(service, ruler_job(model)), Visitor(service), Visitor(service)
    page, cancel = f"/jobs/{job.id}", f"/jobs/{job.id}/cancel"
    assert admin.post("/sign-in", data={"key": KEY}).status_code == 403
    reader.sign_in(new_key(service, "read")[1])
    admin.sign_in()
    assert not reader.read(page).select("main form")
    assert reader.submit(page, cancel).status_code == 403
    others = reader.read(page).select_one("[name=token]")["value"]
    assert [admin.post(cancel, data=data).status_code for data in ({}, {"token": others})] == [403, 403]
    assert look(service, job.id).status == "queued"
    assert "Cancelled" in admin.submit(page, cancel).text
    assert admin.submit(page, f"{page}/retry").url.path == page
    assert finish(service, job.id).verdict == "ship"
