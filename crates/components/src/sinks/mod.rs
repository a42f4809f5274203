pub mod logger;
pub mod null;
