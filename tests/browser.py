"""Drives the console in Chromium, as one member of staff."""

import time
from urllib.parse import quote

from playwright.sync_api import expect

DOUBLE_CLICK_INTERVAL_MS = 200
REPEAT_WINDOW_MS = 500
"""The console ignores a second activation of a button within this time."""

expect.set_options(timeout=30_000)


class ConsoleTab:
    """Appends each JavaScript error, policy violation and cross-origin request to `errors`."""

    def __init__(self, context, url, errors):
        self.page = page = context.new_page()
        self.case = page.get_by_role("article")
        self.banner = page.locator(".banner")
        self.alert = page.get_by_role("alert")
        self.case_status = self.case.get_by_role("status").first
        page.on("pageerror", errors.append)
        page.on("console", lambda log: "Content Security" in log.text and errors.append(log.text))
        page.on("request", lambda request: request.url.startswith(url) or errors.append(request))
        page.on("dialog", lambda dialog: dialog.accept())
        page.goto(url)

    def sign_in(self, key):
        self.page.locator("input[type=password]").fill(key)
        self.page.keyboard.press("Enter")

    def open_screen(self, name):
        self.page.evaluate("name => { location.hash = name }", name)
        expect(self.page.locator("nav [aria-current]")).to_have_attribute("href", f"#{name}")

    def open_case(self, case_id):
        self.page.evaluate("hash => { location.hash = hash }", f"queue?case={quote(case_id)}")
        expect(self.case.get_by_text(case_id, exact=True).first).to_be_visible()

    def paste_question(self, question):
        self.open_screen("paste")
        self.page.get_by_role("textbox").fill(question)
        self.page.keyboard.press("Control+Enter")

    def get_button(self, name, container=None):
        return (container or self.page).get_by_role("button", name=name, exact=True).first

    def get_shortcut_control(self, key):
        return self.page.locator(f'[aria-keyshortcuts="{key}" i]:not([aria-disabled])')

    def press_shortcut(self, key):
        expect(self.get_shortcut_control(key)).to_be_attached()
        self.page.keyboard.press(key)

    def focus_with_tab(self, locator, max_presses=20):
        expect(locator).to_be_visible()
        for _ in range(max_presses):
            self.page.keyboard.press("Tab")
            if locator.evaluate("element => element === document.activeElement"):
                return
        raise AssertionError(f"{max_presses} presses of Tab do not reach {locator}")

    def wait_past_repeat_window(self):
        self.page.wait_for_timeout(REPEAT_WINDOW_MS)

    def double_click(self, button, wait_for_redraw, *, is_touch=False):
        """Click twice at one point. The second click hits what the first one has put there.

        The events have explicit timestamps, so their interval is independent of the machine's load.
        With `is_touch` both are single clicks, as on a touch screen.
        """
        button.hover()
        box, start_time = button.bounding_box(), time.time()
        session = self.page.context.new_cdp_session(self.page)
        for index in range(2):
            event = {
                "x": box["x"] + box["width"] / 2,
                "y": box["y"] + box["height"] / 2,
                "button": "left",
                "clickCount": 1 if is_touch else index + 1,
                "timestamp": start_time + index * DOUBLE_CLICK_INTERVAL_MS / 1000,
            }
            for event_type in ("mousePressed", "mouseReleased"):
                session.send("Input.dispatchMouseEvent", {"type": event_type, **event})
            wait_for_redraw()
            expect(self.page.locator("main [aria-disabled]")).to_have_count(0)

    def hold_requests(self, url_pattern, method):
        """Return a list that receives the routes of matching requests, which stay pending."""
        routes = []
        self.page.route(
            url_pattern,
            lambda route: (
                routes.append(route) if route.request.method == method else route.fallback()
            ),
        )
        return routes

    def wait_for_route(self, routes):
        for _ in range(600):
            if routes:
                return routes.pop()
            self.page.wait_for_timeout(50)
        raise AssertionError("no matching request was sent in 30 s")

    def poll_now(self):
        """Trigger the reload that the next poll would do."""
        self.page.evaluate("dispatchEvent(new Event('online'))")
