"""Headless Chromium, for testing the web UI."""

import contextlib
import os
import shutil
from urllib.parse import urlsplit

from playwright.sync_api import expect, sync_playwright

# Disable the GPU and all background network traffic.
CHROMIUM_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
TIMEOUT_MS = 30_000


@contextlib.contextmanager
def launch_chromium():
    """Yields the browser at $CHROMIUM, or else `chromium` on PATH."""
    path = shutil.which(os.environ.get("CHROMIUM", "chromium"))
    assert path, "the web UI tests need chromium on PATH, or its path in $CHROMIUM"
    expect.set_options(timeout=TIMEOUT_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=CHROMIUM_FLAGS)


class BrowserTab:
    """Opens `url` in a new profile. `problems` collects console errors, dialogs and cross-origin requests."""

    def __init__(self, browser, url, **context_options):
        self._context = browser.new_context(**{"viewport": {"width": 1440, "height": 900}, **context_options})
        self._origin = urlsplit(url).netloc
        self.problems = []
        self.page = self._context.new_page()
        self.page.set_default_timeout(TIMEOUT_MS)
        self.page.on("console", self._check_console_message)
        self.page.on("request", self._check_request)
        self.page.on("dialog", self._dismiss_dialog)
        self.page.on("pageerror", lambda error: self.problems.append(f"uncaught: {error.stack}"))
        self.page.goto(url)

    def disconnect(self):
        """Fails every API request of this profile until `reconnect` is called."""
        self._context.route("**/api/**", lambda route: route.abort())
        expect(self.page.locator("#connection-lost")).to_be_visible()

    def reconnect(self):
        self._context.unroute("**/api/**")

    def _check_console_message(self, message):
        if message.type == "error":
            self.problems.append(f"console: {message.text}")

    def _check_request(self, request):
        url = urlsplit(request.url)
        if url.scheme not in ("data", "blob") and url.netloc != self._origin:
            self.problems.append(f"request: {request.url}")

    def _dismiss_dialog(self, dialog):
        self.problems.append(f"dialog: {dialog.message}")
        dialog.dismiss()

    def close(self):
        self._context.close()
