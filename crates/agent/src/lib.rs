//! Runs a plan: lends, retries, checkpoints, sets aside and stops.
