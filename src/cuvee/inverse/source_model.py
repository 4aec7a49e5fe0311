"""The source model: a lead field under an orientation constraint, and the prior over patches."""

import hashlib
from dataclasses import dataclass
from typing import Literal, get_args

import mne
import numpy as np

from cuvee.algorithms.patch_model.prior import PatchPrior, make_patch_prior
from cuvee.algorithms.types import Array
from cuvee.anatomy import template
from cuvee.anatomy.atlas import HEMISPHERES, Atlas
from cuvee.anatomy.cortex import Cortex
from cuvee.anatomy.registration import fit_template_transform, make_template_atlas
from cuvee.errors import InputError
from cuvee.inverse.parameters import SOURCE_MODEL
from cuvee.preprocessing.channel_projection import find_channel_indices

Orientation = Literal["auto", "fixed", "loose", "free"]

MAX_VERTICES = 41_000
_mesh_cache: dict[bytes, tuple[Cortex, PatchPrior]] = {}


def _get_cortex_and_prior(src: mne.SourceSpaces) -> tuple[Cortex, PatchPrior]:
    """Cache the result for the last source space, since scripts localise many averages on one."""
    arrays = (array for space in src for array in (space["vertno"], space["rr"][space["vertno"]]))
    key = hashlib.sha1(b"".join(array.tobytes() for array in arrays)).digest()
    if key not in _mesh_cache:
        cortex = Cortex.from_source_space(src)
        _mesh_cache.clear()
        _mesh_cache[key] = cortex, make_patch_prior(cortex.positions, cortex.edges, cortex.areas)
    return _mesh_cache[key]


def _compute_normals(src: mne.SourceSpaces) -> Array:
    """Return each source's unit normal, averaged by MNE's cortical patch statistics if present."""
    normals = []
    for space in src:
        if space["patch_inds"] is None:
            normals.extend(space["nn"][space["vertno"]])
        else:
            patch_vertices = (space["pinfo"][index] for index in space["patch_inds"])
            normals.extend(space["nn"][vertices].sum(axis=0) for vertices in patch_vertices)
    return np.asarray(normals / np.linalg.norm(normals, axis=1, keepdims=True))


def _make_orientation_basis(src: mne.SourceSpaces, orientation: Orientation) -> Array:
    """Return (vertices, 1, 3) for fixed, (vertices, 4, 3) for loose, (vertices, 3, 3) for free."""
    axes = np.broadcast_to(np.eye(3), (sum(len(space["vertno"]) for space in src), 3, 3))
    if orientation == "free":
        return axes
    normals = _compute_normals(src)[:, None]
    if orientation == "fixed":
        return normals
    return np.concatenate([normals, np.sqrt(SOURCE_MODEL.loose_variance) * axes], axis=1)


def _validate_forward(forward: mne.Forward) -> None:
    src = forward["src"]
    if src.kind != "surface" or len(src) != 2:
        raise InputError(
            "forward must have a surface source space with both hemispheres, "
            f"got {len(src)} of kind {src.kind!r}."
        )
    if forward["nsource"] > MAX_VERTICES:
        raise InputError(
            f"forward has {forward['nsource']} sources, more than the maximum of {MAX_VERTICES}; "
            "use a wider spacing."
        )


def get_leadfield(forward: mne.Forward, channel_names: list[str]) -> Array:
    """Return the lead field (channels, vertices, 1 or 3) in the orientations of `forward`."""
    picks = find_channel_indices(channel_names, forward["sol"]["row_names"], "forward model")
    return np.reshape(forward["sol"]["data"][picks], (len(channel_names), forward["nsource"], -1))


