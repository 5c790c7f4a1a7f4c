"""Credentials, redirects, limits and listings, against mocks of the services."""

import datetime
import gzip
import hashlib
import json
import os
import sys
import time

import pytest
import stores
from conftest import TEST_PACKAGES, headrace
from handmade import labelled_tar
from pipelines import numbers, pipeline_file, read, texts

FIRST, SECOND = "a" * 40, "b" * 40


def labels(paths, *flags, **arguments):
    found = read("webdataset", ["cls"], *flags, paths=paths, ext="cls", **arguments)
    return found if arguments.get("status") else numbers(found[0])


def contents(*flags, **arguments):
    found = read("file", ["data"], *flags, **arguments)
    return found if arguments.get("status") else texts(found[0])


@pytest.fixture
def web():
    with stores.serving() as server:
        yield server


@pytest.fixture
def s3(monkeypatch, tmp_path):
    with stores.serving(stores.S3) as server:
        server.objects["/data/a.txt"] = b"a"
        server.keys["PLAIN"] = None
        monkeypatch.setenv("AWS_ENDPOINT_URL_S3", server.url)
        monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
        monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "credentials"))
        monkeypatch.setenv("HEADRACE_STORAGE_PATIENCE", "20")
        yield server


@pytest.fixture
def plain_keys(monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "PLAIN")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "secret-PLAIN")


@pytest.fixture
def clouds_code(monkeypatch, tmp_path):
    """Makes `python3` one that has botocore and google-auth."""
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin" / "python3").symlink_to(sys.executable)
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}:{os.environ['PATH']}")
    monkeypatch.setenv("PYTHONPATH", str(TEST_PACKAGES))
    monkeypatch.setenv("HOME", str(tmp_path))


@pytest.fixture
def hub(monkeypatch):
    with stores.serving(stores.Hub) as server, stores.serving() as server.cdn:
        server.cdn.objects = server.objects
        server.commits, server.signature = [FIRST, SECOND], "1"
        server.branches = {"main": FIRST, "refs/convert/parquet": SECOND}
        server.cdn.rule = lambda got: got.query["Signature"] != server.signature and got.reply(403)
        for number in range(5):
            server.objects[f"/{FIRST}/my data/{number}.tar"] = labelled_tar(
                20 * number, 20 * number + 20
            )
        server.objects[f"/{SECOND}/my data/0.tar"] = labelled_tar(500, 502)
        monkeypatch.setenv("HF_ENDPOINT", server.url)
        yield server


def issue(s3, seconds):
    key_id = f"KEY{len(s3.keys)}"
    s3.keys[key_id] = time.time() + seconds
    expiry = datetime.datetime.fromtimestamp(s3.keys[key_id], datetime.UTC)
    fields = {"AccessKeyId": key_id, "SecretAccessKey": f"secret-{key_id}"}
    return fields | {"Token": f"token-{key_id}", "Expiration": f"{expiry:%Y-%m-%dT%H:%M:%SZ}"}


def test_a_profile_gives_keys_and_a_region_with_nothing_installed(s3, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "/absent")
    assert "no credentials were found" in contents(files="s3://data/a.txt", status=1)
    s3.regions["data"] = "eu-north-1"
    (tmp_path / "config").write_text(
        "[profile work]\nregion = eu-north-1\ns3 =\n  region = other\n"
    )
    lines = ["\ufeff# Mine", "[default]", "aws_access_key_id=OTHER", "", "[work]"]
    lines += ["AWS_ACCESS_KEY_ID = PLAIN ", "aws_secret_access_key=secret-PLAIN"]
    (tmp_path / "credentials").write_text("\r\n".join(lines))
    monkeypatch.setenv("AWS_PROFILE", "work")
    s3.forget()
    assert contents(files="s3://data/a.txt") == ["a"] and len(s3.requests) == 1
    monkeypatch.setenv("AWS_NO_SIGN_REQUEST", "yes")
    assert "AccessDenied" in contents(files="s3://data/a.txt", status=1)
    monkeypatch.delenv("AWS_NO_SIGN_REQUEST")
    (tmp_path / "config").write_text("[profile work]\nsso_session = mine\n")
    assert "install botocore" in contents(files="s3://data/a.txt", status=1)
    monkeypatch.setenv("AWS_PROFILE", "wrok")
    assert "no profile 'wrok'" in contents(files="s3://data/a.txt", status=1)


def test_odd_keys_are_signed_and_listed_in_two_regions(s3, plain_keys):
    names = ["a b", "a+b", "é猫", "a=b&c", "100%", "a#b?", "(1),[2]~*'", "tab\tbed"]
    s3.objects |= {f"/far/v1.0 é/{name}.jpg": name.encode() for name in names}
    s3.regions["far"] = "ap-south-2"
    assert contents(file_root="s3://far/v1.0 é/") == sorted(names, key=str.encode)
    assert contents(files=["s3://far/v1.0 é/a+b.jpg", "s3://data/a.txt"]) == ["a+b", "a"]


