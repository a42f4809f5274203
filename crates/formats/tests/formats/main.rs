//! The codecs against their own programs, and Avro schemas. Hadoop's readers are in the tests of the real binary.

mod codecs;
mod schemas;
