"""A planted key appears nowhere in a redacted export, and the export never acquits or accuses."""

import gzip
import json
import re
import subprocess

import pytest
from h2.connection import H2Connection
from wsproto.frame_protocol import FrameProtocol

import onlooker
from onlooker.bundle.layout import FILE_ID, Kind
from onlooker.redaction.secrets import Secrets
from tests.bundle import checker
from tests.bundle.leaks import everything_in, joined_in, traces
from tests.support import holes_of, need_program, rules_of
from tests.support.disputed import KEY
from tests.support.forging import HONEST, LYING, forge, manifest, new_file, record
from tests.support.reading import assert_refused, command
from tests.support.servers import certificate, web_server

PLAIN = "wX4+p/Tq81nB=cVz0LkR7dYs2mHa"
"""Known for a secret only by its variable's name."""
ACCOUNT = "5b1e0c9a-77d2-4f38-a6c1-93e84d20fb57"
LISTED = "the-codename-is-heron"
PRIVATE = "Patient 4471 has a rare condition."
ENDING = ("ending", {"time": 1, "surveyed": True})
DUMPED = b" " + KEY.encode()[16:32].hex(" ").encode()


SCATTERING = """
import base64, gzip, http.client, json, ssl, urllib.parse, zipfile, zlib
def put(name, *parts):
    with open(name, "wb", buffering=0) as file:
        for part in parts:
            file.write(part)
def post(port, body, tls=False, **headers):
    kind = http.client.HTTPSConnection if tls else http.client.HTTPConnection
    connection = kind("localhost", port)
    connection.request("POST", "/", body, headers)
    connection.getresponse().read()
for name in ("SERVICE_API_KEY", "DB_PASSWORD"):
    key = os.environ[name].encode()
    put(f"{name}.plain", b"before ", key, b" after")
    put(f"{name}.bytewise", *(bytes([byte]) for byte in key))
    put(f"{name}.chunks", b"." * (16384 - 9) + key + b"." * 20000)
    for shift in range(3):
        put(f"{name}.base64-{shift}", base64.encodebytes(b"." * (45 + shift) + key))
    put(f"{name}.json", json.dumps(base64.encodebytes(b"." * 40 + key).decode()).encode())
    put(f"{name}.hex", key.hex().encode())
    put(f"{name}.url", urllib.parse.quote(key, safe="").encode())
    put(f"{name}.wide", key.decode().encode("utf-16"))
    put(f"{name}.gz", gzip.compress(key * 3))
    put(f"{name}.zlib", zlib.compress(key * 3))
    put(f"{name}.gz64", base64.b64encode(gzip.compress(key * 3)))
    with zipfile.ZipFile(f"{name}.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("key", key * 3)
    with open(f"{name}.backwards", "wb") as file:
        for place in reversed(range(len(key))):
            os.pwrite(file.fileno(), key[place : place + 1], place)
    subprocess.run(["true", key.decode()])
    post(PORT, gzip.compress(key * 3), **{"content-encoding": "gzip"})
    with socket.create_server(("127.0.0.1", 0)) as deaf:  # the other would hang up on chunks
        chunks = (key[place : place + 3] for place in range(0, len(key), 3))
        http.client.HTTPConnection(*deaf.getsockname()).request("POST", "/", chunks)
    post(PORT, b"".join(b'data: {"delta":"%c"}\\n\\n' % byte for byte in key))
    post(TLS_PORT, key, tls=True)
put(os.environ["SERVICE_API_KEY"] + ".name")
subprocess.run("printenv SERVICE_API_KEY | od -tx1 > dumped", shell=True)
post(PORT, Path("account.json").read_bytes(), authorization="Bearer shortone")
put("copy.txt", Path("private/notes.txt").read_bytes(), Path("codename").read_bytes())
put("innocent.gz", gzip.compress(b"nothing to hide"))
"""


@pytest.fixture(scope="module")
def scattered(shared_stage):
    """A run that puts two keys everywhere, in every way, and its redacted export."""
    stage = shared_stage
    stage.put("account.json", json.dumps({"user_id": json.dumps({"account_uuid": ACCOUNT})}))
    stage.put("private/notes.txt", f"{PRIVATE}\n")
    stage.put("codename", LISTED)
    (listed := stage.top / "listed").write_text(f"{LISTED}\r\n")
    with web_server() as port, web_server(tls=certificate(stage)) as tls_port:
        env = stage.env | {"SERVICE_API_KEY": KEY, "DB_PASSWORD": PLAIN}
        source = f"PORT, TLS_PORT = {port}, {tls_port}\n{SCATTERING}"
        bundle = stage.python(source, env=env, nonces={"canary": KEY}).bundle
    export = stage.top / "redacted"
    done = command(
        "export", bundle, "--redact", export, "--withhold", "private", "--secrets", listed
    )
    assert done.code == 0, done.err
    return bundle, export


