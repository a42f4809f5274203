//! What the ledger holds of an unfinished file. The note's key is the URI that the file has while it is written.

use crate::marker::Placing;
use crate::path::Name;
use serde::{Deserialize, Serialize};

const VERSION: u8 = 1;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileNote {
    /// The name that it gets when it is finished, unless it has that name already.
    pub rename_to: Option<Name>,
    /// In an object store, the id of its upload, once that is known.
    pub upload: Option<String>,
    /// If its folder gets a marker.
    pub placing: Option<Placing>,
    /// The bytes that a checkpoint covers.
    pub length: u64,
    /// What makes the file complete once it is cut to that length. It is stored as the rest of the note.
    #[serde(skip)]
    pub ending: Vec<u8>,
}

impl FileNote {
    pub fn encode(&self) -> Vec<u8> {
        [&postcard::to_extend(self, vec![VERSION]).expect("a vector has room")[..], &self.ending].concat()
    }

    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let (note, ending) = postcard::take_from_bytes(bytes.strip_prefix(&[VERSION])?).ok()?;
        Some(Self { ending: ending.into(), ..note })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_note_of_an_upload_of_version_0_1_0_is_read_and_a_newer_one_is_not() {
        let mut bytes = *b"\x01\x01\x05/a/b.\x07\x03.gz\x01\x02id\x00\xe8\x07end";
        let note = FileNote {
            rename_to: Some(Name { before: "/a/b.".into(), number: 7, after: ".gz".into() }),
            upload: Some("id".into()),
            placing: None,
            length: 1000,
            ending: b"end".into(),
        };
        assert_eq!(FileNote::decode(&bytes), Some(note));
        bytes[0] = VERSION + 1;
        assert_eq!(FileNote::decode(&bytes), None);
    }
}
