//! A user's Avro schema. Whatever Java's reader would refuse in a file's header is refused here.

use flumen_core::limits::{MAX_AVRO_NAME_BYTES, MAX_SCHEMA_BYTES};
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

/// Clones share it. Two are equal unless they differ in more than blanks, comments and the order of keys.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Schema(Arc<Parsed>);

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Parsed {
    text: String,
    types: Vec<Type>,
    root: usize,
    canonical: String,
}

/// A type, as far as its encoding goes. Other types are given by their index.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Type {
    Fixed(usize),
    Int,
    Long,
    Bytes,
    /// With so many symbols.
    Enum(usize),
    Array(usize),
    Map(usize),
    Union(Vec<usize>),
    Record(Vec<usize>),
}

impl Schema {
    /// The error quotes nothing of the text, which may be any file that a header names.
    pub fn parse(text: &[u8]) -> Result<Self, &'static str> {
        if text.len() > MAX_SCHEMA_BYTES {
            return Err("it is longer than 1 MiB");
        }
        let text = without_comments(text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text));
        let json: Value = serde_json::from_slice(&text).map_err(|_| "it is not JSON")?;
        let mut parser = Parser::default();
        let root = parser.parse(&json, "")?.0;
        Ok(Self(Arc::new(Parsed { text: json.to_string(), types: parser.types, root, canonical: parser.canonical })))
    }

    pub(super) fn text(&self) -> &str {
        &self.0.text
    }

    /// Whether the bytes are exactly one datum. If not, they would make the rest of their block unreadable.
    pub fn fits(&self, body: &[u8]) -> bool {
        self.split(body, 0, 1, drop)
    }

    /// Tells where each datum from `start` on lies. Returns whether there are exactly so many.
    pub(super) fn split(&self, bytes: &[u8], start: usize, count: usize, mut found: impl FnMut(Range<usize>)) -> bool {
        let mut end = start;
        super::datum::walk(&self.0.types, self.0.root, &bytes[start..], count, |len| {
            end += len;
            found(end - len..end);
        })
    }

    /// CRC-64-AVRO of the Parsing Canonical Form.
    pub fn fingerprint(&self) -> u64 {
        const EMPTY: u64 = 0xc15d_213a_a4d7_a795;
        let shift = |sum: u64, _| (sum >> 1) ^ (EMPTY * (sum & 1));
        self.0.canonical.bytes().fold(EMPTY, |sum, byte| (0..8).fold(sum ^ u64::from(byte), shift))
    }
}

#[derive(Default)]
struct Parser {
    types: Vec<Type>,
    named: BTreeMap<String, usize>,
    /// The Parsing Canonical Form of what was parsed so far.
    canonical: String,
}

/// A type's index, and its name in a union.
type Found = Result<(usize, String), &'static str>;

