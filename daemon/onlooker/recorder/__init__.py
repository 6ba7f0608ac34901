"""Probes, ring, cgroup and launching: the only part that touches the kernel."""
