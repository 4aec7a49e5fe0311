"""The analysis types: their settings, and what each declares to the rest of the workflow.

Other code asks an analysis for these declarations, and never tests its type.
"""

from collections.abc import Mapping
from enum import StrEnum
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Discriminator,
    Field,
    Tag,
    model_validator,
)

from cuvee.config.inverse import InverseConfig, InverseOverride
from cuvee.config.preprocessing import PreprocessingConfig
from cuvee.config.section import Positive, Section, wrap_in_list

MAX_LATENCY_SECONDS = 30.0  # a larger time is certainly in milliseconds
MAX_WINDOW_SECONDS = 10.0
_SEGMENT_SECONDS = 2.0  # of the epochs that a recording without events is cut into
_MIN_CYCLES = 2  # of a band's lowest frequency, in each interval whose power is measured
_DEFAULT_WINDOW, _DEFAULT_BASELINE = (0.0, 0.5), (-0.2, 0.0)
_DEFAULT_BANDS = {"delta": (1, 4), "theta": (4, 8), "alpha": (8, 13), "beta": (13, 30)}

NoiseSetting = Literal["auto", "residuals", "baseline", "emptyroom"]
TimeInterval = tuple[float, float]


class MapQuantity(StrEnum):
    """What an effect map measures. Only maps of one quantity can be subtracted."""

    AMPLITUDE = "an evoked response"
    POWER = "a plain power map of currents"
    NORMALIZED_POWER = "a plain power map relative to the noise"
    POWER_CHANGE = "a change of power in dB"


def _validate_interval(interval: TimeInterval) -> TimeInterval:
    if not interval[0] < interval[1]:
        raise ValueError(f"the start must come before the end, got {list(interval)}")
    if max(map(abs, interval)) > MAX_LATENCY_SECONDS:
        raise ValueError(
            f"times are in seconds, and at most {MAX_LATENCY_SECONDS:g} from the event, got "
            f"{list(interval)}"
        )
    return interval


Interval = Annotated[TimeInterval, AfterValidator(_validate_interval)]
Conditions = Annotated[list[str], BeforeValidator(wrap_in_list), Field(min_length=1)]


class Against(Section):
    task: str | None = None
    """The task to subtract. Default: the same."""
    condition: Conditions | None = None
    """The trial types to subtract. Default: the same."""


def _reject_bare_name(value: Any) -> Any:
    if isinstance(value, str) and value != "baseline":
        raise ValueError(f"write {{condition: {value}}}, {{task: {value}}} or baseline")
    return value


