"""Who sees and does what, on a server with tokens."""

import pytest

from optsweep_core.storage import sessions, tokens
from tests.support import stored


def as_user(guarded, name, **headers):
    cookie = sign_in(guarded, guarded.secrets[name]).headers["set-cookie"].partition(";")[0]
    return {"Accept": "text/html", "Cookie": cookie, **headers}


def sign_in(guarded, token, target="/", **headers):
    reply = guarded.http.post(
        "/sign-in", params={"next": target}, data={"token": token}, headers=headers
    )
    guarded.http.cookies.clear()
    return reply


@pytest.mark.parametrize("path", ["/", "/sweeps/1/status", "/runs/1", "/datasets", "/docs", "/new"])
def test_a_stranger_is_sent_to_sign_in(guarded, path):
    reply = guarded.http.get(path, headers={"Accept": "text/html"})
    assert reply.headers["location"].startswith("/sign-in?next=")


def test_a_wrong_token_is_refused_and_not_echoed(guarded):
    reply = sign_in(guarded, "osw_wrong")
    assert (reply.status_code, reply.headers.get("set-cookie")) == (403, None)
    assert "unknown or revoked" in reply.text
    assert "osw_wrong" not in reply.text


def test_the_cookie_is_hidden_from_scripts_and_secure_under_https(guarded):
    token = f" {guarded.secrets['owner']}\n"
    plain = sign_in(guarded, token).headers["set-cookie"].split("; ")
    assert {"HttpOnly", "SameSite=lax"} <= set(plain)
    assert "Secure" not in plain
    proxied = sign_in(guarded, token, Origin=guarded.url.replace("http", "https"))
    assert "Secure" in proxied.headers["set-cookie"].split("; ")


@pytest.mark.parametrize(
    "target", ["//x.invalid", "/\\x.invalid", "/\t/x.invalid", "https://x.invalid", "/sign-out", ""]
)
def test_signing_in_never_leads_off_the_site(guarded, target):
    assert sign_in(guarded, guarded.secrets["owner"], target).headers["location"] == "/"


def is_signed_in(guarded, headers):
    return guarded.http.get("/workers", headers=headers).status_code == 200


def test_the_cookie_is_not_the_token_and_only_pages_take_it(guarded):
    headers, token = as_user(guarded, "root"), guarded.secrets["root"]
    name, secret = headers["Cookie"].split("=")
    sweep = stored.accept(guarded.db)

    assert token not in secret
    assert secret not in str(guarded.sql("SELECT * FROM sessions"))
    assert is_signed_in(guarded, headers)
    assert guarded.http.get(f"/sweeps/{sweep}/runs.csv", headers=headers).is_success
    for path in ("/v1/sweeps", f"/v1/sweeps/{sweep}/runs.csv", "/metrics"):
        assert guarded.http.get(path, headers=headers | {"Accept": "*/*"}).status_code == 401
    opened = guarded.http.get(f"/v1/sweeps/{sweep}/runs.csv", headers=headers)
    assert opened.headers["location"] == f"/sign-in?next=%2Fsweeps%2F{sweep}%2Fruns.csv"
    assert not is_signed_in(guarded, {"Authorization": f"Bearer {secret}"})
    assert not is_signed_in(guarded, {"Cookie": f"{name}={token}; optsweep_token={token}"})


def test_signing_out_ends_that_session_alone(guarded):
    leaving, staying = as_user(guarded, "owner"), as_user(guarded, "owner")

    guarded.http.post("/sign-out", headers=leaving)

    assert (is_signed_in(guarded, leaving), is_signed_in(guarded, staying)) == (False, True)


def test_a_session_ends_with_its_token_or_its_time(guarded, monkeypatch):
    token = tokens.create(guarded.db, "visitor")
    lasting = sessions.begin(guarded.db, token)
    monkeypatch.setattr(sessions, "LIFETIME_SECONDS", -1)
    assert sessions.holder(guarded.db, sessions.begin(guarded.db, token)) is None
    assert sessions.holder(guarded.db, lasting).name == "visitor"
    tokens.revoke(guarded.db, "visitor")
    assert sessions.holder(guarded.db, lasting) is None


def test_a_browser_that_still_holds_its_token_is_told_to_drop_it(guarded):
    reply = guarded.http.get("/sign-in", headers={"Cookie": "optsweep_token=osw_old"})
    assert {'optsweep_token=""', "Max-Age=0"} <= set(reply.headers["set-cookie"].split("; "))


def test_only_the_owner_or_an_admin_is_offered_or_allowed_control(guarded):
    path = f"/sweeps/{stored.accept(guarded.db, owner='owner')}"

    def cancel(name, **headers):
        sent = as_user(guarded, name, **headers)
        return guarded.http.post(path, data={"action": "cancel"}, headers=sent)

    for name, offered in {"owner": True, "other": False, "root": True}.items():
        page = guarded.http.get(path, headers=as_user(guarded, name)).text
        assert ('value="cancel"' in page, 'value="delete"' in page) == (offered, offered)
    assert "belongs to" in cancel("other").text
    assert cancel("owner", Origin="http://x.invalid").status_code == 403
    bearer = {"Authorization": f"Bearer {guarded.secrets['owner']}"}
    assert guarded.http.get(f"/v1{path}", headers=bearer).json()["counts"]["pending"]
    assert cancel("root").status_code == 303


@pytest.mark.parametrize("path", ["/sign-in", "/static/logo.svg", "/v1/sweeps", "/health"])
def test_every_reply_forbids_framing_sniffing_and_foreign_scripts(guarded, path):
    headers = guarded.http.get(path).headers
    policy = dict(rule.split(" ", 1) for rule in headers["content-security-policy"].split("; "))
    assert policy["default-src"] == policy["frame-ancestors"] == "'none'"
    assert policy.get("script-src", "'self'") == "'self'"
    assert headers["x-content-type-options"] == "nosniff"
