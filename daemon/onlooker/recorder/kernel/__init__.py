"""The probes, maps, rings and cgroups, as user space handles them."""
