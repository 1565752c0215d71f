"""Serving the live page on loopback."""

import io
import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import resources
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import flask
from werkzeug.serving import BaseWSGIServer, make_server

from gensweep.data.errors import GensweepError
from gensweep.search.access import REFUSAL, Gate
from gensweep.search.ports import HOST
from gensweep.search.watching.run_view import PICTURES

if TYPE_CHECKING:
    from gensweep.search.watching.viewer import Address

_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data: blob:; "
    "style-src 'unsafe-inline'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
}
_TEXT = (".txt", ".log", ".json", ".jsonl", ".csv", ".tsv", ".yaml", ".yml")


class Source(Protocol):
    """A Viewer, here or on a cluster's head."""

    def parts(self, address: "Address", known: str = "") -> list[dict[str, Any]]: ...

    def file(self, address: "Address") -> bytes: ...


def _address() -> dict[str, str]:
    """Return the keys of the request's query, which say what to show."""
    return {name: value for name, value in flask.request.args.items() if name != "token"}


def _credentials() -> tuple[str, dict[str, str]]:
    headers = {name.lower(): value for name, value in flask.request.headers.items()}
    return flask.request.query_string.decode("latin-1"), headers


def _application(source: Source, gate: Gate) -> flask.Flask:
    app, lock, here = (
        flask.Flask(__name__, static_folder=None),
        threading.Lock(),
        Path(__file__).parent,
    )
    # Another site's name that resolves to loopback must not let its pages read this one.
    app.config["TRUSTED_HOSTS"] = [HOST, "localhost"]

    @app.before_request
    def refuse_strangers() -> flask.Response | None:
        if gate.admits(*_credentials()):
            return None
        return flask.Response(REFUSAL, 403, mimetype="text/plain")

    @app.get("/")
    def page() -> flask.Response:
        return flask.send_file(here / "page.html")

    @app.get("/<any(page, morph):name>.js")
    def script(name: str) -> flask.Response:
        return flask.send_file(here / f"{name}.js")

    @app.get("/plotly.js")
    def plotly() -> flask.Response:
        return flask.send_file(str(resources.files("plotly") / "package_data" / "plotly.min.js"))

    @app.get("/parts")
    def parts() -> dict[str, Any]:
        with lock:
            known = flask.request.headers.get("X-Known", "")
            return {"parts": source.parts(_address(), known)}

    @app.get("/file")
    def file() -> flask.Response:
        with lock:
            content = source.file(_address())
        # No file is served as a page or a script, whatever its name.
        name = Path(flask.request.args["name"])
        kind = PICTURES.get(name.suffix.lower()) or ("text/plain" if name.suffix in _TEXT else None)
        return flask.send_file(
            io.BytesIO(content), kind or "application/octet-stream", not kind, name.name
        )

    @app.errorhandler(GensweepError)
    def refuse(error: GensweepError) -> tuple[dict[str, str], int]:
        return {"error": str(error)}, 404

    @app.after_request
    def protect(response: flask.Response) -> flask.Response:
        response.headers.update(_HEADERS)
        if cookie := gate.cookie_to_set(*_credentials()):
            response.headers.add("Set-Cookie", cookie)
        return response

    return app


@contextmanager
def page_server(source: Source, port: int, token: str) -> Iterator[BaseWSGIServer]:
    """Yield a server that listens on the port. Call its `serve_forever`."""
    logging.getLogger("werkzeug").setLevel(logging.ERROR)  # or it prints each request
    with make_server(HOST, port, _application(source, Gate.of(token)), threaded=True) as server:
        yield server
