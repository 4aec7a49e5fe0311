"""What all parts of the configuration share."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    model_validator,
)

from cuvee.errors import format_suggestion


def wrap_in_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _resolve_path(path: Path) -> Path:
    path = path.expanduser().resolve()
    if set("{}") & set(str(path)):
        raise ValueError(f"Snakemake cannot work with the braces in {path}; rename the directory")
    return path


AbsolutePath = Annotated[Path, AfterValidator(_resolve_path)]
Positive = Annotated[float, Field(gt=0)]


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        use_attribute_docstrings=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _reject_unknown_keys(cls, values: Any) -> Any:
        if not isinstance(values, Mapping):
            return {} if values is None else values
        for key in values:
            if key not in cls.model_fields:
                hint = format_suggestion(str(key), cls.model_fields)
                raise ValueError(
                    f"unknown key '{key}'{hint}; the keys are {', '.join(cls.model_fields)}"
                )
        return values
