"""Uploads to a running server, and files as other libraries write them."""

import io


def written(write, *args, **options):
    out = io.BytesIO()
    write(out, *args, **options)
    return out.getvalue()


def post(lab, content, filename="data.csv", headers=None, **options):
    files = {"file": (filename, content)}
    return lab.http.post("/v1/datasets", files=files, data=options, headers=headers)


def upload(lab, content, filename="data.csv", **options):
    reply = post(lab, content, filename, **options)
    assert reply.status_code == 201, reply.text
    return reply.json()
