"""S3, Google's and Azure's stores, and the Hub on loopback, as their documents describe them."""

import contextlib
import hashlib
import hmac
import http.server
import json
import re
import threading
import time
from urllib.parse import parse_qsl, quote, quote_plus, unquote

PAGE = 3  # Entries in a page of a listing.


class Store(http.server.BaseHTTPRequestHandler):
    """A web server. Its `objects` are by path, and `rule` may answer a request first."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def reply(self, status, body=b"", **headers):
        body = body.encode() if isinstance(body, str) else body
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(body)}.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        self.server.sent.append((self.key, len(body)))
        self.wfile.write(body)
        return True

    def refuse(self, status, code, **headers):
        return self.reply(status, f"<Error><Code>{code}</Code></Error>", **headers)

    def handle_one(self):
        path, _, query = self.path.partition("?")
        self.key, self.query = unquote(path), dict(parse_qsl(query, keep_blank_values=True))
        self.body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        self.server.requests.append((self.key, self.query, dict(self.headers)))
        self.server.rule(self) or self.guard() or self.route() or self.serve_object(self.key)

    do_GET = do_PUT = do_POST = handle_one

    def guard(self):
        return False

    def route(self):
        return False

    def tag_of(self, key):
        return hashlib.md5(self.server.objects[key]).hexdigest()

    def serve_object(self, key):
        if self.command == "PUT":
            self.server.objects[key] = self.body
            return self.reply(201)
        if (data := self.server.objects.get(key)) is None:
            return self.refuse(404, "NoSuchKey")
        tag = f'"{self.tag_of(key)}"'
        if not (span := re.match(r"bytes=(\d+)-(\d*)", self.headers["Range"] or "")):
            return self.reply(200, data, ETag=tag)
        first, last = int(span[1]), min(int(span[2] or len(data)), len(data) - 1)
        if first > last:
            return self.refuse(416, "InvalidRange")
        span = f"bytes {first}-{last}/{len(data)}"
        return self.reply(206, data[first : last + 1], ETag=tag, Content_Range=span)

    def page_of(self, root, prefix, start, after=""):
        """Gives the names directly under the prefix, and the start of the next page or ''."""
        keys = [
            key[len(root) :] for key in list(self.server.objects) if key.startswith(root + prefix)
        ]
        names = sorted({prefix + re.match("[^/]*/?", key[len(prefix) :])[0] for key in keys})
        names = [name for name in names if name > after]
        end = int(start or 0) + self.server.page
        return names[int(start or 0) : end], end if end < len(names) else ""


class Bucket(Store):
    """Open to all."""

    def route(self):
        if "list-type" not in self.query:
            return False
        start = self.query.get("continuation-token", "").removesuffix("+/=")
        names, following = self.page_of(
            self.key, self.query["prefix"], start, self.query.get("start-after", "")
        )
        page = "".join(
            f"<CommonPrefixes><Prefix>{quote_plus(name, '/')}</Prefix></CommonPrefixes>"
            if name.endswith("/")
            else f"<Contents><Key>{quote_plus(name, '/')}</Key>"
            f"<ETag>&quot;{self.tag_of(self.key + name)}&quot;</ETag>"
            f"<Size>{len(self.server.objects[self.key + name])}</Size></Contents>"
            for name in names
        )
        if following:
            page += "<IsTruncated>true</IsTruncated>"
            page += f"<NextContinuationToken>{following}+/=</NextContinuationToken>"
        return self.reply(
            200, f"<ListBucketResult><EncodingType>url</EncodingType>{page}</ListBucketResult>"
        )


class S3(Bucket):
    """`keys` gives each key id's expiry. The secret is `secret-ID`, and the token `token-ID`."""

    def guard(self):
        form = r"AWS4-HMAC-SHA256 Credential=(\w+)/(.*?), SignedHeaders=(.*?), Signature=(\w+)"
        if not (found := re.fullmatch(form, self.headers["Authorization"] or "")):
            return self.refuse(403, "AccessDenied")
        key_id, scope, names, signature = found.groups()
        if key_id not in self.server.keys:
            return self.refuse(403, "InvalidAccessKeyId")
        region = self.server.regions.get(self.key.split("/")[1], "us-east-1")
        if scope.split("/")[1] != region:
            return self.refuse(400, "AuthorizationHeaderMalformed", x_amz_bucket_region=region)
        query = sorted(
            f"{quote(name, '')}={quote(value, '')}" for name, value in self.query.items()
        )
        lines = "".join(f"{name}:{self.headers[name].strip()}\n" for name in names.split(";"))
        request = [self.command, quote(self.key), "&".join(query), lines, names]
        request = "\n".join([*request, hashlib.sha256(self.body).hexdigest()])
        text = ["AWS4-HMAC-SHA256", self.headers["x-amz-date"], scope]
        chain = f"AWS4secret-{key_id}".encode()
        for part in [
            *scope.split("/"),
            "\n".join([*text, hashlib.sha256(request.encode()).hexdigest()]),
        ]:
            chain = hmac.digest(chain, part.encode(), "sha256")
        if chain.hex() != signature:
            return self.refuse(403, "SignatureDoesNotMatch")
        expiry = self.server.keys[key_id]
        if expiry and self.headers["x-amz-security-token"] != f"token-{key_id}":
            return self.refuse(400, "InvalidToken")
        if expiry and time.time() > expiry:
            return self.refuse(400, "ExpiredToken")
        self.server.used.add(key_id)
        return False