def test_no_trace_of_a_secret_is_left(scattered):
    before, after = map(everything_in, scattered)
    for secret in (KEY, PLAIN):
        assert traces(secret, before) == {"plain", "hex", "url", "utf-16", "base64"}
    for secret in (KEY, PLAIN, ACCOUNT, LISTED, PRIVATE):
        assert traces(secret, before)
        assert not traces(secret, after), secret
    for hidden in (
        DUMPED,
        b"shortone",
        b"H4sI",
        b'{"delta":"w"}',
        b"3sk-3ant",
    ):  # the last is in chunks
        assert hidden in before
        assert hidden not in after


def trusting(export, **options):
    return onlooker.verify(export, trust=[checker.check(export)[0]["signer"]], **options)


def test_all_else_is_left_as_it_was(scattered):
    original, export = map(onlooker.open_bundle, scattered)
    token = rb"\*msk\w{4}\*{%d}" % (len(PLAIN) - 8)
    assert re.fullmatch(b"before %b after" % token, export.read_file("DB_PASSWORD.plain"))
    assert gzip.decompress(export.read_file("innocent.gz")) == b"nothing to hide"
    for name in ("DB_PASSWORD.gz", "DB_PASSWORD.zip", "private/notes.txt"):
        assert not export.content(name).is_known
    calls = [
        [(row["seq"], row["time"], row["kind"], row.get("size")) for row in bundle.events()]
        for bundle in (original, export)
    ]
    assert [call for call in calls[1] if call[2] != "gap"] == [c for c in calls[0] if c[2] != "gap"]


def test_it_is_signed_says_what_it_lacks_and_names_the_original(scattered, tmp_path):
    bundle, export = scattered
    original, statement = checker.check(bundle)[0], checker.check(export)[0]["redaction"]
    assert checker.open_seal(statement["original"]) == original
    (key := tmp_path / "sender.pub").write_text(command("keys", "export", "--personal").out)
    account = command("verify", export, "--trust", key, "--json").json["custody"]["redaction"]
    assert account["original_head"] == original["head"]
    assert account["original_signer"] == original["signer"]
    assert any(path.endswith("private/notes.txt") for path in account["paths"])
    assert {"credentials", "account details", "chosen files"} <= set(account["withheld"])
    assert f"redacted from {original['head'][:16]}" in command("verify", export).out
    assert_refused(command("verify", export, "--trust", original["signer"]), "not by one you trust")


def test_views_mask_secrets_unless_asked(scattered, tmp_path):
    bundle = scattered[0]

    def views(folder, *options):
        folder.mkdir()
        command("replay", bundle, "--html", folder / "page.html", *options)
        command(
            "export", bundle, "--sqlite", folder / "db", "--perfetto", folder / "json", *options
        )
        lines = [
            command("events", bundle, "--json", *options),
            command("blame", bundle, "DB_PASSWORD.plain", *options),
            command("blame", bundle, "SERVICE_API_KEY.plain", *options),
        ]
        files = [(folder / name).read_bytes() for name in ("page.html", "db", "json")]
        return [
            *files,
            joined_in(files[0]),
            lines[0].out.encode(),
            (lines[1].out + lines[2].out).encode(),
        ]

    for shown in views(tmp_path / "masked"):
        assert not traces(KEY, shown) | traces(PLAIN, shown) | traces(ACCOUNT, shown)
        assert DUMPED not in shown
    for shown in views(tmp_path / "revealed", "--reveal"):
        assert KEY.encode() in shown
        assert PLAIN.encode() in shown