class Analysis(Section):
    """The settings that all types share, and the defaults of their declarations."""

    type: str
    """`evoked` or `power`. Default: `power` if there is a `band`, and otherwise `evoked`."""
    task: str | None = None
    """The task's label. Default: every task that has the condition."""
    condition: Conditions | None = None
    """One trial type, or several to pool; `a` also matches `a/b`. Default: all of the task."""
    exact: bool = False
    """Match trial types by their whole names, as the default analyses do."""
    window: Interval = _DEFAULT_WINDOW
    """The seconds after the event to image."""
    baseline: Interval | None = _DEFAULT_BASELINE
    """The seconds whose mean is subtracted from each trial, or null for none."""
    band: tuple[Positive, Positive] | None = None
    """Image the power between these frequencies (Hz), and not the evoked response."""
    against: Annotated[Against | Literal["baseline"] | None, BeforeValidator(_reject_bare_name)] = (
        None
    )
    """Subtract another condition or task or, with `band`, the word `baseline`."""
    inverse: InverseOverride | None = Field(default=None, exclude_if=lambda value: value is None)
    """Keys of `inverse` for this analysis alone. The others are inherited."""

    output_suffixes: ClassVar[tuple[str, ...]] = (
        *("epo.json", "stc.json", "clusters.tsv", "fields.npz", "maps.npz", "effect.npz"),
    )
    """The files of a finished analysis that reports read. They determine which rules run."""
    report_sections: ClassVar[tuple[str, ...]] = ()
    """The sections of a subject's report, in order, by their names in `report.sections`."""
    template_keys: ClassVar[tuple[str, ...]] = ()
    """The keys that `--write-config` spells out."""
    has_signed_maps: ClassVar[bool] = False
    """Whether the sign of a map is an increase or a decrease, and not a dipole's direction."""
    has_time_courses: ClassVar[bool] = False
    """Whether each sample of the window is imaged."""
    rest_defaults: ClassVar[Mapping[str, Mapping[str, Any]]] = {}
    """The settings of its default analyses for a task without trials, by name."""

    @model_validator(mode="after")
    def _validate_contrast(self) -> Self:
        if (duration := self.window[1] - self.window[0]) > MAX_WINDOW_SECONDS:
            raise ValueError(
                f"a window may be at most {MAX_WINDOW_SECONDS:g} s long, got {duration:g} s"
            )
        if (against := self.resolved_against) and against.task == self.task:
            if self.condition is None or against.condition == self.condition:
                raise ValueError("against needs two different conditions, or two tasks")
        elif against and self.task is None:
            raise ValueError("an analysis against another task must name its own task")
        if self.against == "baseline" and not (self.band and self.condition and self.baseline):
            raise ValueError("against: baseline needs a band, a condition and a baseline")
        return self

    @property
    def resolved_against(self) -> Against | None:
        """The subtracted condition or task, with its defaults filled in."""
        if not isinstance(self.against, Against):
            return None
        return Against(
            task=self.against.task or self.task, condition=self.against.condition or self.condition
        )

    @property
    def segment_seconds(self) -> float | None:
        """The length of consecutive epochs over the recording; None to lock them to events."""
        return None

    @property
    def epoch_intervals(self) -> list[TimeInterval]:
        """The intervals that each epoch must cover, in seconds from its event."""
        return [self.window]

    @property
    def shrinkable_intervals(self) -> list[TimeInterval]:
        """The intervals that may be shortened to fit a recording of concatenated epochs."""
        return []

    @property
    def correction_interval(self) -> TimeInterval | None:
        """The interval whose mean is subtracted from each epoch."""
        return None

    def needs_empty_room(self, noise: NoiseSetting, has_empty_room: bool) -> bool:
        """Return whether the noise of a MEG recording is measured in the empty room."""
        return noise == "emptyroom"

    def check_settings(
        self, name: str, noise: NoiseSetting, preprocessing: PreprocessingConfig
    ) -> None:
        """Raise `ValueError` if the other sections make the analysis `name` impossible."""

    def get_map_quantity(self, inverse: InverseConfig) -> MapQuantity:
        """Return what the effect map measures, given the analysis's merged `inverse`."""
        raise NotImplementedError

    def describe(self) -> str:
        """Return what is imaged, as a noun phrase for reports."""
        raise NotImplementedError

    def _describe_trials(self) -> str:
        all_trials = "the whole recording" if self.segment_seconds else "all events"
        text = " + ".join(self.condition or [all_trials])
        if isinstance(self.against, Against):
            text += f" minus {' + '.join(self.against.condition or ['the same'])}"
            text += f" in the task {self.against.task}" if self.against.task else ""
        elif self.against and self.baseline:
            text += f" minus its baseline ({_format_range(self.baseline, 's')})"
        return text if self.segment_seconds else f"{text}, {_format_range(self.window, 's')}"


def _format_range(limits: tuple[float, float], unit: str) -> str:
    return " to ".join(f"{limit:g}".replace("-", "−") for limit in limits) + f" {unit}"


class EvokedAnalysis(Analysis):
    """The average response to events, or the difference between two averages."""

    type: Literal["evoked"] = "evoked"
    band: None = None

    output_suffixes = (
        *Analysis.output_suffixes,
        *("cov.json", "ave.json", "factors.npz", "gpca.npz", "gpca.json"),
    )
    report_sections = (
        *("evoked_patches", "evoked_effect"),
        *("evoked_dss", "whitening", "evoked_fit", "gpca"),
    )
    template_keys = ("condition", "exact", "window", "baseline")
    has_time_courses = True

    @property
    def epoch_intervals(self) -> list[TimeInterval]:
        return [self.window, self.baseline] if self.baseline else [self.window]

    @property
    def shrinkable_intervals(self) -> list[TimeInterval]:
        return [_DEFAULT_WINDOW, _DEFAULT_BASELINE]

    @property
    def correction_interval(self) -> TimeInterval | None:
        return self.baseline

    def check_settings(
        self, name: str, noise: NoiseSetting, preprocessing: PreprocessingConfig
    ) -> None:
        if noise == "baseline" and self.baseline is None:
            raise ValueError(f"noise is 'baseline', but the analysis '{name}' has none")

    def get_map_quantity(self, inverse: InverseConfig) -> MapQuantity:
        return MapQuantity.AMPLITUDE

    def describe(self) -> str:
        return f"response to {self._describe_trials()}"


