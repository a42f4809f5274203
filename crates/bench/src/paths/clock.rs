//! Times one round.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread::sleep;
use std::time::{Duration, Instant};

use super::feed::Sending;
use super::figures::Figures;
use super::output;
use super::rig::Rig;
use super::row::{Output, Source, System};
use crate::cost::{self, Cost};
use crate::input::Piece;

/// The clock stops at this share of a round, which leaves out each system's idle wait before its last flush.
const CLOCKED_SHARE: f64 = 0.9;
/// Events that have not arrived after this long without progress are lost.
pub const SILENCE: Duration = Duration::from_secs(40);
/// A system sleeps if for this long it makes no progress and uses under a twentieth of a core.
const NAP: Duration = Duration::from_millis(100);

pub struct Round {
    pub figures: Figures,
    /// The seconds in which the system did not sleep.
    pub awake: f64,
}

/// Follows `progress` through `range` while the piece is sent. CPU is counted from `cpu` until all has arrived. The
/// sleeps of flumen count as time, and those of the others do not: in a long run they would vanish.
pub fn watch(
    rig: &Rig,
    piece: &Piece,
    (pids, cpu): (&[u32], f64),
    range: std::ops::Range<u64>,
    progress: impl Fn() -> u64,
    sending: Sending,
) -> Round {
    let is_costly = rig.row.output == Output::Kafka || output::is_counted(rig.row.output);
    let (pause, arrived) = (Duration::from_millis(if is_costly { 20 } else { 2 }), AtomicU64::new(0));
    let (start, mut asleep, mut clocked) = (Instant::now(), Duration::ZERO, None);
    let (mut done, mut moved_at, mut nap) = (range.start, start, (start, cpu));
    // The check then says how many were lost.
    let may_drop = rig.system != System::Flumen && matches!(rig.row.source, Source::SyslogUdp | Source::NetcatUdp);
    let mut is_near_enough = false;
    let (cpu_seconds, command) = std::thread::scope(|scope| {
        let sender = scope.spawn(|| sending(&arrived));
        let unblock = Unblock(&arrived);
        while done < range.end {
            sleep(pause);
            let (now_done, now) = (progress(), Instant::now());
            if now_done > done {
                (done, moved_at) = (now_done, now);
            }
            if now - nap.0 >= NAP {
                let (span, used) = (now - nap.0, cost::cpu(pids));
                if moved_at <= nap.0 && used - nap.1 < span.as_secs_f64() / 20.0 {
                    asleep += span;
                }
                nap = (now, used);
                rig.assert_running();
            }
            let share = ((done - range.start) as f64 / (range.end - range.start) as f64).min(1.0);
            arrived.store((share * piece.lines as f64) as u64, Relaxed);
            if share >= CLOCKED_SHARE && clocked.is_none() {
                clocked = Some([now - start, now - start - asleep].map(|time| time.as_secs_f64() / share));
            }
            is_near_enough = may_drop && share > 0.99 && now - moved_at > SILENCE / 10;
            if is_near_enough || now - moved_at > SILENCE {
                break;
            }
        }
        let cpu_seconds = cost::cpu(pids) - cpu;
        drop(unblock);
        (cpu_seconds, sender.join().expect("the sender ended well").expect("send the input"))
    });
    let percent = 100.0 * done as f64 / range.end as f64;
    assert!(done >= range.end || is_near_enough, "events stopped arriving, at {percent:.1}%");
    let [whole, awake] = clocked.expect("all has arrived");
    let seconds = if rig.system == System::Flumen { whole } else { awake };
    let cost = Cost { seconds, cpu_seconds, memory: cost::peak_memory(pids) };
    Round { figures: Figures::of(piece, command.unwrap_or(cost)), awake: command.map_or(awake, |it| it.seconds) }
}

/// Lets the sender run to its end, also in a panic.
struct Unblock<'a>(&'a AtomicU64);

impl Drop for Unblock<'_> {
    fn drop(&mut self) {
        self.0.store(u64::MAX, Relaxed);
    }
}
