//! The hop between two flumen agents: its two ends, and their messages. docs/avro.md has the layout.

pub mod roster;
pub mod sink;
pub mod source;

use crate::input::{Frame, Input};
use crate::invalid;
use bytes::{Buf, BufMut, Bytes};
use flumen_core::batch::Packed;
use flumen_core::budget::Share;
use flumen_core::error::printable;
use flumen_core::id::Stamp;
use flumen_core::limits::{KIB, MIB};
use flumen_core::marks::{Mark, Marks};
use flumen_core::stats::{MAX_SHEET_BYTES, Stats};
use flumen_core::{Env, checksum};
use serde::{Deserialize, Serialize};
use std::io;
use std::time::Duration;

const VERSION: u8 = 1;
const HEAD_BYTES: usize = 9;
/// The head's length and kind, which the checksum covers along with the body.
const CHECKED_HEAD_BYTES: usize = 5;
pub const MAX_BODY_BYTES: usize = Stamp::BYTES + Packed::MAX_BYTES;
/// A checksum runs at memory speed, so a usual batch is checked while it is still in this core's cache.
const HEAVY_CHECKSUM_BYTES: usize = 2 * MIB;

const BATCH: u8 = 1;
const ACK: u8 = 2;
const CREDIT: u8 = 3;
const HEARTBEAT: u8 = 4;
const GOODBYE: u8 = 5;
const REPORT: u8 = 6;
const ASK: u8 = 7;
const MARKS: u8 = 8;
const SHEET: u8 = 10;
const MAX_REPORT_BYTES: usize = 32 * KIB;
const MAX_MARKS_BYTES: usize = MIB;

/// What each agent puts in the `meta` of the Avro handshake.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Greeting {
    /// The silence after which either end gives the connection up.
    pub patience: Duration,
}

impl Greeting {
    pub fn to_bytes(self) -> Vec<u8> {
        let millis = u32::try_from(self.patience.as_millis()).unwrap_or(u32::MAX);
        [&[VERSION][..], &millis.to_le_bytes()].concat()
    }

    /// A sink names the newest version that it speaks, and it speaks all before it.
    pub fn read(mut bytes: &[u8]) -> Option<Self> {
        bytes.try_get_u8().ok().filter(|&version| version >= VERSION)?;
        let millis = bytes.try_get_u32_le().ok()?;
        Some(Self { patience: Duration::from_millis(millis.into()).max(Duration::from_secs(1)) })
    }

    /// How long an end that has nothing to say waits before it sends a heartbeat.
    pub fn heartbeat(self) -> Duration {
        self.patience / 4
    }
}

pub enum Message {
    /// Batches are numbered from 0 in the order that they are sent on a connection.
    Batch(Stamp, Packed, Share),
    Control(Control),
    /// From a newer flumen.
    Unknown,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Control {
    /// The source's channels answer for the batch with this number.
    Ack(u64),
    /// The sink may send the batches below this number.
    Credit(u64),
    Heartbeat,
    /// How the agent is doing, for the other's status.
    Report(Bytes),
    /// What the sink's agent has counted for one hour.
    Sheet(Bytes),
    /// The source wants marks on this connection.
    Ask,
    Marks(Told),
    /// The source's last word. It did not take the batches from `declined_from` on, unless it acknowledged them.
    Goodbye {
        declined_from: u64,
        reason: String,
    },
}

/// The marks of a sink's channel. All its batches before them have been acknowledged, by this receiver or another.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Told {
    pub sender: String,
    pub instance: u32,
    /// Empty while it has none.
    pub marks: Vec<Mark>,
}