def test_a_folder_is_found_with_a_slash_or_without_the_right_to_list_the_bucket(s3, plain_keys):
    s3.objects["/data/train/0.tar"] = labelled_tar(0, 2)
    s3.rule = lambda got: (
        got.key not in s3.objects
        and not got.query.get("prefix", "").startswith("train/")
        and got.refuse(403, "AccessDenied")
    )
    assert labels("s3://data/train") == labels("s3://data/train/") == [0, 1]


def test_each_source_of_roles_is_asked_through_botocore(
    s3, web, clouds_code, tmp_path, monkeypatch
):
    def answer(got):
        if got.key == "/latest/api/token":
            return got.reply(200, "session")
        if got.key == "/latest/meta-data/iam/security-credentials/":
            return got.reply(200, "role")
        keys = issue(s3, 3600)
        if got.key == "/federation/credentials":
            names = ["accessKeyId", "secretAccessKey", "sessionToken", "expiration"]
            role = dict(zip(names, keys.values(), strict=True))
            role["expiration"] = int(time.time() + 3600) * 1000
            return got.reply(200, json.dumps({"roleCredentials": role}))
        if got.command != "POST":
            return got.reply(200, json.dumps(keys))
        keys["SessionToken"] = keys.pop("Token")
        fields = "".join(f"<{name}>{value}</{name}>" for name, value in keys.items())
        name = "AssumeRoleWithWebIdentity"
        result = f"<{name}Result><Credentials>{fields}</Credentials></{name}Result>"
        return got.reply(200, f"<{name}Response>{result}</{name}Response>")

    web.rule = answer
    monkeypatch.setenv("AWS_ENDPOINT_URL", web.url)
    monkeypatch.setenv("AWS_EC2_METADATA_SERVICE_ENDPOINT", web.url)
    (tmp_path / "jwt").write_text("a web token")
    settings = ["[profile sso]", "sso_start_url = start", "sso_region = us-east-1"]
    (tmp_path / "config").write_text(
        "\n".join([*settings, "sso_account_id = 1", "sso_role_name = r"])
    )
    login = tmp_path / ".aws/sso/cache" / f"{hashlib.sha1(b'start').hexdigest()}.json"
    login.parent.mkdir(parents=True)
    login.write_text(json.dumps({"accessToken": "mine", "expiresAt": "2100-01-01T00:00:00Z"}))
    role = "arn:aws:iam::123456789012:role/reader"
    for path, variables in {
        "/container": {"AWS_CONTAINER_CREDENTIALS_FULL_URI": f"{web.url}/container"},
        "/": {"AWS_WEB_IDENTITY_TOKEN_FILE": str(tmp_path / "jwt"), "AWS_ROLE_ARN": role},
        "/federation/credentials": {"AWS_PROFILE": "sso"},
        "/latest/meta-data/iam/security-credentials/role": {"AWS_EC2_METADATA_DISABLED": "false"},
    }.items():
        with monkeypatch.context() as changed:
            for name, value in variables.items():
                changed.setenv(name, value)
            assert contents(files="s3://data/a.txt") == ["a"]
        assert web.requests[-1][0] == path


@pytest.mark.parametrize("source", ["process", "container", "rewritten file"])
def test_a_job_outlives_its_credentials(source, s3, web, clouds_code, tmp_path, monkeypatch):
    (tmp_path / "a.tar").write_bytes(labelled_tar(0, 8))
    s3.objects["/data/a.tar"] = labelled_tar(0, 8)
    web.rule = lambda got: got.reply(200, json.dumps(issue(s3, 4)))

    def rewrite_file():
        names = ["aws_access_key_id", "aws_secret_access_key", "aws_session_token"]
        pairs = zip(names, issue(s3, 1).values(), strict=False)
        (tmp_path / "new").write_text("[default]\n" + "".join(f"{n} = {v}\n" for n, v in pairs))
        (tmp_path / "new").replace(tmp_path / "credentials")

    if source == "container":
        monkeypatch.setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", web.url)
    elif source == "process":
        fetch = f"import urllib.request as r; print(r.urlopen('{web.url}').read().decode())"
        process = f'python3 -c "{fetch}" | sed s/Token/SessionToken/'
        (tmp_path / "config").write_text(f"[default]\ncredential_process = {process}\n")
    else:
        rewrite_file()

    def first_expiry():
        return min(s3.keys[key] for key in list(s3.used))

    def hold_back_until_the_first_key_has_expired(got):
        if s3.used and len(s3.requests) > 50:
            time.sleep(max(0, first_expiry() + 0.3 - time.time()))
        if source == "rewritten file" and time.time() > max(filter(None, s3.keys.values())) + 0.2:
            rewrite_file()

    s3.rule = hold_back_until_the_first_key_has_expired

    def job(paths):
        reader = {"op": "readers.webdataset", "paths": paths, "ext": "cls", "random_shuffle": True}
        flags = ["--epochs=50", "--batch-size=1"]
        path = pipeline_file(tmp_path, {"in": reader}, ["in"])
        return headrace("run", path, "--json", "--digest", *flags)

    done = job("s3://data/a.tar")
    assert time.time() > first_expiry() and len(s3.used) > 1
    assert (
        json.loads(done.stdout)["digest"]
        == json.loads(job(str(tmp_path / "a.tar")).stdout)["digest"]
    )
    assert not done.stderr


