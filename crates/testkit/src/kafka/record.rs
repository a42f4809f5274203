//! A record, and the form in which it passes to and from KafkaClient.java.

use std::io::{self, Read, Write};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KafkaRecord {
    /// When producing, -1 leaves the choice to Java's partitioner.
    pub partition: i32,
    pub offset: i64,
    /// When producing, -1 is now.
    pub timestamp: i64,
    pub key: Option<Vec<u8>>,
    pub value: Option<Vec<u8>>,
    pub headers: Vec<(String, Option<Vec<u8>>)>,
}

impl KafkaRecord {
    pub fn new(value: impl Into<Vec<u8>>) -> KafkaRecord {
        KafkaRecord { partition: -1, offset: -1, timestamp: -1, key: None, value: Some(value.into()), headers: vec![] }
    }

    /// The value as text. A tombstone's is empty.
    pub fn text(&self) -> String {
        String::from_utf8_lossy(self.value.as_deref().unwrap_or_default()).into_owned()
    }

    pub(super) fn write(&self, out: &mut impl Write) -> io::Result<()> {
        out.write_all(&[1])?;
        out.write_all(&self.partition.to_be_bytes())?;
        out.write_all(&self.offset.to_be_bytes())?;
        out.write_all(&self.timestamp.to_be_bytes())?;
        write_bytes(out, self.key.as_deref())?;
        write_bytes(out, self.value.as_deref())?;
        out.write_all(&(self.headers.len() as i32).to_be_bytes())?;
        for (key, value) in &self.headers {
            write_bytes(out, Some(key.as_bytes()))?;
            write_bytes(out, value.as_deref())?;
        }
        Ok(())
    }

    pub(super) fn read(input: &mut impl Read) -> Option<KafkaRecord> {
        input.read_exact(&mut [0]).ok()?;
        Some(KafkaRecord {
            partition: i32::from_be_bytes(array(input)),
            offset: i64::from_be_bytes(array(input)),
            timestamp: i64::from_be_bytes(array(input)),
            key: read_bytes(input),
            value: read_bytes(input),
            headers: (0..i32::from_be_bytes(array(input)))
                .map(|_| (String::from_utf8_lossy(&read_bytes(input).unwrap_or_default()).into(), read_bytes(input)))
                .collect(),
        })
    }
}

fn write_bytes(out: &mut impl Write, bytes: Option<&[u8]>) -> io::Result<()> {
    out.write_all(&bytes.map_or(-1, |bytes| bytes.len() as i32).to_be_bytes())?;
    out.write_all(bytes.unwrap_or_default())
}

fn read_bytes(input: &mut impl Read) -> Option<Vec<u8>> {
    let mut bytes = vec![0; usize::try_from(i32::from_be_bytes(array(input))).ok()?];
    input.read_exact(&mut bytes).expect("a whole record");
    Some(bytes)
}

fn array<const N: usize>(input: &mut impl Read) -> [u8; N] {
    let mut bytes = [0; N];
    input.read_exact(&mut bytes).expect("a whole record");
    bytes
}
