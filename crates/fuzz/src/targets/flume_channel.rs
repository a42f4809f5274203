//! Small folders such as Flume's file channel leaves.

use crate::Seeds;
use crate::rig::folder::file;
use crate::rig::proto::{delimited, fixed32, fixed64, message, text};
use crate::rig::{join, sized};

const PUT: u32 = 1;
const TAKE: u32 = 2;
const ROLLBACK: u32 = 3;
const COMMIT: u32 = 4;
/// In the queue's file, before its ring of pointers.
const HEAD_SLOTS: usize = 1029;

pub fn seeds() -> Seeds {
    let put = |body| vec![message(1, &[message(1, &[text(1, "host"), text(2, "web1")]), text(2, body)])];
    let take = vec![fixed32(1, 1), fixed32(2, 0)];
    let steps = [
        (PUT, 1, put("one")),
        (PUT, 1, put("two")),
        (COMMIT, 1, vec![fixed32(1, PUT)]),
        (PUT, 2, put("three")),
        (TAKE, 3, take.clone()),
        (ROLLBACK, 3, Vec::new()),
        (TAKE, 4, take),
        (COMMIT, 4, vec![fixed32(1, TAKE)]),
        (COMMIT, 2, vec![fixed32(1, PUT)]),
    ];
    let record = |(order, (action, transaction, body)): (u64, (u32, u64, Vec<Vec<u8>>))| {
        let head = [fixed32(1, action), fixed64(2, transaction), fixed64(3, order)];
        [vec![0x7f], sized(&[delimited(&head), delimited(&body), delimited(&[])].concat())].concat()
    };
    let records = Vec::from_iter((1..).zip(steps).map(record));
    let pointer = |record: usize| 1 << 32 | records[..record].concat().len() as u64;
    let log = [
        file("log-1", [records.concat(), vec![0x80; 32]].concat()),
        file("log-1.meta", delimited(&[fixed32(1, 3), fixed32(2, 1), fixed64(3, 0), fixed64(4, 0)])),
    ];

    // As of the fourth record.
    let slots = |slots: &[u64]| Vec::from_iter(slots.iter().flat_map(|slot| slot.to_be_bytes()));
    let checkpoint = [
        file("checkpoint.meta", delimited(&[fixed32(1, 3), fixed64(2, 4), fixed32(3, 2), fixed32(4, 2)])),
        file("inflightputs", slots(&[0, 0, 2, 1, pointer(3)])),
        file("inflighttakes", slots(&[0, 0, 3, 0])),
        file("checkpoint", slots(&[&[3, 4][..], &[0; HEAD_SLOTS - 2], &[pointer(1), 0, pointer(0)]].concat())),
    ];
    vec![join(&log), join(log.iter().chain(&checkpoint))]
}
