"""The settings of the GPCA summaries."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from cuvee.config.section import Positive, Section, wrap_in_list

_PER_COMPONENT = BeforeValidator(wrap_in_list), Field(min_length=1)
Fractions = Annotated[list[Annotated[float, Field(ge=0, lt=1)]], *_PER_COMPONENT]
Weights = Annotated[list[Annotated[float, Field(ge=0, le=1000)]], *_PER_COMPONENT]


class PenaltyConfig(Section):
    sparsity: Fractions = [0.0]
    """Zeroes a pattern below this fraction of its peak. One value, or a list by component."""
    smoothness: Weights = [0.0]
    """Smooths a pattern along the mesh; 1 reaches about one edge. Likewise by component."""
    course_sparsity: Fractions = [0.0]
    """As `sparsity`, for a time course."""
    course_smoothness: Weights = [0.0]
    """The weight of a time course's squared second differences."""


class GroupConfig(Section):
    smoothing_mm: Annotated[float, Field(ge=5, le=40)] = 20.0
    """How far a source may differ between subjects: the FWHM of smoothing along the cortex."""
    alpha: Annotated[float, Field(gt=0, lt=1)] = 0.05
    """Clusters with a corrected p-value below this are significant."""
    cluster_p: Annotated[float, Field(gt=0, lt=0.5)] = 0.01
    """The uncorrected p-value below which points form clusters."""
    n_permutations: Annotated[int, Field(ge=100)] = 1024
    """The most sign flips of the cluster and region tests."""


class SummaryConfig(Section):
    n_components: Annotated[int, Field(ge=1)] = 3
    """The most GPCA components of each estimate, and of the group."""
    select: bool = True
    """Keep only the components that exceed the noise or, in the group, that the design explains."""
    rotate: bool = True
    """Rotate the components (varimax), so that each holds one source and not a mixture."""
    shrink: bool = True
    """Smooth each time course and focus each pattern, as far as its noise warrants."""
    space: Literal["noise", "identity", "learned", "smoother", "heat", "precision", "bounded"] = (
        "noise"
    )
    """The spatial metric: the noise's precision, none, learned, or a filter on the mesh."""
    time: Literal["noise", "identity", "learned"] = "noise"
    """The temporal metric: the noise's precision in the response's band, none, or learned."""
    strength: Annotated[Positive, Field(le=1000)] | None = None
    """The strength of a filter on the mesh. Default: fitted to the noise."""
    learning: Literal["ridge", "sparse"] = "ridge"
    """The penalty on `learned` metrics. `sparse` takes windows of up to 400 samples."""
    penalties: PenaltyConfig = PenaltyConfig()
    group: GroupConfig = GroupConfig()
