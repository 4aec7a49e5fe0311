# Snakemake reads this for every run, over any other profile, so it must not set `cores`.
keep-going: true        # one failed subject does not stop the others
rerun-incomplete: true
nolock: true            # the workflow has a lock of its own, which a killed run cannot leave behind
scheduler: greedy
rerun-triggers: [mtime]  # and those are ignored too: the provenance beside each result decides
