"""Serves the pages to this machine only, and only to whoever has the token."""

import hmac
import json
import logging
import secrets
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment
from wsgiref.util import shift_path_info

from flask import Flask, Response, render_template
from jinja2 import StrictUndefined
from pydantic import Field
from waitress import create_server
from werkzeug.exceptions import HTTPException, SecurityError

from harness.errors import InputError
from harness.inputs.settings import Options
from harness.stages.report import words
from harness.store.folder import PROTOCOL, RESULTS, RunFolder
from harness.viewer.pages import Unreadable, pages
from harness.viewer.run_progress import is_in_use
from harness.viewer.transcripts import prose_of
from harness.viewer.watcher import Watcher

log = logging.getLogger("harness")

LOOPBACK = "127.0.0.1"
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",  # so that the browser keeps no patient data on disk
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
}


class ViewChoice(Options):
    port: int = Field(default=0, ge=0, le=65535)
    """With 0, any free one."""


def serve(folder: RunFolder, port: int, announce: Callable[[str], None]) -> None:
    """Until Ctrl-C. `announce` is given the address, once it answers."""
    token = secrets.token_urlsafe(24)
    app = make_app(folder)
    for name in app.jinja_env.list_templates():  # now, and not while the first page waits
        app.jinja_env.get_template(name)
    application = _behind_token(app, token)
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # it warns whenever a request has to wait
    try:
        # A page above `outbuf_overflow` would pass through a file outside the run folder.
        server = create_server(
            application, host=LOOPBACK, port=port, outbuf_overflow=sys.maxsize, max_request_body_size=1024
        )
    except OSError as error:
        raise InputError(f"port: {port} cannot be used: {error.strerror}. With port=0, a free one is taken") from None
    with suppress(KeyboardInterrupt):
        announce(f"http://{LOOPBACK}:{server.effective_port}/{token}/")
        server.run()


def make_app(folder: RunFolder) -> Flask:
    """The pages, without the check of the token."""
    watcher = _watch(folder)
    app = Flask(__name__, root_path=str(Path(__file__).parent), template_folder="templates")
    app.config["TRUSTED_HOSTS"] = [LOOPBACK, "localhost"]  # on any port, since a tunnel may end on another
    app.extensions["watcher"] = watcher
    app.jinja_options = {"autoescape": True, "undefined": StrictUndefined, "trim_blocks": True, "lstrip_blocks": True}
    app.jinja_env.globals |= {"words": words, "folder": folder.path, "duration": _duration}
    app.jinja_env.globals |= {"as_json": partial(json.dumps, indent=1, ensure_ascii=False), "prose_of": prose_of}
    app.jinja_env.finalize = _printable
    app.register_blueprint(pages)
    app.register_error_handler(Exception, _error_page)
    app.after_request(_with_headers)
    return app


def _watch(folder: RunFolder) -> Watcher:
    if not folder.path.is_dir():
        raise InputError(f"out: {folder.path} is no run folder")
    if (folder / RESULTS).exists() and not (folder / PROTOCOL).exists():
        raise InputError(f"out: {folder.path} has only results, and no cases or calls to show; see its report")
    watcher = Watcher(folder)
    if not is_in_use(folder):  # else it may not have been prepared yet
        watcher.snapshot()
    return watcher


def _behind_token(app: WSGIApplication, token: str) -> WSGIApplication:
    """The token is the first part of the path. A cookie would also be sent to this machine's other servers."""

    def guarded(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        given = shift_path_info(environ) or ""
        if hmac.compare_digest(given.encode(), token.encode()):
            return app(environ, start_response)
        refusal = Response("Open the address that 'harness view' printed.\n", 403, _HEADERS, "text/plain")
        return refusal(environ, start_response)

    return guarded


def _with_headers(response: Response) -> Response:
    response.headers.update(_HEADERS)
    return response


def _error_page(error: Exception) -> Any:
    if isinstance(error, SecurityError):
        return Response(f"The viewer answers only as {LOOPBACK} or localhost.\n", 403, mimetype="text/plain")
    if isinstance(error, HTTPException):
        message, status = str(error.description), error.code
    elif isinstance(error, InputError):
        message, status = str(error), 503 if isinstance(error, Unreadable) else 400
    else:  # its message may quote a patient's record
        message, status = f"this page could not be made ({type(error).__name__})", 500
        log.warning("%s", message)
    return render_template("error.html.jinja", message=message, status=status), status


def _printable(value: Any) -> Any:
    """JSON can spell half of a surrogate pair, which no page can hold."""
    return value.encode(errors="replace").decode() if type(value) is str and not value.isascii() else value


def _duration(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))
