//! The hdfs and file_roll sinks, and the commit protocol that they share.
