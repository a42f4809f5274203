//! Flume's protocol text, and the resolution of a peer's own text against it.

use super::handshake::Hash;
use crate::{APPEND, APPEND_BATCH};
use flumen_core::limits::{MAX_AVRO_PROTOCOL_BYTES, MAX_AVRO_PROTOCOL_TYPES};
use flumen_formats::avro::binary::{Reader, malformed};
use serde_json::Value;
use std::io;

/// A protocol as a server presents it.
pub struct Dialect {
    pub hash: Hash,
    pub text: &'static str,
}

macro_rules! text {
    ($namespace:literal) => {
        concat!(
            r#"{"protocol":"AvroSourceProtocol","namespace":""#,
            $namespace,
            r#"","types":[{"type":"enum","name":"Status","symbols":["OK","FAILED","UNKNOWN"]},"#,
            r#"{"type":"record","name":"AvroFlumeEvent","fields":["#,
            r#"{"name":"headers","type":{"type":"map","values":"string"}},{"name":"body","type":"bytes"}]}],"#,
            r#""messages":{"append":{"request":[{"name":"event","type":"AvroFlumeEvent"}],"response":"Status"},"#,
            r#""appendBatch":{"request":[{"name":"events","type":{"type":"array","items":"AvroFlumeEvent"}}],"#,
            r#""response":"Status"}}}"#
        )
    };
}

/// The hash is the one that every 1.x peer knows. It is of the same text with a licence notice, which nobody checks.
pub static FLUME_1: Dialect = Dialect {
    hash: 0x86aadae2c45474c0fe93ffd0f2350a65_u128.to_be_bytes(),
    text: text!("org.apache.flume.source.avro"),
};
pub static FLUME_2: Dialect =
    Dialect { hash: 0x0ae4d87e0173deb0fc31850624833648_u128.to_be_bytes(), text: text!("org.apache.flume.avro") };

/// How a peer writes its calls and statuses. An error says why a message cannot be read.
pub struct Protocol {
    pub append: Result<Layout, String>,
    pub append_batch: Result<Layout, String>,
    /// The place of `OK` in what `appendBatch` returns.
    pub ok: Option<i64>,
    /// The text to answer with.
    pub dialect: &'static Dialect,
}

/// The parameters of one message.
#[derive(Clone, Debug)]
pub struct Layout {
    pub before: Vec<Type>,
    pub is_batch: bool,
    pub fields: Vec<Field>,
    pub after: Vec<Type>,
}

#[derive(Clone, Debug)]
pub enum Field {
    Headers,
    Body,
    Other(Type),
}

/// A type, as far as its encoding goes.
#[derive(Clone, Debug, PartialEq)]
pub enum Type {
    Fixed(usize),
    Varint,
    Bytes,
    Array(Box<Type>),
    Map(Box<Type>),
    Union(Vec<Type>),
    Record(Vec<(String, Type)>),
}

impl Protocol {
    pub fn flume() -> Self {
        let layout = |is_batch| {
            Ok(Layout { before: Vec::new(), is_batch, fields: vec![Field::Headers, Field::Body], after: Vec::new() })
        };
        Self { append: layout(false), append_batch: layout(true), ok: Some(0), dialect: &FLUME_1 }
    }

    pub fn resolve(text: &[u8]) -> Self {
        let json = match text.len() {
            ..=MAX_AVRO_PROTOCOL_BYTES => serde_json::from_slice::<Value>(text).map_err(|_| "it is not JSON"),
            _ => Err("it is too long"),
        };
        let layout = |message, parameter, is_batch| {
            let layout =
                json.as_ref().map_err(|why| *why).and_then(|json| Layout::of(json, message, parameter, is_batch));
            layout.map_err(|why| format!("cannot read {message} with the sender's protocol: {why}"))
        };
        let is_flume_2 = json.as_ref().is_ok_and(|json| json["namespace"] == "org.apache.flume.avro");
        Self {
            append: layout(APPEND, "event", false),
            append_batch: layout(APPEND_BATCH, "events", true),
            ok: json.as_ref().ok().and_then(place_of_ok),
            dialect: if is_flume_2 { &FLUME_2 } else { &FLUME_1 },
        }
    }
}

fn place_of_ok(protocol: &Value) -> Option<i64> {
    let response = &protocol["messages"][APPEND_BATCH]["response"];
    let status = response.as_str().map_or(Ok(response), |name| definition(protocol, name)).ok()?;
    status["symbols"].as_array()?.iter().position(|symbol| symbol == "OK").map(|place| place as i64)
}

