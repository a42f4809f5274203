//! The avro source and sink: Flume's RPC, and the hop between two flumen agents.