impl Message {
    pub async fn read(input: &mut Input, limit: usize, env: &Env) -> io::Result<Self> {
        let mut frame = Frame::default();
        let head: [u8; HEAD_BYTES] = input.head(&mut frame).await?;
        let mut fields = &head[..];
        let (len, kind, expected) = (fields.get_u32_le() as usize, fields.get_u8(), fields.get_u32_le());
        if len > limit {
            return Err(invalid(format_args!("a message of {len} bytes is above the limit of {limit}")));
        }
        input.extend(&mut frame, len).await?;
        let mut body = Bytes::from(frame.bytes);
        let checked = body.clone();
        let sum = move || checksum(&[&head[..CHECKED_HEAD_BYTES], &checked]);
        if crate::work(env, len > HEAVY_CHECKSUM_BYTES, sum).await != expected {
            return Err(invalid("a message was damaged on the way"));
        }
        // A newer flumen may add fields at the end of a message that has no open end.
        Ok(Self::Control(match kind {
            BATCH if len >= Stamp::BYTES => {
                return Ok(Self::Batch(Stamp::read(&mut body), Packed::parse(body).map_err(invalid)?, frame.share));
            }
            ACK if len >= 8 => Control::Ack(body.get_u64_le()),
            CREDIT if len >= 8 => Control::Credit(body.get_u64_le()),
            HEARTBEAT => Control::Heartbeat,
            REPORT if len <= MAX_REPORT_BYTES => Control::Report(Bytes::copy_from_slice(&body)),
            ASK => Control::Ask,
            MARKS if len <= MAX_MARKS_BYTES => Control::Marks(serde_json::from_slice(&body).map_err(invalid)?),
            SHEET if len <= MAX_SHEET_BYTES => Control::Sheet(Bytes::copy_from_slice(&body)),
            GOODBYE if len >= 8 => Control::Goodbye { declined_from: body.get_u64_le(), reason: printable(&body) },
            BATCH | ACK | CREDIT | GOODBYE => return Err(invalid("a message is cut short")),
            _ => return Ok(Self::Unknown),
        }))
    }
}

impl Control {
    pub fn put(&self, out: &mut Vec<u8>) {
        let mut put = |kind, body: &[&[u8]]| {
            out.extend(head(kind, body));
            body.iter().for_each(|part| out.extend_from_slice(part));
        };
        match self {
            Self::Ack(number) => put(ACK, &[&number.to_le_bytes()]),
            Self::Credit(below) => put(CREDIT, &[&below.to_le_bytes()]),
            Self::Heartbeat => put(HEARTBEAT, &[]),
            Self::Report(report) => put(REPORT, &[report]),
            Self::Ask => put(ASK, &[]),
            Self::Marks(told) => put(MARKS, &[&serde_json::to_vec(told).expect("marks are valid JSON")]),
            Self::Sheet(sheet) => put(SHEET, &[sheet]),
            Self::Goodbye { declined_from, reason } => put(GOODBYE, &[&declined_from.to_le_bytes(), reason.as_bytes()]),
        }
    }
}

/// Waits for a report of the component that is newer than the one numbered `told`. Safe to cancel.
pub async fn next_report(stats: &Stats, told: &mut u64) -> Control {
    stats.report().wait_for(|(number, _)| number != told).await;
    let report;
    (*told, report) = stats.report().lock().clone();
    Control::Report(report)
}

/// Waits until a sink has other marks than `told`. Safe to cancel.
pub async fn next_marks(stats: &Stats, told: &mut Told) -> Control {
    stats.marks().wait_for(|marks| (&marks.sender, &marks.latest) != (&told.sender, &told.marks)).await;
    let Marks { sender, instance, latest, .. } = &*stats.marks().lock();
    *told = Told { sender: sender.clone(), instance: *instance, marks: latest.clone() };
    Control::Marks(told.clone())
}

/// A batch that is ready to be sent.
pub struct Sealed {
    head: [u8; HEAD_BYTES],
    stamp: [u8; Stamp::BYTES],
    packed: Packed,
}

impl Sealed {
    pub fn new(stamp: Stamp, packed: Packed) -> Self {
        let (stamp, [first, index, bodies]) = (stamp.to_bytes(), packed.parts());
        Self { head: head(BATCH, &[&stamp, first, index, bodies]), stamp, packed }
    }

    /// The message, for one vectored write.
    pub fn as_buf(&self) -> impl Buf + Send {
        let [first, index, bodies] = self.packed.parts();
        self.head.as_slice().chain(self.stamp.as_slice()).chain(first).chain(index).chain(bodies)
    }
}

fn head(kind: u8, body: &[&[u8]]) -> [u8; HEAD_BYTES] {
    let mut head = [0; HEAD_BYTES];
    let mut fields = &mut head[..];
    fields.put_u32_le(body.iter().map(|part| part.len()).sum::<usize>() as u32);
    fields.put_u8(kind);
    let sum = checksum(&[&[&head[..CHECKED_HEAD_BYTES]], body].concat());
    head[CHECKED_HEAD_BYTES..].copy_from_slice(&sum.to_le_bytes());
    head
}