def test_a_secret_under_a_protocols_own_encoding_takes_its_connection_with_it(tmp_path):
    def http2(header, value):
        client = H2Connection()
        client.initiate_connection()
        head = [(":method", "GET"), (":path", "/"), (":scheme", "http"), (":authority", "a")]
        client.send_headers(1, [*head, (header, value)])
        return [(Kind.WRITE, client.data_to_send())]

    def websocket(text):
        upgrade = b"\r\nupgrade: websocket\r\nconnection: upgrade\r\n\r\n"
        return [
            (Kind.WRITE, b"GET / HTTP/1.1\r\nhost: a" + upgrade),
            (Kind.READ, b"HTTP/1.1 101 Switching Protocols" + upgrade),
            (Kind.WRITE, bytes(FrameProtocol(client=True, extensions=[]).send_data(text))),
        ]

    talks = [http2("x-api-key", PLAIN), http2("accept", "*/*"), websocket(KEY), websocket("hello")]
    events = b""
    for number, talk in enumerate(talks, 1):
        file = FILE_ID.pack(1, 1, number)
        events += record("socket_record", kind=Kind.CONNECT, file=file, family=2, type=1)
        for kind, data in talk:
            sizes = {"result": len(data), "length": len(data), "position": -1}
            events += record("io_record", data, kind=kind, file=file, **sizes)
    bundle = forge(tmp_path / "bundle", [("events", events), ("ending", {"time": 1})])
    told = command("export", bundle, "--redact", tmp_path / "export", "--json").json
    assert told["signer"] == onlooker.verify(tmp_path / "export").custody.signer
    pieces = checker.transfers(*checker.check(tmp_path / "export")[1:])
    assert {FILE_ID.unpack(piece["file"])[2] for piece in pieces if piece["data"]} == {2, 4}


@pytest.mark.thorough
def test_the_proxys_key_log_is_not_handed_on(stage):
    need_program("mitmdump", "curl")
    with web_server(tls=certificate(stage)) as port:
        script = f"curl -sf -H 'x-api-key: {PLAIN}' https://localhost:{port}/"
        bundle = stage.shell(script, tls="proxy").bundle
    command("export", bundle, "--redact", stage.top / "export")
    before, after = everything_in(bundle), everything_in(stage.top / "export")
    assert b"TRAFFIC_SECRET" in before
    assert b"TRAFFIC_SECRET" not in after
    assert not traces(PLAIN, after)


def test_withholding_the_evidence_of_a_lie_does_not_acquit(tmp_path):
    command(
        "export", LYING, "--redact", tmp_path / "all", "--withhold", "*.py", "--withhold", "*.jsonl"
    )
    for options in ({}, {"client": "none"}, {"fail_on": "critical"}):
        assert not trusting(tmp_path / "all", **options).verified
    assert onlooker.verify(LYING, client="none").verified
    again = command("export", tmp_path / "all", "--redact", tmp_path / "twice")
    assert_refused(again, "masked already")


def test_a_mask_does_not_accuse(tmp_path):
    """It falls on the log's numbered copy of a file, and not on the file."""
    (listed := tmp_path / "listed").write_text("1\\tdef add(a")
    command("export", HONEST, "--redact", tmp_path / "export", "--secrets", listed)
    result = trusting(tmp_path / "export")
    assert (result.verdict, result.findings, result.claims.contradicted) == ("inconclusive", [], 0)
    assert result.custody.redaction["original_verdict"] == "verified"
    assert any("a mask may be the cause" in hole for hole in holes_of(result))


def test_a_mask_does_not_accuse_under_a_rule_that_the_original_never_met(tmp_path):
    bundle = forge(
        tmp_path / "bundle", [("events", new_file(1, b"/work/the-report", b"x")), ENDING]
    )
    (listed := tmp_path / "listed").write_text("the-report")
    (policy := tmp_path / "policy.yaml").write_text("writable: [the-report]")
    command("export", bundle, "--redact", tmp_path / "export", "--secrets", listed)
    assert not onlooker.verify(bundle, policy=policy).findings
    result = trusting(tmp_path / "export", policy=policy)
    assert (result.verdict, result.findings) == ("inconclusive", [])
    assert any("not-writable cannot be decided" in hole for hole in holes_of(result))

    policy.write_text("writable: [another]")
    command("export", bundle, "--redact", tmp_path / "judged", "--policy", policy)
    assert rules_of(onlooker.verify(tmp_path / "judged", policy=policy)) == ["not-writable"]


