"""Servers and networks as they really behave."""

import base64
import os
import random
import ssl
import subprocess
import threading
import time
from contextlib import closing

import pytest
import trustme

from nsysup.fetch import transfer
from nsysup.fetch.cache import Entry
from nsysup.fetch.errors import Changed, Interrupted
from nsysup.fetch.http import Http
from nsysup.system import urls
from nsysup.system.events import Events
from tests.support.sandbox import A, B, need
from tests.support.server import Server, free_port, wait_for_port

DATA = random.Random(1).randbytes(100_000)
BULK = {"bulk": random.Random(2).randbytes(300_000)}


def on(numbers, **changes):
    """A fault for those requests for the download, counted from 0."""
    seen = iter(range(10**6))

    def fault(exchange):
        if exchange.path.endswith((".run", "file")) and next(seen) in numbers:
            vars(exchange).update(changes)

    return fault


ALWAYS = range(10**6)


@pytest.fixture
def waits(monkeypatch):
    slept = []
    monkeypatch.setattr(transfer, "SEGMENT_SIZE", 7000)
    monkeypatch.setattr(transfer.time, "sleep", slept.append)
    return slept


@pytest.fixture
def fetch(box, server, waits):
    server.put("file", DATA)

    def read(start=0):
        with closing(Http(box.settings(NSYSUP_TIMEOUT=1))) as http:
            return b"".join(transfer.Transfer(http, f"{server.url}/file", Events()).chunks(start))

    return read


@pytest.mark.parametrize("start", [0, 12_345])
@pytest.mark.parametrize(
    "faults",
    [
        [],
        [(ALWAYS, {"stop_after": 3000})],
        [({0, 5}, {"stop_after": 100, "stall": True})],
        [(ALWAYS, {"ranges": False})],
        [(ALWAYS, {"ranges": False}), ({0}, {"stop_after": 50_000})],
        [(range(3, 99), {"ranges": False})],
        [(ALWAYS, {"ranges": False, "length": False})],
        [({0}, {"status": 416})],
        [({4}, {"status": 416})],
        [({0, 1, 6}, {"status": 429})],
        [(range(1, 7), {"status": 503})],
    ],
    ids=str,
)
def test_the_bytes_arrive_in_order(fetch, server, faults, start):
    made = [on(numbers, **changes) for numbers, changes in faults]
    server.fault = lambda exchange: [fault(exchange) for fault in made]
    assert fetch(start) == DATA[start:]


def test_ranges_run_in_parallel_and_fetch_nothing_twice(fetch, server):
    barrier = threading.Barrier(transfer.CONNECTIONS - 1, timeout=30)
    server.fault = lambda exchange: 0 < server.log.index(exchange) < transfer.CONNECTIONS and barrier.wait()
    assert fetch() == DATA
    assert server.bytes_sent("file") == len(DATA)
    assert not barrier.broken


def test_retries_back_off_and_end(fetch, server, waits):
    server.fault = on(ALWAYS, status=503)
    with pytest.raises(Interrupted, match="503"):
        fetch()
    assert waits == [0.25, 0.5, 1, 2, 4]


def test_retry_after_is_heeded_within_reason(fetch, server, waits):
    server.fault = on({0}, status=429, reply_headers={"Retry-After": "86400"})
    assert fetch() == DATA
    assert waits == [30]


def test_a_trickle_does_not_retry_for_ever(fetch, server, waits):
    server.fault = on(ALWAYS, stop_after=1)
    with pytest.raises(Interrupted, match="cut off"):
        fetch()
    assert len(waits) == transfer.MAX_RETRIES_IN_ALL


def test_two_editions_are_never_mixed(fetch, server):
    server.fault = lambda exchange: len(server.log) == 9 and os.utime(server.folder / "file", (0, 0))
    with pytest.raises(Changed):
        fetch()


def test_a_file_that_changes_halfway_is_fetched_afresh(box, server):
    spec, drop = box.publish(A, **BULK), on({0}, stop_after=150_000)

    def fault(exchange):
        drop(exchange)
        if len(server.requests_for(".run")) == 2:
            box.publish(A, new=b"yes", **BULK)

    server.fault = fault
    assert "changed on the server" in box.run("install", spec).stderr
    assert (box.tree(A) / "new").exists()


def test_a_drop_with_no_length_to_show_it(box, server):
    server.fault = on({0}, stop_after=150_000, ranges=False, length=False)
    assert "Starting again" in box.run("install", box.publish(A, **BULK)).stderr
    assert (box.tree(A) / "bulk").read_bytes() == BULK["bulk"]
    assert len(server.requests_for(".run")) == 2


