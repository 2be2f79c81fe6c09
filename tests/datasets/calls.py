"""Uploads to a running server."""


def post(lab, content, filename="data.csv", headers=None, **options):
    files = {"file": (filename, content)}
    return lab.http.post("/v1/datasets", files=files, data=options, headers=headers)


def upload(lab, content, filename="data.csv", **options):
    reply = post(lab, content, filename, **options)
    assert reply.status_code == 201, reply.text
    return reply.json()
