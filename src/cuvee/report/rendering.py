"""Template rendering, and placeholders for content that fails to render. Imports no NumPy."""

import traceback
from collections.abc import Callable
from functools import cache
from typing import Any

import jinja2
from markupsafe import Markup

from cuvee.report import formatting

_FILTERS = (
    formatting.format_number,
    formatting.format_signed,
    formatting.format_milliseconds,
    formatting.format_count,
    formatting.format_units,
    formatting.join_words,
)


@cache
def _get_environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("cuvee.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters |= {function.__name__: function for function in _FILTERS}
    return environment


def render_template(template_name: str, **context: Any) -> Markup:
    """Render `templates/<template_name>.html`. Every value that is not `Markup` is escaped."""
    return Markup(_get_environment().get_template(f"{template_name}.html").render(context))


def render_or_placeholder[**P](
    description: str, render: Callable[P, Markup], *args: P.args, **kwargs: P.kwargs
) -> Markup:
    """Call `render`; on any exception, log it and return a placeholder with `description`."""
    try:
        return render(*args, **kwargs)
    except Exception as error:
        traceback.print_exc()
        placeholder = Markup('<p class="fault">{} could not be shown ({}: {}).</p>')
        return placeholder.format(description, type(error).__name__, error)
