"""A package index on loopback, with wheels that are written by hand, and a conda channel."""

import base64
import contextlib
import functools
import hashlib
import http.server
import io
import json
import tarfile
import threading
import zipfile
from pathlib import Path


def write_wheel(folder, name, version, files, requires=(), tag="py3-none-any"):
    stem = f"{name.replace('-', '_')}-{version}"
    metadata = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    metadata += [f"Requires-Dist: {each}" for each in requires]
    files = {
        **files,
        f"{stem}.dist-info/METADATA": "\n".join(metadata) + "\n",
        f"{stem}.dist-info/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n",
    }
    files = {path: text.encode() if isinstance(text, str) else text for path, text in files.items()}
    rows = [f"{path},sha256={_digest(data)},{len(data)}\n" for path, data in files.items()]
    files[f"{stem}.dist-info/RECORD"] = "".join([*rows, f"{stem}.dist-info/RECORD,,\n"])
    wheel = Path(folder, f"{stem}-{tag}.whl")
    wheel.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(wheel, "w") as archive:
        for path, data in files.items():
            archive.writestr(path, data)
    return wheel


def _digest(data):
    return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()


class Index:
    def __init__(self, root, login=None):
        self.root = Path(root)
        self.login = login
        self.address = None

    def add(self, name, version, code="", *, requires=(), files=None, yanked=False, **wheel):
        """A module of that name, with `V` for its version."""
        module = {f"{name.replace('-', '_')}/__init__.py": f"V = {version!r}\n{code}\n"}
        file = write_wheel(
            self.root / name, name, version, module | (files or {}), requires, **wheel
        )
        with (file.parent / "index.html").open("a") as page:
            page.write(f'<a href="{file.name}"{" data-yanked" * yanked}>{file.name}</a>\n')

    @contextlib.contextmanager
    def served(self):
        handler = functools.partial(_Handler, self.login, directory=self.root)
        with _Server(("127.0.0.1", 0), handler) as server:
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
            self.address = f"http://127.0.0.1:{server.server_port}/"
            try:
                yield self
            finally:
                server.shutdown()


class _Server(http.server.ThreadingHTTPServer):
    request_queue_size = 256


class _Handler(http.server.SimpleHTTPRequestHandler):
    def __init__(self, login, *arguments, **keywords):
        self._wanted = login and "Basic " + base64.b64encode(login.encode()).decode()
        super().__init__(*arguments, **keywords)

    def send_head(self):
        if self._wanted and self.headers.get("Authorization") != self._wanted:
            self.send_error(401)
            return None
        return super().send_head()

    def log_message(self, *_):
        pass


def write_channel(root, packages):
    """Each package is a name, a version, what it depends on, and the script in bin of that name."""
    records = {}
    (root / "noarch").mkdir(parents=True)
    for name, version, depends, script in packages:
        record = {"name": name, "version": version, "build": "h0", "build_number": 0}
        record |= {"depends": depends, "subdir": "noarch", "noarch": "generic"}
        files = {"info/index.json": json.dumps(record), "info/files": f"bin/{name}\n"}
        file = root / "noarch" / f"{name}-{version}-h0.tar.bz2"
        with tarfile.open(file, "w:bz2") as archive:
            for path, text in (files | {f"bin/{name}": f"#!/bin/sh\n{script}\n"}).items():
                member = tarfile.TarInfo(path)
                member.size, member.mode = len(text), 0o755
                archive.addfile(member, io.BytesIO(text.encode()))
        content = file.read_bytes()
        digests = {
            "md5": hashlib.md5(content).hexdigest(),
            "sha256": hashlib.sha256(content).hexdigest(),
        }
        records[file.name] = record | digests | {"size": len(content)}
    (root / "noarch" / "repodata.json").write_text(json.dumps({"packages": records}))
    return str(root)
