"""Stands in for Google Cloud Storage: the part of its JSON API that gcsfs and TensorStore use.

The real clients talk to it over loopback, from this process and from its children.
"""

import datetime
import http.server
import itertools
import json
import os
import re
import threading
import time
import urllib.parse

import fsspec


class FakeBucket(http.server.ThreadingHTTPServer):
    """`objects` holds each object's bytes by its URL. `refuses(method, url)` says which requests are forbidden."""

    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.address, self.lock = f"127.0.0.1:{self.server_port}", threading.Lock()
        self.reset()
        os.environ |= {
            "STORAGE_EMULATOR_HOST": f"http://{self.address}",
            "TENSORSTORE_GCS_HTTP_URL": f"http://{self.address}",
            "TENSORSTORE_GCS_HTTP_VERSION": "1.1",
            # No client may look for credentials, since that search ends at a cloud's metadata address.
            "FSSPEC_GCS_TOKEN": "anon",
            "FSSPEC_GS_TOKEN": "anon",
            "GOOGLE_AUTH_TOKEN_FOR_TESTING": "none",  # TensorStore's.
            "GOOGLE_APPLICATION_CREDENTIALS": os.devnull,  # google-auth gives up at an invalid file.
            "GCSFS_NO_TELEMETRY": "1",  # It would probe that address too.
            **dict.fromkeys(("GCE_METADATA_HOST", "GCE_METADATA_ROOT", "GCE_METADATA_IP"), self.address),
            # These clients would speak gRPC, or ignore the settings above.
            "GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT": "false",
            "TENSORSTORE_GCS_BACKEND": "gcs",
            "EPATH_USE_TF": "false",
            "no_proxy": ",".join(filter(None, (os.environ.get("no_proxy"), "127.0.0.1"))),
        }
        fsspec.config.set_conf_env(fsspec.config.conf)  # It read the environment as it was imported.
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def reset(self):
        self.objects, self.requests, self.uploads, self._versions = {}, [], {}, {}
        self.refuses = lambda method, url: False

    def read(self, folder):
        """The objects under a folder, by their names within it."""
        objects = dict(self.objects)
        return {url.removeprefix(f"{folder}/"): objects[url] for url in objects if url.startswith(f"{folder}/")}

    def generation(self, url):
        """The microsecond at which an object's present content was first seen, or 0 if it is absent."""
        if url not in self.objects:
            return 0
        if url not in self._versions or self._versions[url][0] is not self.objects[url]:
            self._versions[url] = self.objects[url], time.time_ns() // 1000
        return self._versions[url][1]

    def describe(self, url):
        bucket, _, name = url.removeprefix("gs://").partition("/")
        generation, size = self.generation(url), len(self.objects[url])
        changed = datetime.datetime.fromtimestamp(generation / 1e6, datetime.UTC).isoformat(timespec="milliseconds")
        return {
            **{"kind": "storage#object", "bucket": bucket, "name": name, "size": str(size)},
            **{"generation": str(generation), "metageneration": "1"},
            **dict.fromkeys(("updated", "timeCreated"), changed.replace("+00:00", "Z")),
        }

    def handle_error(self, request, client_address):
        """A client may hang up, or be killed, before its reply."""


class _Handler(http.server.BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True
    _upload_ids = itertools.count()

    def log_message(self, *_):
        pass

    def respond(self):
        body = self.rfile.read(size := int(self.headers.get("Content-Length", 0)))
        if len(body) < size:
            return
        with self.server.lock:
            status, content, headers = self._reply(body)
        if status >= 400:
            content = {"error": {"code": status, "message": http.HTTPStatus(status).phrase}}
        if not isinstance(content, bytes):
            content, headers = json.dumps(content).encode(), headers | {"Content-Type": "application/json"}
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(content)}).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = do_PUT = do_DELETE = respond

    def _reply(self, body):
        server, (_, _, path, query, _) = self.server, urllib.parse.urlsplit(self.path)
        query = dict(urllib.parse.parse_qsl(query))
        server.requests.append(self.path)
        if not (route := re.search(r"/storage/v1/b/([^/]+)(/o)?/?([^/]*)(?:/(moveTo|rewriteTo)/.*o/([^/]+))?$", path)):
            return 404, None, {}
        bucket, has_objects, name, action, target = (urllib.parse.unquote(part or "") for part in route.groups())
        root, kind = f"gs://{bucket}/", query.get("uploadType")
        if kind == "multipart":
            boundary, rest = re.match(rb"(--.*?)\r?\n(.*)", body, re.S).groups()
            newline = b"\r\n" if body.startswith(boundary + b"\r") else b"\n"
            head, body = (part.split(newline * 2, 1)[1] for part in rest.split(newline + boundary)[:2])
            name = json.loads(head)["name"]
        elif kind:
            name = query.get("name") or json.loads(body)["name"]
        url = root + name
        if server.refuses(self.command, root + (target or name or query.get("prefix", ""))):
            return 403, None, {}
        if int(query.get("ifGenerationMatch", server.generation(url))) != server.generation(url):
            return 412, None, {}
        if kind == "resumable" and "upload_id" not in query:
            server.uploads[upload := str(next(self._upload_ids))] = b""
            query = urllib.parse.urlencode({"uploadType": kind, "upload_id": upload, "name": name})
            return 200, b"", {"Location": f"http://{server.address}{path}?{query}"}
        if kind == "resumable":
            body = server.uploads[query["upload_id"]] = server.uploads[query["upload_id"]] + body
            if self.headers.get("Content-Range", "").endswith("/*"):
                return 308, b"", {"Range": f"bytes=0-{len(body) - 1}"}
        if kind:
            server.objects[url] = body
            return 200, server.describe(url), {}
        if not name:
            return 200, self._listing(root, query) if has_objects else {"kind": "storage#bucket", "name": bucket}, {}
        if url not in server.objects:
            return 404, None, {}
        if action:
            server.objects[root + target] = server.objects.pop(url) if action == "moveTo" else server.objects[url]
            return 200, server.describe(root + target) | {"done": True}, {}
        if self.command == "DELETE":
            del server.objects[url]
            return 204, b"", {}
        return self._content(url) if query.get("alt") == "media" else (200, server.describe(url), {})

    def _content(self, url):
        content = self.server.objects[url]
        headers = {"x-goog-generation": self.server.generation(url), "x-goog-metageneration": 1}
        if not (span := re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", ""))):
            return 200, content, headers
        start, stop = int(span[1]), min(int(span[2] or len(content)) + 1, len(content))
        return 206, content[start:stop], headers | {"Content-Range": f"bytes {start}-{stop - 1}/{len(content)}"}

    def _listing(self, root, query):
        prefix, items, folders = query.get("prefix", ""), [], set()
        for url in sorted(self.server.objects):
            if url.startswith(root + prefix):
                first, slash, _ = url.removeprefix(root + prefix).partition("/")
                if slash and query.get("delimiter"):
                    folders.add(f"{prefix}{first}/")
                else:
                    items.append(self.server.describe(url))
        return {"kind": "storage#objects", "items": items, "prefixes": sorted(folders)}
