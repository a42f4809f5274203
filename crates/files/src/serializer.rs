//! The `serializer` keys, which both sinks have.

use crate::schemas::SchemaSource;
use crate::store::{FileUrl, Location, read_start};
use flumen_core::Env;
use flumen_core::limits::{MAX_SCHEMA_BYTES, MIB};
use flumen_core::settings::{Commas, Section, Value};
use flumen_formats::avro::{self, Container, Datum, Schema};
use flumen_formats::{Codec, Format, Records, Text};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Serializer {
    Text { with_headers: bool },
    Avro(Datum),
}

impl Value for Serializer {
    const EXPECTS: &'static str =
        "text, header_and_text, avro_event or org.apache.flume.sink.hdfs.AvroEventSerializer$Builder";

    fn parse(text: &str, _: &Section) -> Result<Self, String> {
        match text.to_ascii_lowercase().trim_start_matches("org.apache.flume.serialization.") {
            "text" | "bodytexteventserializer$builder" => Ok(Self::Text { with_headers: false }),
            "header_and_text" | "headerandbodytexteventserializer$builder" => Ok(Self::Text { with_headers: true }),
            "avro_event" | "flumeeventavroeventserializer$builder" => Ok(Self::Avro(Datum::Event)),
            "org.apache.flume.sink.hdfs.avroeventserializer$builder" => Ok(Self::Avro(Datum::Body)),
            _ => Err(String::new()),
        }
    }
}

/// A value that may be wrong as long as the other keys leave it idle.
#[derive(Clone, Debug)]
pub struct IfUsed<T>(Result<T, String>);

impl<T: Value> Value for IfUsed<T> {
    const EXPECTS: &'static str = T::EXPECTS;

    fn parse(text: &str, section: &Section) -> Result<Self, String> {
        Ok(Self(T::parse(text, section)))
    }
}

/// A key, and what is wrong with it.
pub type Mistake = (String, String);

impl<T: Value + Clone> IfUsed<T> {
    pub fn get(&self, key: &str) -> Result<T, Mistake> {
        let mistake =
            |detail: String| format!("must be {}{}{detail}", T::EXPECTS, if detail.is_empty() { "" } else { ": " });
        self.0.clone().map_err(|detail| (key.into(), mistake(detail)))
    }
}

pub struct SerializerKeys<'a> {
    /// `serializer` or `sink.serializer`.
    pub key: &'static str,
    pub serializer: &'a IfUsed<Serializer>,
    pub append_newline: bool,
    pub codec: avro::Codec,
    pub sync_interval: u64,
    pub schema_url: &'a Option<IfUsed<FileUrl>>,
    pub allowed_urls: &'a Option<Commas<FileUrl>>,
}

impl SerializerKeys<'_> {
    pub fn format(&self, codec: Option<Codec>) -> Result<(Format, Option<SchemaSource>), Mistake> {
        Ok((Format { records: self.records()?, codec }, self.schemas()?))
    }

    fn records(&self) -> Result<Records, Mistake> {
        match self.serializer.get(self.key)? {
            Serializer::Text { with_headers } => {
                Ok(Records::Text(Text { with_headers, append_newline: self.append_newline }))
            }
            // Avro's own limits.
            Serializer::Avro(_) if !(32..=1024 * MIB as u64).contains(&self.sync_interval) => {
                Err((format!("{}.syncIntervalBytes", self.key), "must be from 32 to 1073741824".into()))
            }
            Serializer::Avro(datum) => {
                Ok(Records::Avro(Container { datum, codec: self.codec, block_bytes: self.sync_interval as usize }))
            }
        }
    }

    /// `None` unless the serializer takes a schema.
    fn schemas(&self) -> Result<Option<SchemaSource>, Mistake> {
        if self.serializer.get(self.key)? != Serializer::Avro(Datum::Body) {
            return Ok(None);
        }
        let fallback = self.schema_url.as_ref().map(|url| url.get(&format!("{}.schemaURL", self.key))).transpose()?;
        Ok(Some(SchemaSource { fallback, allowed: self.allowed_urls.clone().map_or_else(Vec::new, |urls| urls.0) }))
    }

    /// Also looks at a schema on the local disk. One that is missing may yet be installed.
    pub fn check(&self, section: &mut Section) {
        let url = match self.format(None) {
            Ok((_, Some(SchemaSource { fallback: Some(url), .. }))) if url.location == Location::Local => url,
            Ok(_) => return,
            Err((key, message)) => return section.error(&key, message, ""),
        };
        let key = format!("{}.schemaURL", self.key);
        match read_start(&*Env::real().disk, url.path.as_ref(), MAX_SCHEMA_BYTES + 1) {
            Ok(Some(text)) => {
                if let Err(reason) = Schema::parse(&text) {
                    section.error(&key, format_args!("names no Avro schema: {reason}"), "");
                }
            }
            Ok(None) => section.warn(&key, "names no file", ""),
            Err(error) => section.warn(&key, format_args!("cannot be read: {error}"), ""),
        }
    }
}
