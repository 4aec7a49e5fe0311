"""The settings of reading events."""

from typing import Annotated

from pydantic import Field

from cuvee.config.section import Section

_MAX_DELAY_SECONDS = 1.0  # a larger delay is certainly in milliseconds


class EventsConfig(Section):
    column: str | None = None
    """The column of `events.tsv` that names the conditions. Default: the one that holds them."""
    delay: Annotated[float, Field(gt=-_MAX_DELAY_SECONDS, lt=_MAX_DELAY_SECONDS)] = 0.0
    """The seconds from a trigger to its stimulus, which are added to each event's onset."""
