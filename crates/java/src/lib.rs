//! What a Flume configuration says in Java's words. Each thing means what it means in Java, or is refused.
//! docs/java-dialects.md lists the exceptions.

mod charset;
mod date;
mod host;
mod regex;
mod zone;

pub use charset::Charset;
pub use date::{DateParser, JodaFormat, SimpleDateFormat};
pub use host::{HostFact, host_address, host_name};
pub use regex::{Matcher, Pattern, Replacement, TooHard};
pub use zone::Zone;
