//! The source on the real disk. Time is virtual unless a test races with a thread.

mod formats;
mod groups;
mod position_file;
mod races;
mod replay;
mod rig;
mod rotation;