impl Layout {
    fn of(protocol: &Value, message: &str, parameter: &str, is_batch: bool) -> Result<Self, &'static str> {
        let request = protocol["messages"].get(message).ok_or("it has no such message")?;
        let parameters = Compiler { protocol, types: 0 }.fields(&request["request"])?;
        let place = parameters.iter().position(|(name, _)| name == parameter).ok_or("no parameter has the events")?;
        let mut before: Vec<Type> = parameters.into_iter().map(|parameter| parameter.1).collect();
        let after = before.split_off(place + 1);
        let event = match before.pop() {
            Some(Type::Array(event)) if is_batch => Some(*event),
            event => event.filter(|_| !is_batch),
        };
        let Some(Type::Record(fields)) = event else { return Err("the events are not records") };
        if ["headers", "body"].iter().any(|wanted| fields.iter().filter(|(name, _)| name == wanted).count() != 1) {
            return Err("an event needs one field headers and one field body");
        }
        let field = |(name, kind): (String, Type)| match (name.as_str(), kind) {
            ("headers", Type::Map(values)) if *values == Type::Bytes => Ok(Field::Headers),
            ("headers", _) => Err("headers is not a map of strings"),
            ("body", Type::Bytes) => Ok(Field::Body),
            ("body", _) => Err("body is not bytes"),
            (_, kind) => Ok(Field::Other(kind)),
        };
        Ok(Self { before, is_batch, fields: fields.into_iter().map(field).collect::<Result<_, _>>()?, after })
    }
}

struct Compiler<'a> {
    protocol: &'a Value,
    types: usize,
}

impl Compiler<'_> {
    fn compile(&mut self, schema: &Value) -> Result<Type, &'static str> {
        self.types += 1;
        if self.types > MAX_AVRO_PROTOCOL_TYPES {
            return Err("its types are too many, or contain themselves");
        }
        if let Some(branches) = schema.as_array() {
            return branches.iter().map(|branch| self.compile(branch)).collect::<Result<_, _>>().map(Type::Union);
        }
        Ok(match schema.get("type").unwrap_or(schema).as_str().ok_or("a type has no name")? {
            "null" => Type::Fixed(0),
            "boolean" => Type::Fixed(1),
            "float" => Type::Fixed(4),
            "double" => Type::Fixed(8),
            "fixed" => Type::Fixed(schema["size"].as_u64().ok_or("a fixed type has no size")? as usize),
            "int" | "long" | "enum" => Type::Varint,
            "bytes" | "string" => Type::Bytes,
            "map" => Type::Map(Box::new(self.compile(&schema["values"])?)),
            "array" => match self.compile(&schema["items"])? {
                items if items.is_empty() => return Err("the items of an array take no bytes"),
                items => Type::Array(Box::new(items)),
            },
            "record" | "error" => Type::Record(self.fields(&schema["fields"])?),
            name => self.compile(definition(self.protocol, name)?)?,
        })
    }

    fn fields(&mut self, fields: &Value) -> Result<Vec<(String, Type)>, &'static str> {
        (fields.as_array().ok_or("a record has no fields")?.iter())
            .map(|field| {
                Ok((field["name"].as_str().ok_or("a field has no name")?.into(), self.compile(&field["type"])?))
            })
            .collect()
    }
}

/// Finds a named type anywhere in the protocol. Namespaces are not followed, so the name must be unique without them.
fn definition<'a>(protocol: &'a Value, name: &str) -> Result<&'a Value, &'static str> {
    let (mut found, mut unseen, short) = (None, vec![protocol], name.rsplit('.').next());
    while let Some(value) = unseen.pop() {
        match value {
            Value::Array(items) => unseen.extend(items),
            Value::Object(members) => unseen.extend(members.values()),
            _ => continue,
        }
        let is_definition = matches!(value["type"].as_str(), Some("record" | "error" | "enum" | "fixed"));
        let has_name = value["name"].as_str().is_some_and(|own| own.rsplit('.').next() == short);
        if is_definition && has_name && found.replace(value).is_some() {
            return Err("two types have one name");
        }
    }
    found.ok_or("a type is not defined")
}

impl Type {
    pub fn skip(&self, reader: &mut Reader) -> io::Result<()> {
        match self {
            Self::Fixed(len) => reader.fixed(*len).map(drop),
            Self::Varint => reader.long().map(drop),
            Self::Bytes => reader.bytes().map(drop),
            Self::Array(items) => reader.items(|reader| items.skip(reader)),
            Self::Map(values) => reader.items(|reader| reader.bytes().and_then(|_| values.skip(reader))),
            Self::Union(branches) => branches.get(reader.long()? as usize).ok_or_else(malformed)?.skip(reader),
            Self::Record(fields) => fields.iter().try_for_each(|field| field.1.skip(reader)),
        }
    }

    fn is_empty(&self) -> bool {
        match self {
            Self::Record(fields) => fields.iter().all(|field| field.1.is_empty()),
            other => *other == Self::Fixed(0),
        }
    }
}
