//! The line on standard error with which a long command shows how far it has come.

use flumen_config::Printable;
use indicatif::{ProgressBar, ProgressStyle, WeakProgressBar};
use parking_lot::Mutex;
use std::time::{Duration, Instant};

const TICK: Duration = Duration::from_millis(200);
const FIRST_LOGGED_AFTER: Duration = Duration::from_secs(1);
const LOG_PERIOD: Duration = Duration::from_secs(5);

static SHOWN: Mutex<Option<WeakProgressBar>> = Mutex::new(None);

/// The line goes when this is dropped.
pub struct Progress(Way);

enum Way {
    Drawn(ProgressBar),
    /// When the next line is due.
    Logged(Instant),
    Hidden,
}

impl Progress {
    /// Redrawn on a terminal, and otherwise logged now and then.
    pub fn start() -> Self {
        Self(draw().unwrap_or(Way::Logged(Instant::now() + FIRST_LOGGED_AFTER)))
    }

    /// For a command that may run for ever in a pipeline, or that may have to share the terminal.
    pub fn on_terminal_if(has_room: bool) -> Self {
        Self(has_room.then(draw).flatten().unwrap_or(Way::Hidden))
    }

    pub fn show(&mut self, line: impl FnOnce() -> String) {
        match &mut self.0 {
            Way::Drawn(bar) => bar.set_message(Printable(&line()).to_string()),
            Way::Logged(due) if Instant::now() >= *due => {
                *due = Instant::now() + LOG_PERIOD;
                log::info!("{}", line());
            }
            Way::Logged(_) | Way::Hidden => {}
        }
    }
}

fn draw() -> Option<Way> {
    let bar = Some(ProgressBar::new_spinner()).filter(|bar| !bar.is_hidden())?;
    bar.set_style(ProgressStyle::with_template("{elapsed_precise} {wide_msg}").expect("the template is valid"));
    bar.enable_steady_tick(TICK);
    *SHOWN.lock() = Some(bar.downgrade());
    Some(Way::Drawn(bar))
}

/// Takes the line away while something else is written.
pub fn aside<T>(write: impl FnOnce() -> T) -> T {
    let shown = SHOWN.lock().as_ref().and_then(WeakProgressBar::upgrade);
    match shown {
        Some(bar) => bar.suspend(write),
        None => write(),
    }
}
