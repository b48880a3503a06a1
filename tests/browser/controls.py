"""A pytest plug-in that fails a whole run if the page showed a control that no test used."""

from pathlib import Path

import pytest

WHOLE_RUNS = ("", "not own_environment")  # the `-m` of `make test-all` and of `make test`


class Controls:
    def __init__(self):
        self.names = {"seen": set(), "used": set()}

    @property
    def untouched(self):
        return sorted(self.names["seen"] - self.names["used"])

    def watch(self, context):
        context.expose_function("reportControls", lambda what, new: self.names[what].update(new))
        context.add_init_script(path=Path(__file__).with_suffix(".js"))

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node):
        for what, names in getattr(node, "workeroutput", {}).get("controls", {}).items():
            self.names[what].update(names)

    def pytest_sessionfinish(self, session):
        config = session.config
        if hasattr(config, "workeroutput"):
            config.workeroutput["controls"] = {what: [*n] for what, n in self.names.items()}
            return
        has_page_tests = {"tests", "tests/browser"} & {each.rstrip("/") for each in config.args}
        picks_some = config.option.keyword or config.option.markexpr not in WHOLE_RUNS
        is_whole = has_page_tests and not picks_some
        if is_whole and self.untouched:
            reporter = config.pluginmanager.get_plugin("terminalreporter")
            reporter.write_sep("=", "visible controls that no test used", red=True)
            reporter.write_line("\n".join(self.untouched))
            session.exitstatus = session.exitstatus or pytest.ExitCode.TESTS_FAILED
