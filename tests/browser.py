"""Headless Chromium, for the tests of pages."""

import json
import shutil
import subprocess
from uuid import uuid4

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
LAPTOP, PHONE, NARROW = (1280, 800), (390, 844), (320, 640)
KEYS = {"Tab": 9, "Enter": 13, "Escape": 27}


class Browser:
    """One tab, driven by the DevTools protocol over pipes."""

    def __init__(self, profile):
        flags = ["--headless", "--no-sandbox", "--disable-gpu", "--no-first-run", "--disable-background-networking"]
        flags += ["--disable-component-update", f"--user-data-dir={profile}", "--remote-debugging-pipe"]
        command = ["sh", "-c", 'exec "$@" 3<&0 4>&1 >/dev/null 2>&1', "sh", CHROMIUM, *flags]
        self.process, self.session = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE), {}
        tab = self.send("Target.createTarget", url="about:blank")
        self.session = self.send("Target.attachToTarget", flatten=True, **tab)
        self.send("Page.enable")
        self.send("Runtime.enable")
        self.send("Emulation.setFocusEmulationEnabled", enabled=True)

    def send(self, method, **params):
        self.process.stdin.write(json.dumps({"id": 1, "method": method, "params": params, **self.session}).encode())
        self.process.stdin.write(b"\0")
        self.process.stdin.flush()
        return self.wait("id", 1)["result"]

    def wait(self, key, value):
        while True:
            message = json.loads(bytes(iter(lambda: self.process.stdout.read(1)[0], 0)))
            assert message.get("method") != "Runtime.exceptionThrown", message
            if message.get(key) == value:
                return message

    def open(self, path, address="", size=LAPTOP):
        screen = {"width": size[0], "height": size[1], "deviceScaleFactor": 1, "mobile": size != LAPTOP}
        self.send("Emulation.setDeviceMetricsOverride", **screen)
        self.send("Page.navigate", url=f"{path.as_uri()}?{uuid4().hex}#{address}")
        self.wait("method", "Page.loadEventFired")

    def __call__(self, script):
        reply = self.send("Runtime.evaluate", expression=script, returnByValue=True, awaitPromise=True)
        assert "exceptionDetails" not in reply, reply
        return reply["result"].get("value")

    def each(self, selector, script="node.textContent"):
        return self(f"[...document.querySelectorAll({selector!r})].map(node => {script})")

    def boxes(self, selector):
        return self.each(selector, "node.getBoundingClientRect().toJSON()")

    def press(self, selector, touch=False):
        self(f"document.querySelector({selector!r}).scrollIntoView({{block: 'nearest'}})")
        box = self.boxes(selector)[0]
        place = {"x": box["x"] + box["width"] / 2, "y": box["y"] + box["height"] / 2}
        if touch:
            self.send("Input.dispatchTouchEvent", type="touchStart", touchPoints=[place])
            self.send("Input.dispatchTouchEvent", type="touchEnd", touchPoints=[])
            return
        for kind in ("mousePressed", "mouseReleased"):
            self.send("Input.dispatchMouseEvent", type=kind, button="left", clickCount=1, **place)

    def back(self):
        self("new Promise(done => { addEventListener('popstate', () => done()); history.back(); })")

    def reload(self):
        self.send("Page.reload")
        self.wait("method", "Page.loadEventFired")
        self.settle()

    def settle(self):
        self("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")

    def key(self, name):
        text = {"text": "\r"} if name == "Enter" else {}
        self.send("Input.dispatchKeyEvent", type="keyDown", key=name, windowsVirtualKeyCode=KEYS[name], **text)

    def shown(self, selector):
        """The text that a reader sees."""
        return self.each(selector, "node.checkVisibility() ? node.innerText : ''")
