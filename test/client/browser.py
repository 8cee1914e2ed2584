"""Drives a headless Chromium through its DevTools pipe."""

import base64
import json
import os
import select
import shutil
import subprocess

from client_harness import LIMIT_SECONDS, wait_until

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "google-chrome", "chromium-browser"))), None)
FLAGS = (
    "--headless",
    "--remote-debugging-pipe",
    "--no-sandbox",  # Which root needs.
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--no-proxy-server",
    # No name leads anywhere, so a page that needs the network fails.
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
)
KEY_CODES = {"Tab": 9, "Enter": 13}


class Browser:
    """One tab. `errors` collects its exceptions and what it logs as errors."""

    def __init__(self, folder):
        self.errors = []
        self.downloads = folder / "downloads"
        self._unread = b""
        self._calls = 0
        self._session = {}
        # It reads descriptor 3 and writes descriptor 4.
        launch = ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >&2', "sh", CHROMIUM]
        with (folder / "chromium.log").open("wb") as log:
            self._process = subprocess.Popen(
                [*launch, *FLAGS, f"--user-data-dir={folder / 'profile'}", "about:blank"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                bufsize=0,
            )
        self.call("Browser.setDownloadBehavior", behavior="allow", downloadPath=str(self.downloads))
        tab = self.call("Target.createTarget", url="about:blank")
        self._session = {"sessionId": self.call("Target.attachToTarget", **tab, flatten=True)["sessionId"]}
        self.call("Runtime.enable")
        self.call("Log.enable")

    def close(self):
        self._process.stdin.close()
        self._process.wait(LIMIT_SECONDS)
        self._process.stdout.close()

    def _receive(self):
        while b"\0" not in self._unread:
            assert select.select([self._process.stdout], [], [], LIMIT_SECONDS)[0], "Chromium does not answer"
            more = os.read(self._process.stdout.fileno(), 1 << 20)
            assert more, "Chromium has ended"
            self._unread += more
        message, self._unread = self._unread.split(b"\0", 1)
        return json.loads(message)

    def call(self, method, **parameters):
        """Raises RuntimeError if Chromium refuses."""
        self._calls += 1
        request = {"id": self._calls, "method": method, "params": parameters, **self._session}
        self._process.stdin.write(json.dumps(request).encode() + b"\0")
        while (message := self._receive()).get("id") != self._calls:
            event = message.get("params", {})
            if "exceptionDetails" in event or "error" in (event.get("type"), event.get("entry", {}).get("level")):
                self.errors.append(event)
        if "error" in message:
            raise RuntimeError(message["error"])
        return message["result"]

    def value(self, expression):
        reply = self.call("Runtime.evaluate", expression=expression, returnByValue=True, awaitPromise=True)
        assert "exceptionDetails" not in reply, reply
        return reply["result"].get("value")

    def wait(self, expression):
        def attempt():
            try:
                return self.value(expression)
            except RuntimeError:  # The page was replaced meanwhile.
                return None

        return wait_until(attempt)

    def leave_by(self, action):
        """Does what leads to another page, and waits until that is shown."""
        self.value("window.isOld = true")
        action()
        self.wait("!window.isOld && document.querySelector('main')?.ariaBusy === 'false'")

    def open(self, url):
        self.leave_by(lambda: self.call("Page.navigate", url=url))

    def texts(self, selector):
        return self.value(f"[...document.querySelectorAll({json.dumps(selector)})].map((one) => one.innerText)")

    def wait_for_text(self, text, selector="main"):
        self.wait(f"document.querySelector({json.dumps(selector)})?.innerText.includes({json.dumps(text)})")

    def click(self, selector):
        self.value(f"document.querySelector({json.dumps(selector)}).click()")

    def follow(self, selector):
        self.leave_by(lambda: self.click(selector))

    def type(self, selector, text):
        """In place of what the field holds."""
        self.value(f"((field) => (field.focus(), field.select()))(document.querySelector({json.dumps(selector)}))")
        self.call("Input.insertText", text=text)

    def press(self, key):
        text = {"text": "\r"} if key == "Enter" else {}
        self.call("Input.dispatchKeyEvent", type="keyDown", key=key, windowsVirtualKeyCode=KEY_CODES[key], **text)
        self.call("Input.dispatchKeyEvent", type="keyUp", key=key, windowsVirtualKeyCode=KEY_CODES[key])

    def emulate(self, width, scheme):
        self.call("Emulation.setDeviceMetricsOverride", width=width, height=800, deviceScaleFactor=1, mobile=False)
        self.call("Emulation.setEmulatedMedia", features=[{"name": "prefers-color-scheme", "value": scheme}])

    def screenshot(self, path):
        """Of the whole page."""
        width, height = self.value("[innerWidth, document.documentElement.scrollHeight]")
        clip = {"x": 0, "y": 0, "width": width, "height": height, "scale": 1}
        shot = self.call("Page.captureScreenshot", clip=clip, captureBeyondViewport=True)
        path.write_bytes(base64.b64decode(shot["data"]))
