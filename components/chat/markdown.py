"""Renders a reply's Markdown as HTML, in which the model's text cannot inject markup."""

import html
from collections.abc import Callable
from typing import Any

from markdown_it import MarkdownIt

# No raw HTML, so a tag shows as typed; no images, so a reply makes the browser fetch nothing;
# no link definitions, because those lines would vanish.
_parser = MarkdownIt("js-default", {"html": False, "breaks": True}).disable(["image", "reference"])


def _open_link(renderer: Any, tokens: Any, index: int, options: Any, env: Any) -> str:
    """Render a link's opening tag, so that it opens in a new tab."""
    tokens[index].attrs.update(target="_blank", rel="noopener noreferrer")
    return renderer.renderToken(tokens, index, options, env)


_parser.add_render_rule("link_open", _open_link)


def to_html(text: str, render: Callable[[str], str] = _parser.render) -> str:
    """Render a reply as HTML. Any text up to `</think>` gets its own div, which can be hidden."""
    thinking, closing, answer = text.partition("</think>")
    if not closing:
        return render(text)
    return f'<div class="thought">{render(thinking + closing)}</div>{render(answer)}'


def as_typed(text: str) -> str:
    """Render a reply as preformatted text, with no Markdown."""
    return to_html(text, lambda part: f"<pre>{html.escape(part)}</pre>")