def test_a_public_bucket_that_refuses_missing_keys_starts_one_search(tmp_path, monkeypatch):
    (tmp_path / "python3").write_text(f"#!/bin/sh\necho asked >>{tmp_path}/log\necho {{}}\n")
    (tmp_path / "python3").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "false")  # Only that script is asked.
    with stores.serving() as store:
        monkeypatch.setenv("AWS_ENDPOINT_URL", store.url)
        store.objects = {f"/data/{n}.tar": labelled_tar(n, n + 1) for n in range(9)}
        store.rule = lambda got: got.key not in store.objects and got.refuse(403, "AccessDenied")
        assert labels("s3://data/{0..8}.tar") == list(range(9))
    assert (tmp_path / "log").read_text() == "asked\n"


def test_a_failing_source_is_named_and_its_output_is_not(s3, tmp_path, monkeypatch):
    monkeypatch.setenv("HEADRACE_STORAGE_PATIENCE", "1")
    for process, words in {
        "echo SECRET; echo log in again >&2; exit 3": "(status 3): log in again",
        "echo SECRET": "other than JSON",
        """echo '{"AccessKeyId":"SECRET","Expiration":"2001-01-01T00:00:00+02:00"}'""": "expired",
    }.items():
        (tmp_path / "config").write_text(f"[default]\ncredential_process = {process}\n")
        message = contents("--on-error=skip", files="s3://data/a.txt", status=1)
        assert words in message and "SECRET" not in message


def test_google_takes_a_token_or_the_machines_identity(web, clouds_code, monkeypatch):
    def metadata(got):
        fields = {"access_token": "machine", "expires_in": 3600, "email": "e", "scopes": []}
        kind = {"Content_Type": "application/json", "Metadata_Flavor": "Google"}
        return got.reply(200, json.dumps(fields), **kind)

    with stores.serving(stores.Google) as store:
        store.keys = {"given", "machine"}
        store.objects = {f"/data/set/{n}.tar": labelled_tar(n, n + 1) for n in range(5)}
        monkeypatch.setenv("STORAGE_EMULATOR_HOST", store.url)
        web.rule = metadata
        for name in ("GCE_METADATA_HOST", "GCE_METADATA_IP"):
            monkeypatch.setenv(name, web.url.removeprefix("http://"))
        assert labels("gs://data/set") == list(range(5)) and store.used == {"machine"}
        monkeypatch.setenv("CLOUDSDK_AUTH_ACCESS_TOKEN", "given")
        assert labels("gs://data/set/[12].tar") == [1, 2] and "given" in store.used
        monkeypatch.setenv("CLOUDSDK_AUTH_ACCESS_TOKEN", "SECRET")
        message = labels("gs://data/set/", status=2)
        assert "401" in message and "SECRET" not in message


def test_a_shared_signature_opens_a_container_and_can_be_renewed(own_cache):
    with stores.serving(stores.Azure) as store:
        store.keys = {"SECRET/1", "SECRET/2"}
        store.objects = {f"/box/my set/{n}.tar": labelled_tar(n, n + 1, 5000) for n in range(5)}
        store.objects |= {"/box/cat/a.jpg": b"a", "/box/list.txt": b"cat/a.jpg 0"}

        def at(path, signature=1):
            return f"{store.url}/box{path}?sv=2024&se={signature}&sig=SECRET/{signature}"

        for path in ("/my%20set", "/my%20set/", "/my%20set/*.tar", "/my%20set/{0..4}.tar"):
            assert labels(at(path)) == list(range(5))
        assert contents(file_root=at("")) == contents(file_list=at("/list.txt")) == ["a"]
        store.forget()
        assert labels(at("/my%20set", 2)) == list(range(5))
        assert store.bytes_sent(".tar") < 5 * 6000
        assert "SECRET" not in labels(at("/my%20set", 3), status=2)
    for file in filter(lambda path: path.is_file(), own_cache.rglob("*")):
        assert b"SECRET" not in file.read_bytes()


