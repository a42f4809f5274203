//! The key file, sealed values and the encrypt interceptor.
