# Any other scheduler. Copy this directory and edit the two commands. See docs/clusters.md.
executor: cluster-generic
jobs: 200            # in the queue at once
cores: 4             # the most that one job asks for
local-cores: 1
retries: 2           # with twice the memory and time; never after an input error
latency-wait: 60     # s for a network file system to show a file

# PBS. The command gets the job's script as its last argument, and must print the job's id.
cluster-generic-submit-cmd: >-
  qsub -j oe -o logs/ -l select=1:ncpus={threads}:mem={resources.mem_mb}mb
  -l walltime=$(({resources.runtime} * 60))
cluster-generic-cancel-cmd: qdel

# Short steps share a job, whose failure discards all that it made. No job spans two analyses.
groups: {
  ingest: recording, forward: recording, emptyroom: recording,
  epochs: analysis, covariance: analysis, denoise: analysis, inverse: analysis, power: analysis,
  morph: analysis, summary: analysis,
}
