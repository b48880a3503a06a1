"""Visitors of the page. Each test's first one uses the same tab, whose caches halve a visit."""

import re
from contextlib import ExitStack
from urllib.parse import urlsplit

ARGUMENTS = [
    "--disable-gpu",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--js-flags=--no-turbofan --no-maglev",  # a visit is over before optimised code pays off
]
ELSEWHERE = re.compile(r"https?://(?!127\.0\.0\.1:)")
DESKTOP = {"width": 1280, "height": 720}
FORGET_THE_TAB = """() => {
  sessionStorage.clear();
  Storage.prototype.setItem = () => {}; // the page stores its state as it is left
}"""
# Gradio's loading screen is gone at once, but its spinner and its timer keep asking for frames.
STOP_THE_LOADING_SCREEN = r"""{
  const request = requestAnimationFrame;
  const spinnerOrTimer = /tasks\.forEach|performance\.now\(\)-.+\/1e3/;
  window.requestAnimationFrame = (draw) => (spinnerOrTimer.test(draw) ? 0 : request(draw));
}"""


def prepare(context, controls):
    controls.watch(context)
    context.add_init_script(STOP_THE_LOADING_SCREEN)


class Visitors(ExitStack):
    """One test's visitors. Closing it leaves nothing of theirs in the profile but the caches."""

    def __init__(self, profile, controls):
        super().__init__()
        self.faults = []
        self._profile, self._controls = profile, controls
        self._is_profile_taken = False

    def visit(self, address, color_scheme="light", viewport=DESKTOP, offline=False):
        page = self._new_visitors_tab() if self._is_profile_taken else self._shared_tab(address)
        page.context.set_offline(offline)
        page.emulate_media(color_scheme=color_scheme)
        page.set_viewport_size(viewport)
        page.set_default_timeout(60_000)
        self._listen(page, "pageerror", lambda error: self.faults.append(error))
        # By `ARGUMENTS`, a request to any other host fails. Hearing of the others takes time.
        self._listen(page, "requestfailed", self._check_host)
        page.goto(address)
        return page

    def _listen(self, page, event, listener):
        page.on(event, listener)
        self.callback(page.remove_listener, event, listener)

    def _check_host(self, request):
        if ELSEWHERE.match(request.url):
            self.faults.append(request.url)

    def _new_visitors_tab(self):
        context = self.enter_context(self._profile.browser.new_context())
        prepare(context, self._controls)
        return context.new_page()

    def _shared_tab(self, address):
        self._is_profile_taken = True
        _, *tabs = self._profile.pages  # the first stays blank, and keeps the window open
        tab = tabs[0] if tabs else self._profile.new_page()
        self.callback(self._clear_profile, tab, "{}://{}".format(*urlsplit(address)))
        return tab

    def _clear_profile(self, tab, origin):
        blank, *tabs = self._profile.pages
        for each in tabs:
            if each is tab and tab.url.startswith(origin):
                tab.unroute_all()
                tab.evaluate(FORGET_THE_TAB)
                tab.goto("about:blank")
            else:
                each.close()
        self._profile.clear_cookies()
        session = self._profile.new_cdp_session(blank)
        stores = {"origin": origin, "storageTypes": "indexeddb,local_storage"}
        session.send("Storage.clearDataForOrigin", stores)
        session.detach()
