//! Collects what is wrong with the run on this thread: failed checks, panics in any task, and false alarms in the log.

use log::{Level, LevelFilter, Log, Metadata, Record};
use std::cell::RefCell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;
use tokio::time::Instant;

thread_local! {
    static RUN: RefCell<Option<Observed>> = const { RefCell::new(None) };
}

struct Observed {
    log: LevelFilter,
    start: Option<Instant>,
    complaints: Vec<String>,
}

/// Returns the result, unless the run panicked, and the complaints.
pub fn observe<T>(log: LevelFilter, run: impl FnOnce() -> T) -> (Option<T>, Vec<String>) {
    static INSTALL: Once = Once::new();
    INSTALL.call_once(|| {
        log::set_logger(&Logger).expect("the simulator has the process to itself");
        let usual = panic::take_hook();
        panic::set_hook(Box::new(move |panic| match RUN.with_borrow(Option::is_some) {
            true => complain(panic.to_string().replace('\n', " ")),
            false => usual(panic),
        }));
    });
    log::set_max_level(log::max_level().max(log).max(LevelFilter::Error));
    RUN.set(Some(Observed { log, start: None, complaints: Vec::new() }));
    let result = panic::catch_unwind(AssertUnwindSafe(run)).ok();
    (result, RUN.take().expect("it was set above").complaints)
}

/// Call inside the runtime, whose time the log shows.
pub fn start_clock() {
    with_run(|run| run.start = Some(Instant::now()));
}

/// Fails the run.
pub fn complain(complaint: String) {
    log::warn!(target: "FAILED", "{complaint}");
    with_run(|run| run.complaints.push(complaint));
}

fn with_run(work: impl FnOnce(&mut Observed)) {
    RUN.with_borrow_mut(|run| run.as_mut().map(work));
}

struct Logger;

impl Log for Logger {
    fn enabled(&self, _: &Metadata) -> bool {
        true
    }

    fn log(&self, record: &Record) {
        let message = format!("{}: {}", record.target(), record.args());
        with_run(|run| {
            if record.level() <= run.log {
                let seconds = run.start.map_or(0.0, |start| start.elapsed().as_secs_f64());
                println!("{seconds:9.3} {:5} {message}", record.level());
            }
            // No scenario damages what was synced, so a torn tail was taken for damage.
            if record.level() == Level::Error && message.contains("damaged") {
                run.complaints.push(message);
            }
        });
    }

    fn flush(&self) {}
}
