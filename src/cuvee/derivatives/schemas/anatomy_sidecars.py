"""The JSON sidecar of the forward step."""

from dataclasses import dataclass
from enum import StrEnum

from cuvee.derivatives.schemas.base import store_as
from cuvee.derivatives.schemas.sidecar import Sidecar


class CoregistrationMethod(StrEnum):
    """How the head-to-MRI transform was obtained."""

    TRANS_FILE = "trans file"
    LANDMARKS = "T1w landmarks"
    LANDMARKS_ICP = "T1w landmarks, refined by ICP"
    FIDUCIALS = "fiducials"
    FIDUCIALS_ICP = "fiducials, refined by ICP"
    FIDUCIALS_SENSOR_ICP = "fiducials, refined by ICP to the sensors"
    STANDARD_POSITIONS = "standard positions"


@dataclass(frozen=True, kw_only=True)
class ForwardSidecar(Sidecar):
    """`fwd.json`: the anatomy, the coregistration with its quality metrics, and the model size."""

    anatomy_description: str = store_as("Anatomy")
    """For display; branch on `is_individual`."""
    individual_anatomy: bool | None = store_as("IndividualAnatomy", default=None)
    """None in files of release 0.1.0; read `is_individual`."""
    template_scale: float = store_as("Scale")
    """The factor applied to the template; 1 for an individual anatomy."""
    electrode_scale: float = store_as("ElectrodeScale")
    """The factor applied to the electrode positions on an individual anatomy; otherwise 1."""
    coregistration_method: CoregistrationMethod = store_as("Coregistration")
    coregistration_file: str | None = store_as("CoregistrationFile")
    """The trans file or T1w sidecar that was used, if any."""
    scalp_distance_mm: float | None = store_as("ScalpDistanceMM")
    """The median distance of the digitized points from the scalp; None without a head shape."""
    fiducial_distance_mm: float | None = store_as("FiducialDistanceMM")
    """The median distance of the fiducials from the scalp; None without fiducials."""
    head_radius_mm: float = store_as("HeadRadiusMM")
    """The radius of a sphere fitted to the head shape, or else to the scalp."""
    sensor_distance_mm: float | None = store_as("SensorDistanceMM")
    """The median distance of the MEG sensors, or else of the electrodes, from the scalp."""
    nearest_sensor_mm: float | None = store_as("NearestSensorMM")
    """The smallest signed distance of a MEG sensor, negative inside the head; None for EEG."""
    warnings: list[str] = store_as("Cautions")
    """Sentences for the report, on a missing head shape or outlying electrodes."""
    bem_layer_count: int = store_as("Layers")
    source_count: int = store_as("NumberOfSources")
    excluded_source_count: int = store_as("SourcesOutsideSkull")
    """The number of sources that were dropped because they lie outside the inner skull."""

    @property
    def is_individual(self) -> bool:
        """Whether the anatomy is the subject's FreeSurfer reconstruction rather than a template."""
        if self.individual_anatomy is None:  # release 0.1.0 stored only the description
            return self.anatomy_description.startswith("FreeSurfer subject")
        return self.individual_anatomy
