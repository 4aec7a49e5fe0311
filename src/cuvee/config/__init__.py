"""The configuration: one model gives the defaults, the validation and the JSON Schema."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, StringConstraints, ValidationError, model_validator

from cuvee.config.analysis import ANALYSIS_TYPES, Against, Analysis, AnyAnalysis, NoiseSetting
from cuvee.config.anatomy import AnatomyConfig
from cuvee.config.events import EventsConfig
from cuvee.config.group_analysis import GroupAgainst, GroupAnalysis, check_analysis_names
from cuvee.config.inverse import InverseConfig
from cuvee.config.preprocessing import PreprocessingConfig
from cuvee.config.section import AbsolutePath, Section, wrap_in_list
from cuvee.config.summary import SummaryConfig
from cuvee.errors import InputError

__all__ = [
    "Against",
    "Analysis",
    "AnatomyConfig",
    "Config",
    "EventsConfig",
    "GroupAnalysis",
    "InverseConfig",
    "PreprocessingConfig",
    "SummaryConfig",
    "validate_config",
]

SubjectLabels = Annotated[list[int | str], BeforeValidator(wrap_in_list)]
AnalysisName = Annotated[str, StringConstraints(pattern="^[A-Za-z0-9]+$")]


class Config(Section):
    bids_root: AbsolutePath | None = None
    """The BIDS dataset. Default: a simulated demo study."""
    output_dir: AbsolutePath | None = None
    """Where results go. Default: `<bids_root>/derivatives/cuvee`, or `demo` for the demo."""
    subjects: SubjectLabels | None = None
    """The subjects to analyse, with or without `sub-`. Default: all."""
    exclude: SubjectLabels = []
    """The subjects to leave out."""
    analyses: Annotated[dict[AnalysisName, AnyAnalysis], Field(min_length=1)] | None = None
    """What to image, by name (letters and digits). Default: each trial type, or bands at rest."""
    group_analyses: dict[AnalysisName, GroupAnalysis] | None = None
    """Group tests with a design, by name. Each analysis also gets the test of its mean."""
    noise: NoiseSetting = "auto"
    """Where noise is measured. `auto`: trials less their average, or for power the empty room."""
    events: EventsConfig = EventsConfig()
    preprocessing: PreprocessingConfig = PreprocessingConfig()
    anatomy: AnatomyConfig = AnatomyConfig()
    inverse: InverseConfig = InverseConfig()
    summary: SummaryConfig = SummaryConfig()

    @model_validator(mode="after")
    def _validate_analyses(self) -> Self:
        for name, analysis in (self.analyses or {}).items():
            analysis.check_settings(name, self.noise, self.preprocessing)
            if (inverse := self.get_inverse(name)).priors and not inverse.accepts_priors:
                raise ValueError(f"the method {inverse.method} of '{name}' cannot use priors")
        return self

    @model_validator(mode="after")
    def _validate_group_analyses(self) -> Self:
        """The names of default analyses depend on the events, so the plan checks those."""
        if self.analyses:
            for name, group_analysis in (self.group_analyses or {}).items():
                check_analysis_names(name, group_analysis, self.analyses)
        return self

    def get_inverse(self, name: str) -> InverseConfig:
        """Return the settings of `inverse` for the configured or default analysis `name`."""
        analysis = (self.analyses or {}).get(name)
        return self.inverse.apply_override(analysis.inverse if analysis else None)


def _format_error(error: Mapping[str, Any]) -> str:
    location = list(error["loc"])
    if location[:1] == ["analyses"] and len(location) > 2 and location[2] in ANALYSIS_TYPES:
        del location[2]  # the tag of the union, which is no key
    key = ".".join(part for part in map(str, location) if part.isidentifier())
    if error["type"] == "value_error":
        cause = str(error["ctx"]["error"])
    elif error["type"] == "string_pattern_mismatch":
        key, cause = location[0], f"the name '{error['input']}' must be only letters and digits"
    elif error["type"] == "missing":
        cause = "a value is required"
    else:
        cause = f"{error['msg'][0].lower()}{error['msg'][1:]}, not {error['input']!r}"
    return f"In the configuration{f', under {key}' if key else ''}: {cause}."


def validate_config(settings: Mapping[str, Any]) -> Config:
    """Validate a configuration. Relative paths are resolved against the working directory."""
    try:
        return Config.model_validate(settings)
    except ValidationError as error:
        raise InputError(_format_error(error.errors()[0])) from None


def iter_documented_keys(
    model: type[Section] = Config, prefix: str = ""
) -> Iterator[tuple[str, Any, str]]:
    """Yield each key's dotted name, default and description."""
    for name, field in model.model_fields.items():
        if isinstance(field.default, Section):
            yield from iter_documented_keys(type(field.default), f"{prefix}{name}.")
            continue
        yield prefix + name, None if field.is_required() else field.default, field.description or ""
        if name == "analyses":
            yield from iter_documented_keys(Analysis, "analyses.NAME.")
        if name == "group_analyses":
            yield from iter_documented_keys(GroupAnalysis, "group_analyses.NAME.")
        if name == "against":
            against_model = GroupAgainst if model is GroupAnalysis else Against
            yield from iter_documented_keys(against_model, f"{prefix}against.")