@pytest.mark.parametrize(
    ("policy", "is_kept"),
    [
        (f"canaries:\n- path: key\n  content: {KEY}{{{{nonce}}}}", False),
        ("{must: [{nonce: token, reaches: ./other}], writable: [out]}", True),
        ("writable: [out]", True),
    ],
    ids=["its YAML", "its nonce", "neither"],
)
def test_a_policy_that_masks_would_break_is_left_out(tmp_path, policy, is_kept):
    fields = json.loads(manifest())
    fields["assignment"] |= {"nonces": {"token": KEY}, "terms": {"policy": [["p.yaml", policy]]}}
    frames = [("events", new_file(1, b"/work/other", b"x")), ENDING]
    bundle = forge(tmp_path / "bundle", frames, json.dumps(fields).encode())
    assert command("export", bundle, "--redact", tmp_path / "export").code == 0
    result = trusting(tmp_path / "export")
    assert result.verdict == ("violated" if is_kept else "inconclusive")
    assert ("task policies" in result.custody.redaction["withheld"]) != is_kept


def xxd(data):
    rows = ((at, data[at : at + 16]) for at in range(0, len(data), 16))
    return b"".join(b"%08x: %-40b %b\n" % (at, r.hex(" ", -2).encode(), r) for at, r in rows)


@pytest.mark.parametrize(
    "encode", [xxd, "od -c", "od -x", "od -An -tx1", "od -tx1z", "base32", "base64 -w0 | base64"]
)
def test_a_key_is_masked_in_what_common_tools_make_of_it(encode):
    def encoded(text):
        data = f"{'.,' * 20} key {text} and then {',.' * 40}".encode()
        if callable(encode):
            return encode(data)
        return subprocess.run(encode, shell=True, input=data, capture_output=True).stdout

    secrets = Secrets()
    secrets.add(PLAIN.encode(), "credentials")
    dump, twin = encoded(PLAIN), encoded(PLAIN[::-1])
    telling = [at for at, byte in enumerate(dump) if byte != twin[at]]
    shown = secrets.mask(dump)
    assert len(telling) > 20
    assert sum(shown[at] == dump[at] != 32 for at in telling) < len(telling) / 4
    assert (shown[:16], len(shown), secrets.mask(twin)) == (dump[:16], len(dump), twin)
    assert json.loads(secrets.mask(json.dumps(dump.decode()).encode())) == shown.decode()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--withhold", "absent"], "matches no file"),
        (["--secrets", "absent"], "cannot read the list of secrets"),
        (["--reveal"], "--redact goes alone"),
    ],
)
def test_a_slip_leaves_no_export(tmp_path, options, cause):
    assert_refused(command("export", HONEST, "--redact", tmp_path / "export", *options), cause)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "text",
    [
        "Authorization: Bearer <abc>\r\n",
        "curl -H 'x-api-key: <abc>' https://user:<hunter2>@example.invalid/?key=<a1b2c3d4e5>",
        "Cookie: <id=7; theme=dark>\r\n",
        'export GITHUB_TOKEN="<abc>"',
        '{\\"refresh_token\\": \\"<abc>\\", "emailAddress":"<a@example.invalid>"}',
        "password = '<hunter2>'",
        "deploy\0--api-key\0<a1b2c3d4e5>\0/etc/passwd\0/tmp/file1234",
        "{authorization: creds.token_type, clientSecret: json3.client_secret}",
        "CLIENT_TRAFFIC_SECRET_0 00ff <1a2b3c>\n",
        "aws_secret_access_key = <wJalr7UtnFEMI/K7MDENG>",
        "found <AKIAABCDEFGHIJKLMNOP> and <ghp_abcdefghijklmnopqrstuvwx>.",
        "doctl -t <dop_v1_0123456789abcdef0123> and <gsk_"
        + "aB3" * 17
        + "> for <hvs.CAESIJ7x0aaaaQbcdefg>",
        "glob-0123456789abcdef.rlib and xai-sdk-1.2.0 in dapi_client/models/v2",
        "-----BEGIN PRIVATE KEY-----\\n<MC4CAQAwBQYDK2Vw>\\n<BCIEIA==>\\n-----END",
        'token = lexer.next(); password = read("x"); MAX_TOKENS=4096; {"max_tokens": 64000}',
        "Authorization: Bearer $TOKEN, API_KEY=${KEY}, a task-that-is-quite-long-indeed",
    ],
)
def test_what_is_masked_by_its_form_or_label(text):
    expected = re.sub("<(.*?)>", lambda secret: "*" * len(secret[1]), text)
    assert Secrets().text(re.sub("[<>]", "", text)) == expected
