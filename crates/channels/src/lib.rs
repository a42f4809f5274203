//! The memory and file channels, and the ledger that they share.
