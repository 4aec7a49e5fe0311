# SLURM: `--profile profiles/slurm`, or `cuvee ... --profile slurm`. See docs/clusters.md.
executor: slurm
jobs: 200            # in the queue at once
cores: 4             # the most that one job asks for
local-cores: 1
retries: 2           # with twice the memory and time; never after an input error
latency-wait: 60     # s for a network file system to show a file
slurm-init-seconds-before-status-checks: 10
# default-resources:
#   slurm_account: my_account
#   slurm_partition: my_partition

# Short steps share a job, whose failure discards all that it made. No job spans two analyses.
groups: {
  ingest: recording, forward: recording, emptyroom: recording,
  epochs: analysis, covariance: analysis, denoise: analysis, inverse: analysis, power: analysis,
  morph: analysis, summary: analysis,
}