class PowerAnalysis(Analysis):
    """The power in a frequency band, or its change between conditions, tasks or intervals."""

    type: Literal["power"] = "power"
    band: tuple[Positive, Positive]

    report_sections = ("power_patches", "power_effect", "power_fit")
    template_keys = ("band",)
    has_signed_maps = True
    rest_defaults = {name: {"band": band} for name, band in _DEFAULT_BANDS.items()}

    @model_validator(mode="after")
    def _validate_band(self) -> Self:
        low, high = self.band
        if low >= high:
            raise ValueError(f"a band's lower frequency comes first, got {list(self.band)}")
        if self.condition is None and self.window != _DEFAULT_WINDOW:
            raise ValueError("a window needs a condition; without one, all the recording is used")
        for start, end in self.epoch_intervals:
            if (end - start) * low < _MIN_CYCLES - 1e-9:
                raise ValueError(f"{start:g} to {end:g} s is less than two cycles of {low:g} Hz")
        if self.against == "baseline" and self.baseline and self.baseline[1] > self.window[0]:
            raise ValueError("the baseline must end before the window starts")
        return self

    @property
    def segment_seconds(self) -> float | None:
        return None if self.condition else max(_SEGMENT_SECONDS, _MIN_CYCLES / self.band[0])

    @property
    def epoch_intervals(self) -> list[TimeInterval]:
        if self.segment_seconds:
            return [(0.0, self.segment_seconds)]
        if self.against == "baseline" and self.baseline:
            return [self.window, self.baseline]
        return [self.window]

    def needs_empty_room(self, noise: NoiseSetting, has_empty_room: bool) -> bool:
        """A plain power map has no noise of its own to measure. A change of power needs none."""
        return not self.against and (noise == "emptyroom" or (noise == "auto" and has_empty_room))

    def check_settings(
        self, name: str, noise: NoiseSetting, preprocessing: PreprocessingConfig
    ) -> None:
        if not preprocessing.contains_band(self.band):
            raise ValueError(
                f"the band {list(self.band)} of '{name}' is filtered out; change preprocessing"
            )

    def get_map_quantity(self, inverse: InverseConfig) -> MapQuantity:
        if self.against:
            return MapQuantity.POWER_CHANGE
        return MapQuantity.NORMALIZED_POWER if inverse.is_noise_normalized else MapQuantity.POWER

    def describe(self) -> str:
        return f"power at {_format_range(self.band, 'Hz')} in {self._describe_trials()}"


ANALYSIS_TYPES: dict[str, type[Analysis]] = {"evoked": EvokedAnalysis, "power": PowerAnalysis}


def _get_type_name(value: Any) -> Any:
    if isinstance(value, Analysis):
        return value.type
    settings = value if isinstance(value, Mapping) else {}
    return settings.get("type", "evoked" if settings.get("band") is None else "power")


AnyAnalysis = Annotated[
    Annotated[EvokedAnalysis, Tag("evoked")] | Annotated[PowerAnalysis, Tag("power")],
    Discriminator(
        _get_type_name,
        custom_error_type="analysis_type",
        custom_error_message=f"type must be one of {', '.join(ANALYSIS_TYPES)}",
    ),
]


def parse_analysis(settings: Mapping[str, Any]) -> Analysis:
    """Return the analysis of the type that `settings` name or imply, as in a stored sidecar."""
    return ANALYSIS_TYPES[_get_type_name(settings)].model_validate(settings)