@dataclass(frozen=True)
class SourceModel:
    """The source model. A vertex's current is a linear combination of its basis orientations."""

    leadfield: Array  # (channels, vertices, orientations), in V or T or T/m per A·m
    orientation_basis: Array  # (vertices, orientations, 3): the basis, in head coordinates
    orientation: Orientation
    cortex: Cortex
    patch_prior: PatchPrior
    subject: str | None
    atlas: Atlas | None  # None for an individual without a registration to fsaverage

    @classmethod
    def from_forward(
        cls,
        forward: mne.Forward,
        channel_names: list[str],
        orientation: Orientation,
        atlas: Atlas | None = None,
    ) -> SourceModel:
        """Build the source model of a forward solution.

        Parameters
        ----------
        forward : mne.Forward
            On the cortical surface of both hemispheres.
        channel_names : list of str
            The rows of the lead field.
        orientation : {"auto", "fixed", "loose", "free"}
            "auto" is fixed if `forward` is, free on the template, whose normals are not the
            subject's, and otherwise loose.
        atlas : Atlas, optional
            The registration to fsaverage. The template needs none.

        Returns
        -------
        source_model : SourceModel
        """
        _validate_forward(forward)
        if orientation not in get_args(Orientation):
            raise InputError(
                f"orientation must be 'auto', 'fixed', 'loose' or 'free', got {orientation!r}."
            )
        src = forward["src"]
        to_mni = fit_template_transform(src)
        leadfield = get_leadfield(forward, channel_names)
        basis = forward["source_nn"].reshape(forward["nsource"], -1, 3)
        if leadfield.shape[2] == 1:
            if orientation not in ("auto", "fixed"):
                raise InputError(
                    f"orientation cannot be {orientation}, because forward has fixed orientation."
                )
            orientation = "fixed"
        else:
            if orientation == "auto":
                orientation = "loose" if to_mni is None else "free"
            forward_basis, basis = basis, _make_orientation_basis(src, orientation)
            by_vertex = leadfield.swapaxes(0, 1) @ forward_basis @ basis.swapaxes(1, 2)
            leadfield = by_vertex.swapaxes(0, 1)
        cortex, patch_prior = _get_cortex_and_prior(src)
        if atlas:
            atlas = atlas.select_sources(cortex.vertices)
        elif to_mni is not None:
            atlas = make_template_atlas(src, to_mni)
        subject = src[0].get("subject_his_id")
        return cls(leadfield, basis, orientation, cortex, patch_prior, subject, atlas)

    def compute_currents(self, coefficients: Array) -> Array:
        """Convert (vertices, orientations, k) to currents along the normal, or along x, y and z."""
        if self.orientation == "fixed":
            return coefficients
        return self.orientation_basis.swapaxes(1, 2) @ coefficients

    @property
    def current_leadfield(self) -> Array:
        """(channels, vertices, 1 or 3): the lead field of currents as in `compute_currents`."""
        if self.orientation == "loose":  # the last three orientations are the scaled axes
            return np.asarray(self.leadfield[..., 1:] / np.sqrt(SOURCE_MODEL.loose_variance))
        return self.leadfield

    def compute_topographies(self, currents: Array) -> Array:
        """Return the topographies (channels, k) of `currents` (vertices, 1 or 3, k)."""
        return np.tensordot(self.current_leadfield, currents, 2)

    def _get_vertex_numbers(self, label: mne.Label | mne.BiHemiLabel) -> list[Array]:
        """Return each hemisphere's source vertices on the surface that `label` is defined on."""
        if label.subject and label.subject.startswith(template.SUBJECT) and self.atlas:
            return np.split(self.atlas.template_vertices, [len(self.cortex.vertices[0])])
        if label.subject and self.subject and label.subject != self.subject:
            raise InputError(
                f"The prior label {label.name} is of {label.subject}, but the source space is of "
                f"{self.subject}; morph it with Label.morph."
            )
        return self.cortex.vertices

    def find_label_sources(self, label: mne.Label | mne.BiHemiLabel) -> Array:
        """Return the indices of the sources in a `label` of this subject or of fsaverage."""
        parts = [label.lh, label.rh] if label.hemi == "both" else [label]
        is_inside = []
        for hemi, vertices in zip(HEMISPHERES, self._get_vertex_numbers(label), strict=True):
            label_vertices = [v for part in parts if part.hemi == hemi for v in part.vertices]
            is_inside.append(np.isin(vertices, label_vertices))
        source_indices = np.flatnonzero(np.concatenate(is_inside))
        if not len(source_indices):
            raise InputError(f"The prior label {label.name} contains no source vertex.")
        return source_indices