impl Parser {
    fn parse(&mut self, json: &Value, namespace: &str) -> Found {
        if let Value::Array(branches) = json {
            return self.union(branches, namespace);
        }
        let name = json.get("type").unwrap_or(json).as_str().ok_or("a type is missing")?;
        let kind = match name {
            "null" => Type::Fixed(0),
            "boolean" => Type::Fixed(1),
            "float" => Type::Fixed(4),
            "double" => Type::Fixed(8),
            "int" => Type::Int,
            "long" => Type::Long,
            "bytes" | "string" => Type::Bytes,
            "array" if json.is_object() => Type::Array(self.inner(name, "items", json, namespace)?),
            "map" if json.is_object() => Type::Map(self.inner(name, "values", json, namespace)?),
            "record" | "error" | "enum" | "fixed" if json.is_object() => return self.define(name, json, namespace),
            _ => {
                let found = [qualified(name, namespace), name.into()].map(|name| Some((*self.named.get(&name)?, name)));
                let found = found.into_iter().flatten().next().ok_or("a type is not defined")?;
                self.canonical += &format!(r#""{}""#, found.1);
                return Ok(found);
            }
        };
        if !matches!(kind, Type::Array(_) | Type::Map(_)) {
            self.canonical += &format!(r#""{name}""#);
        }
        Ok((self.add(kind), name.into()))
    }

    fn inner(&mut self, kind: &str, key: &str, json: &Value, namespace: &str) -> Result<usize, &'static str> {
        self.enclosed(&format!(r#"{{"type":"{kind}","{key}":"#), &json[key], namespace)
    }

    /// Parses the last value of an object whose canonical form opens so.
    fn enclosed(&mut self, opening: &str, json: &Value, namespace: &str) -> Result<usize, &'static str> {
        self.canonical += opening;
        let (index, _) = self.parse(json, namespace)?;
        self.canonical.push('}');
        Ok(index)
    }

    fn list<T, All: FromIterator<T>>(
        &mut self,
        items: &[Value],
        mut parse: impl FnMut(&mut Self, &Value) -> Result<T, &'static str>,
    ) -> Result<All, &'static str> {
        self.canonical.push('[');
        let parsed = items.iter().enumerate().map(|(at, item)| {
            self.canonical.extend((at > 0).then_some(','));
            parse(self, item)
        });
        parsed.collect::<Result<_, _>>().inspect(|_| self.canonical.push(']'))
    }

    fn union(&mut self, branches: &[Value], namespace: &str) -> Found {
        if branches.iter().any(Value::is_array) {
            return Err("a union holds a union");
        }
        let (indexes, names): (_, Vec<_>) = self.list(branches, |parser, branch| parser.parse(branch, namespace))?;
        distinct(names.iter().map(|name| Some(&**name))).ok_or("a union holds a type twice")?;
        Ok((self.add(Type::Union(indexes)), String::new()))
    }

    fn define(&mut self, kind: &str, json: &Value, namespace: &str) -> Found {
        let name = json["name"].as_str().ok_or("a record, enum or fixed has no name")?;
        let name = qualified(name, json["namespace"].as_str().unwrap_or(namespace));
        if name.len() > MAX_AVRO_NAME_BYTES {
            return Err("a type's name is longer than 1 KiB");
        }
        // Entered first, since a record may hold itself.
        let index = self.add(Type::Fixed(0));
        if self.named.insert(name.clone(), index).is_some() {
            return Err("two types have one name");
        }
        self.canonical += &format!(r#"{{"name":"{name}","type":"{}","#, if kind == "error" { "record" } else { kind });
        self.types[index] = match kind {
            "fixed" => {
                let size = json["size"].as_u64().filter(|&size| i32::try_from(size).is_ok());
                self.canonical += &format!(r#""size":{}"#, json["size"]);
                Type::Fixed(size.ok_or("a fixed has no size")? as usize)
            }
            "enum" => {
                let symbols = json["symbols"].as_array().ok_or("an enum has no symbols")?;
                self.canonical += &format!(r#""symbols":{}"#, json["symbols"]);
                Type::Enum(distinct(symbols.iter().map(Value::as_str)).ok_or("an enum's symbols are not distinct")?)
            }
            _ => {
                let fields = json["fields"].as_array().ok_or("a record has no fields")?;
                distinct(fields.iter().map(|field| field["name"].as_str())).ok_or("each field needs its own name")?;
                let namespace = name.rsplit_once('.').map_or("", |(namespace, _)| namespace);
                self.canonical += r#""fields":"#;
                Type::Record(self.list(fields, |parser, field| {
                    parser.enclosed(&format!(r#"{{"name":{},"type":"#, field["name"]), &field["type"], namespace)
                })?)
            }
        };
        self.canonical.push('}');
        Ok((index, name))
    }

    fn add(&mut self, kind: Type) -> usize {
        self.types.push(kind);
        self.types.len() - 1
    }
}

fn qualified(name: &str, namespace: &str) -> String {
    if name.contains('.') || namespace.is_empty() { name.into() } else { format!("{namespace}.{name}") }
}

/// Their count, if all are there and none comes twice.
fn distinct<'a>(mut names: impl Iterator<Item = Option<&'a str>>) -> Option<usize> {
    let mut seen = BTreeSet::new();
    names.all(|name| name.is_some_and(|name| seen.insert(name))).then_some(seen.len())
}

/// Java's parser allows both kinds of comment, and schema files often begin with a licence.
fn without_comments(mut text: &[u8]) -> Vec<u8> {
    let (mut kept, mut in_string) = (Vec::new(), false);
    while let Some(&byte) = text.first() {
        let past = |end: &[u8]| text[2..].windows(end.len()).position(|it| it == end).map(|at| 2 + at + end.len());
        let (length, is_comment) = match text {
            [b'\\', _, ..] if in_string => (2, false),
            [b'/', b'/', ..] if !in_string => (past(b"\n").unwrap_or(text.len()), true),
            [b'/', b'*', ..] if !in_string => (past(b"*/").unwrap_or(text.len()), true),
            _ => (1, false),
        };
        in_string ^= byte == b'"';
        kept.extend_from_slice(if is_comment { b" " } else { &text[..length] });
        text = &text[length..];
    }
    kept
}
