//! Simulated disks, networks and power cuts that replay from a seed.
