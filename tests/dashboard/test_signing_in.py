"""Who sees and does what, on a server with tokens."""

import pytest

from tests.support import stored


def as_user(guarded, name, **headers):
    return {"Accept": "text/html", "Cookie": f"optsweep_token={guarded.secrets[name]}", **headers}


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
    assert guarded.http.get(f"/v1{path}", headers=as_user(guarded, "owner")).json()["counts"][
        "pending"
    ]
    assert cancel("root").status_code == 303


@pytest.mark.parametrize("path", ["/sign-in", "/static/logo.svg", "/v1/sweeps", "/health"])
def test_every_reply_forbids_framing_sniffing_and_foreign_scripts(guarded, path):
    headers = guarded.http.get(path).headers
    policy = dict(rule.split(" ", 1) for rule in headers["content-security-policy"].split("; "))
    assert policy["default-src"] == policy["frame-ancestors"] == "'none'"
    assert policy.get("script-src", "'self'") == "'self'"
    assert headers["x-content-type-options"] == "nosniff"
