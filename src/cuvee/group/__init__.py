"""Second-level analysis on the template: mean maps, cluster tests, group GPCA and tables."""