def test_a_query_that_signs_nothing_still_tells_objects_apart(web):
    web.rule = lambda got: (
        got.reply(304)
        if got.headers["If-None-Match"]
        else got.reply(200, got.query["id"], ETag="same")
    )
    for name in "ab":
        assert contents("--cache-fetched-mib=1", files=f"{web.url}/get?id={name}") == [name]


def test_the_hub_is_asked_once_for_each_file_and_its_token_stays_there(
    hub, own_cache, tmp_path, monkeypatch
):
    hub.keys = {"SECRET"}
    path = "hf://datasets/me/set/my data/*.tar"
    assert "set HF_TOKEN" in labels(path, status=2)
    (tmp_path / "token").write_text("SECRET\n")
    monkeypatch.setenv("HF_TOKEN_PATH", str(tmp_path / "token"))
    flags = ["--cache-fetched-mib=9", f"--checkpoint={tmp_path / 'at'}"]
    assert labels(path, *flags) == list(range(100))
    assert hub.count("/resolve/") == 5
    assert not any("Authorization" in headers for _, _, headers in hub.cdn.requests)
    for file in filter(lambda file: file.is_file(), [tmp_path / "at", *own_cache.rglob("*")]):
        assert b"SECRET" not in file.read_bytes()
    assert labels("hf://datasets/me/set@refs/convert/parquet/my data") == [500, 501]
    assert labels(f"hf://datasets/me/set@{SECOND}/*/0.tar") == [500, 501]
    for wrong, words in {
        "hf://datasets/me/set@v9/my data": "no such revision",
        "hf://datasets/me/other/a.tar": "does not exist",
        "hf://datasets/me/set/my data/9.tar": "9.tar: not found",
        "hf://me/set/a.tar": "needs the form",
    }.items():
        assert words in labels(wrong, status=2)


def test_a_job_stays_on_its_commit_and_renews_its_redirects(hub, pool):
    def push_and_expire(_):
        hub.branches["main"] = SECOND
        if len(hub.cdn.requests) >= 60:
            hub.signature = "2"

    check = hub.cdn.rule
    hub.cdn.rule = lambda got: push_and_expire(got) or check(got)
    path = "hf://datasets/me/set/my data"
    assert labels(path, "--epochs=2") == 2 * list(range(100))
    assert hub.signature == "2" and hub.count("/resolve/") <= 12
    hub.branches["main"] = FIRST
    hub.rule = lambda got: hub.branches.update(main=SECOND) if "/tree/" in got.key else None
    for _ in range(2):
        pool.add("--data-root=hf://datasets/me/set")
    hub.forget()
    assert labels(path, *pool.flags) == list(range(100))
    assert hub.count("/revision/") == 1
    assert "data-root" in labels(f"hf://datasets/me/set2@{FIRST}/a.tar", *pool.flags, status=2)


@pytest.mark.parametrize(
    "header", [{"Retry_After": 2}, {"RateLimit": '"resolvers";r=0;t=2'}], ids=str
)
def test_a_wait_that_a_server_asks_for_is_kept_by_all_requests(web, header, monkeypatch):
    monkeypatch.setenv("HEADRACE_STORAGE_PATIENCE", "1")
    web.objects = {f"/{number}": b"a" for number in range(200)}
    times = []

    def limit(got):
        times.append(time.monotonic())
        return times[-1] < times[0] + 2 and got.reply(429, **header)

    web.rule = limit
    assert contents("--threads=1", files=[web.url + key for key in web.objects]) == ["a"] * 200
    assert len(times) <= 200 + 32  # The steps that were under way when the first was refused.


def test_a_coding_is_undone_for_a_file_and_left_to_a_shard(web):
    bodies = {
        "/gzip": (gzip.compress(b"words" * 9999), "gzip"),
        "/charset": (b"plain", "UTF-8"),
        "/damaged": (b"no gzip", "gzip"),
    }
    web.rule = lambda got: (
        got.key in bodies
        and got.reply(200, bodies[got.key][0], Content_Encoding=bodies[got.key][1])
    )
    assert contents("--on-error=skip", files=[web.url + key for key in bodies]) == [
        "words" * 9999,
        "plain",
    ]
    assert "limit of 100" in contents(files=web.url + "/gzip", max_file_bytes=100, status=1)
    bodies["/a.tar.gz"] = (gzip.compress(labelled_tar(0, 3)), "gzip")
    assert labels(web.url + "/a.tar.gz") == [0, 1, 2]
