# yaml-language-server: $schema=../workflow/schemas/config.schema.json
#
# These are the defaults. Copy the file, edit it, and run: snakemake --configfile study.yaml
# README.md in this directory explains every key.

bids_root: null       # null: simulate a demo study and analyse it
output_dir: null      # null: <bids_root>/derivatives/cuvee
subjects: null        # null: all; or ["01", "02"]
exclude: []

analyses: null        # null: one for each task and trial type; or:
# analyses:
#   n1: {task: attention, condition: square, window: [0.15, 0.30], baseline: [-0.3, 0]}
#   odd: {task: oddball, condition: deviant, against: {condition: standard}}
#   alpha: {task: eyesclosed, band: [8, 13], against: {task: eyesopen}}
#   p3: {condition: deviant, inverse: {method: eLORETA}}

group_analyses: null  # null: only the mean of each analysis; or also:
# group_analyses:
#   patients: {analysis: n1, model: "group + age", effect: group}
#   training: {analysis: alpha, session: post, against: {session: pre}}

events:
  column: null        # null: the column of events.tsv that holds the conditions
  delay: 0.0          # s from a trigger to its stimulus

noise: auto           # or residuals, baseline, emptyroom

preprocessing:
  highpass: 0.3       # Hz
  lowpass: 40.0
  clean: true         # line noise, blinks, heartbeats, noisy channels
  maxwell: false      # true: also for Neuromag data without active shielding
  tsss: false         # true: the temporal extension of the Maxwell filter
  montage: null       # or one of MNE's caps, such as biosemi128
  reject: true

anatomy:
  subjects_dir: null  # null: <bids_root>/derivatives/freesurfer, or else the template
  trans_dir: null
  spacing: ico4
  annotations: []

inverse:
  method: block-champagne   # or eLORETA, dSPM, LCMV, for comparison
  orientation: auto         # or free, loose, fixed
  alpha: 0.05
  priors: []

summary:
  n_components: 3