class Google(Bucket):
    """Its `keys` are the bearer tokens that it takes."""

    def guard(self):
        if not (token := (self.headers["Authorization"] or "").removeprefix("Bearer ")):
            return self.refuse(403, "AccessDenied")
        self.server.used.add(token)
        return token not in self.server.keys and self.refuse(401, "AuthenticationRequired")


class Azure(Store):
    """Its `keys` are the values of `sig` that it takes."""

    def guard(self):
        if self.command == "PUT" and self.headers["x-ms-blob-type"] != "BlockBlob":
            return self.refuse(400, "MissingRequiredHeader")
        is_signed = self.query.get("sig") in self.server.keys
        return not is_signed and self.refuse(403, "AuthenticationFailed")

    def route(self):
        if (self.query.get("restype"), self.query.get("comp")) != ("container", "list"):
            return False
        root = self.key + "/"
        names, following = self.page_of(root, self.query["prefix"], self.query.get("marker"))
        page = "".join(
            f"<BlobPrefix><Name>{name}</Name></BlobPrefix>"
            if name.endswith("/")
            else f"<Blob><Name>{name}</Name><Properties><Etag>{self.tag_of(root + name)}</Etag>"
            f"<Content-Length>{len(self.server.objects[root + name])}</Content-Length>"
            "</Properties></Blob>"
            for name in names
        )
        page = f"<Blobs>{page}</Blobs><NextMarker>{following}</NextMarker>"
        return self.reply(200, f"<EnumerationResults>{page}</EnumerationResults>")


class Hub(Store):
    """The dataset me/set. Its `cdn` has the files, under /COMMIT/PATH. `keys` are its tokens."""

    def guard(self):
        token = (self.headers["Authorization"] or "").removeprefix("Bearer ")
        is_closed = self.server.keys and token not in self.server.keys
        return is_closed and self.reply(401, X_Error_Code="GatedRepo")

    def route(self):
        hub = self.server
        form = r"(?:/api)?/datasets/me/set/(revision|tree|resolve)/([^/?]+)/?([^?]*)"
        if not (found := re.match(form, self.path)):
            return self.reply(404, X_Error_Code="RepoNotFound")
        kind, revision, path = map(unquote, found.groups())
        if (commit := hub.branches.get(revision, revision)) not in hub.commits:
            return self.reply(404, X_Error_Code="RevisionNotFound")
        if kind == "revision":
            return self.reply(200, json.dumps({"id": "me/set", "sha": commit}))
        if kind == "resolve":
            target = f"{hub.cdn.url}/{commit}/{quote(path)}?Signature={hub.signature}"
            return self.reply(302, Location=target)
        names, following = self.page_of(
            f"/{commit}/", path and path + "/", self.query.get("cursor")
        )
        if not names:
            return self.reply(404, X_Error_Code="EntryNotFound")
        page = [
            {"type": "directory", "path": name[:-1], "oid": "0", "size": 0}
            if name.endswith("/")
            else {"type": "file", "path": name, "oid": "git" + self.tag_of(f"/{commit}/{name}")}
            | {"size": len(hub.objects[f"/{commit}/{name}"])}
            for name in names
        ]
        link = (
            {"Link": f'<{hub.url}{found[0]}?cursor={following}>; rel="next"'} if following else {}
        )
        return self.reply(200, json.dumps(page), **link)


class Server(http.server.ThreadingHTTPServer):
    request_queue_size = 512

    def handle_error(self, *_):
        pass  # A client may hang up.

    def bytes_sent(self, ending=""):
        return sum(size for key, size in self.sent if key.endswith(ending))

    def count(self, part):
        return sum(part in key for key, _, _ in self.requests)

    def forget(self):
        self.sent.clear()
        self.requests.clear()

    def upload(self, folder, prefix):
        for file in filter(lambda path: path.is_file(), folder.rglob("*")):
            self.objects[f"{prefix}/{file.relative_to(folder)}"] = file.read_bytes()


@contextlib.contextmanager
def serving(kind=Store):
    with Server(("127.0.0.1", 0), kind) as server:
        vars(server).update(objects={}, keys={}, regions={}, used=set(), requests=[], sent=[])
        server.rule, server.page = lambda request: False, PAGE
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()
