//! Times one configuration on flumen and on Flume.
