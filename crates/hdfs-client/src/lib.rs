//! Writes, recovers and renames files in HDFS.
