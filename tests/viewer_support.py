"""What the tests of the viewer share."""

import html
import re
import signal
import subprocess
from contextlib import contextmanager
from pathlib import Path

from support import COMMAND, hear_ctrl_c

from harness.store.folder import RunFolder
from harness.viewer.server import make_app

HOSTILE = "<script>document.title='run'</script><img src=x onerror=alert(1)> {{ 7 * 7 }}"


class Reader:
    """Reads a folder's pages in this process."""

    def __init__(self, folder):
        self.client = make_app(RunFolder(Path(folder))).test_client()

    def page(self, address, status=200, /, **query):
        response = self.client.get(address, query_string=query or None)
        assert response.status_code == status, response.text.partition("<main>")[2][:300]
        return response.text

    def text(self, address, status=200, /, **query):
        """The words on the page."""
        return " ".join(html.unescape(re.sub("<[^>]*>", " ", self.page(address, status, **query))).split())

    def cases(self, **query):
        """The addresses of the table's cases, by name, in order."""
        found = re.findall('<a class="case" [^>]*href="([^"]*)">([^<]*)', self.page("/cases", **query))
        return {html.unescape(name): html.unescape(address) for address, name in found}

    def links(self, address):
        return [html.unescape(link).partition("#")[0] for link in re.findall('href="(/[^"]*)"', self.page(address))]


@contextmanager
def viewing(folder):
    """Run `harness view`, and yield the address that it prints. Ctrl-C must end it, with nothing logged."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*COMMAND, "view", f"out={folder}"], preexec_fn=hear_ctrl_c, **pipes) as viewer:
        try:
            yield viewer.stdout.readline().split()[-1]
        finally:
            viewer.send_signal(signal.SIGINT)
        _, logged = viewer.communicate(timeout=60)
    assert (viewer.returncode, len(logged.splitlines())) == (0, 1), logged


def files_of(folder):
    return {path: (path.stat().st_mtime_ns, path.is_file() and path.read_bytes()) for path in Path(folder).rglob("*")}
