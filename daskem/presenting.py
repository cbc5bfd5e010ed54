"""Labelled lines as plain text for a terminal, or as a table for Jupyter."""

import html
import textwrap

Rows = list[tuple[str, str]]

NOT_MATHEMATICS = "mathjax_ignore tex2jax_ignore"
"""The HTML classes that keep Jupyter from typesetting a dollar sign in a name."""


def as_text(rows: Rows) -> str:
    indent = max(len(label) for label, _ in rows) + 2
    lines = (
        textwrap.fill(
            text,
            110,
            initial_indent=label.ljust(indent),
            subsequent_indent=" " * indent,
            break_long_words=False,
        )
        for label, text in rows
    )
    return "\n".join(lines)


def as_html(title: str, rows: Rows) -> str:
    cell = 'style="text-align: left; vertical-align: top"'
    body = "".join(
        f"<tr><th {cell}>{html.escape(label)}</th><td {cell}>{html.escape(text)}</td></tr>"
        for label, text in rows
    )
    caption = f"<caption {cell}><b>{html.escape(title)}</b></caption>"
    return f'<table class="{NOT_MATHEMATICS}">{caption}{body}</table>'