@pytest.mark.parametrize("how", ["error", "kill"])
def test_the_next_run_resumes(box, server, how):
    spec = box.publish(A, **BULK)
    faults = [on({0}, stop_after=200_000, stall=how == "kill"), on({1}, status=403)]
    server.fault = lambda exchange: [fault(exchange) for fault in faults]
    if how == "error":
        box.fails("install", spec)
    else:
        with box.start("install", spec) as child:
            while not any(path.stat().st_size for path in box.cache.glob("downloads/*.part")):
                time.sleep(0.05)
            child.kill()
    have = next(box.cache.glob("downloads/*.part")).stat().st_size
    server.fault = lambda exchange: None
    assert "Resuming" in box.run("install", spec).stderr
    assert server.requests_for(".run")[-1].headers["Range"].startswith(f"bytes={have}-")
    assert box.litter() == []


def test_credentials_reach_only_their_own_host(box, server):
    spec, secret = box.publish(A), "s3cr/et@x"
    mirror = {"NSYSUP_MIRROR": server.url.replace("://", f"://me:{secret}@")}
    with Server(server.folder) as other:

        def redirect(exchange):
            exchange.status, exchange.reply_headers = 302, {"Location": other.url + exchange.path}

        server.fault = redirect
        runs = [box.run(*words, status=None, **mirror) for words in (
            ["install", spec], ["install", f"{B}-1234567"], ["refresh", "--json"], ["list", "--available", "--json"],
            ["install", spec, "--force", "--dry-run"], ["doctor"], ["cache", "list", "--json"],
        )]  # fmt: skip
    assert box.installed() == [A]
    expected = f"Basic {base64.b64encode(f'me:{secret}'.encode()).decode()}"
    assert {exchange.headers["Authorization"] for exchange in server.log} == {expected}
    assert other.log
    assert not any("Authorization" in exchange.headers for exchange in other.log)
    stored = b"".join(path.read_bytes() for path in box.folder.rglob("*") if path.is_file())
    assert b"s3cr" not in stored
    assert "s3cr" not in "".join(done.stdout + done.stderr for done in runs)


@pytest.fixture
def private_https(box, server):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(box.folder / "ca.pem")
    with Server(server.folder, context) as secure:
        box.env["NSYSUP_MIRROR"] = secure.url
        yield secure


def test_a_private_ca(box, private_https):
    spec = box.publish(A)
    message = box.fails("install", spec)
    assert "is not trusted" in message
    assert "SSL_CERT_FILE" in message
    assert "cannot load the certificates" in box.fails("install", spec, SSL_CERT_FILE="/nonexistent")
    box.run("install", spec, SSL_CERT_FILE=box.folder / "ca.pem")


def test_a_real_proxy(box, private_https):
    port = free_port()
    (box.folder / "proxy.conf").write_text(f"Listen 127.0.0.1\nPort {port}\nTimeout 30\nBasicAuth me secret\n")
    argv = [need("tinyproxy"), "-d", "-c", box.folder / "proxy.conf"]
    with subprocess.Popen(argv, stdout=subprocess.PIPE, text=True) as proxy:
        try:
            wait_for_port(port)
            trusting, spec = {"SSL_CERT_FILE": box.folder / "ca.pem"}, box.publish(A)
            assert "through the proxy: 407" in box.fails(
                "install", spec, HTTPS_PROXY=f"http://127.0.0.1:{port}", **trusting
            )
            box.run("install", spec, HTTPS_PROXY=f"http://me:secret@127.0.0.1:{port}", **trusting)
        finally:
            proxy.terminate()
        assert f"CONNECT {private_https.url.removeprefix('https://')}" in proxy.stdout.read()


@pytest.mark.parametrize("mirror", ["ftp://127.0.0.1/x", "http://", "http://[::1", "http://127.0.0.1:port"])
def test_a_mirror_that_is_no_url(box, mirror):
    assert "not a usable URL" in box.fails("install", "2025.5.1", NSYSUP_MIRROR=mirror)


@pytest.mark.parametrize(
    ("url", "shown", "credentials"),
    [
        ("https://u:p@host/a@b/f.run", "https://host/a@b/f.run", ("u", "p")),
        ("https://u:p%2F@host/f?e=a@b.com&sig=secret", "https://host/f", ("u", "p/")),
        ("https://me@corp:p@host:8/f", "https://host:8/f", ("me@corp", "p")),
        ("https://host:8/repo@v1/f", "https://host:8/repo@v1/f", None),
    ],
)
def test_where_credentials_end(url, shown, credentials):
    assert (urls.redacted(url), urls.split_credentials(url)[1]) == (shown, credentials)


def test_the_cache_tells_queries_apart(tmp_path):
    assert Entry(tmp_path, "http://h/f?v=1").file != Entry(tmp_path, "http://h/f?v=2").file


def test_a_mirror_folder_that_is_not_there(box):
    assert "which is no folder" in box.fails("install", "2025.5.1", NSYSUP_MIRROR="gone")
