//! The taildir source.
