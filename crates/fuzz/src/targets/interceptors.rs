//! The interceptors that parse their keys or their events, templates among them.

use crate::Seeds;
use crate::rig::component::{CATALOG, settings};
use crate::rig::{events, join, simulate, text_and_parts};
use flumen_core::Batch;
use flumen_core::component::Rejects;
use flumen_core::stats::Role;

const JSON: &[u8] = br#"{"user":{"id":7,"name":"A \"n\""},"items":[{"at":"2024-03-10 02:30:00"},{"at":1710054000}]}"#;
const GZIP: &[u8] = b"\x1f\x8b\x08\0\0\0\0\0\0\x03\x01\x02\0\xfd\xffa\n\x07\xa1\xea\xdd\x02\0\0\0";

const SAMPLES: [(&str, &[u8]); 11] = [
    ("template\nbody = %{host|csv}: 100%% %{$.user.name|json} %{$.no|optional} %{$}", JSON),
    ("json\nheaders.id = user.id\nheaders.at = items[1].at\noptional = at", JSON),
    ("event_time\nfield = items[0].at\nformat = yyyy-MM-dd HH:mm:ss\ntimeZone = UTC", JSON),
    ("event_time\npattern = (\\d+)\nformat = epochSeconds", b"at 1710054000"),
    ("route\ntoHeader = to\nrules = a b\nrules.a.field = user.id\nrules.a.equals = 8\nrules.b.regex = \\d{4}", JSON),
    ("columns\nquote = \"\ncount = 3\ntrim = true\nselect = 3 1-2\noutputDelimiter = |\nheaders.a = 1", b"a,\"b|\", c"),
    ("split\ndelimiter = ;;\nkeepEmpty = true", b"a;;;;b"),
    ("decompress\nmaxBytes = 9999", GZIP),
    ("search_replace\nsearchPattern = (?<n>\\d)(.)\nreplaceString = $2${n}\ncharset = GBK", b"1\xc4\xe3"),
    (
        "regex_extractor\nregex = (\\d+):(\\w+)\nserializers = a b\nserializers.a.name = a\nserializers.b.name = b",
        b"1:x",
    ),
    ("remove_header\nfromList = a, b\nmatching = h.*", b"body"),
];

pub fn seeds() -> Seeds {
    SAMPLES.map(|(keys, body)| join([keys.as_bytes(), body, b"other"])).into()
}

/// A batch that is offered again gives the same events, and none is rejected twice.
pub fn check(input: &[u8]) -> bool {
    let (keys, bodies) = text_and_parts(input);
    // The others look at the real machine.
    let is_sample = SAMPLES.iter().any(|(sample, _)| sample.split('\n').next() == keys.split('\n').next());
    let Some(settings) = (is_sample && !bodies.is_empty()).then(|| settings(&CATALOG.interceptors, &keys)).flatten()
    else {
        return false;
    };
    let Ok(interceptor) = simulate(Role::Source, async |context| settings.start(&context)) else { return false };
    let run = || {
        let (batch, mut rejects) = (Batch::from_bodies(&bodies).with_header("host", "web1"), Rejects::default());
        let mut parts = interceptor.intercept(batch, &mut rejects);
        let made = Vec::from_iter(std::iter::from_fn(|| parts.next(&mut rejects)).take(4).flat_map(|it| events(&it)));
        (made, Vec::from_iter(rejects.take().into_iter().map(|(event, _)| event)))
    };
    let (made, mut rejected) = run();
    assert!(!settings.traits().repeatable || run() == (made.clone(), rejected.clone()));
    rejected.sort();
    assert!(rejected.is_sorted_by(|one, next| one < next) && rejected.last() < Some(&bodies.len()), "{rejected:?}");
    !made.is_empty()
}
