//! The terminal while `top` has it. However `top` ends, the terminal is left as it was.

use super::table::{Line, Tone};
use crate::runtime::StopSignals;
use rustix::termios::{self, LocalModes, OptionalActions, SpecialCodeIndex, Termios};
use std::io::{self, Read, Write};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::mpsc;

/// The second screen, without a cursor. Long lines are cut off by the terminal, which knows how wide a character is.
const ENTER: &str = "\x1b[?1049h\x1b[?25l\x1b[?7l";
const LEAVE: &str = "\x1b[?7h\x1b[?25h\x1b[?1049l";
const CONTROL_C: u8 = 3;

#[derive(PartialEq, Eq)]
pub enum Input {
    Quit,
    Redraw,
}

pub struct Screen {
    /// `None` if standard input is no terminal.
    modes_before: Option<Termios>,
    keys: mpsc::Receiver<Vec<u8>>,
    resized: Signal,
    stop: StopSignals,
    first_line: usize,
    page: usize,
}

impl Screen {
    pub fn open() -> io::Result<Self> {
        let (typed, keys) = mpsc::channel(1);
        let screen = Self {
            modes_before: termios::tcgetattr(io::stdin()).ok(),
            keys,
            resized: signal(SignalKind::window_change())?,
            stop: StopSignals::catch()?,
            first_line: 0,
            page: 1,
        };
        if let Some(mut modes) = screen.modes_before.clone() {
            modes.local_modes -= LocalModes::ICANON | LocalModes::ECHO | LocalModes::ISIG;
            modes.special_codes[SpecialCodeIndex::VMIN] = 1;
            termios::tcsetattr(io::stdin(), OptionalActions::Now, &modes)?;
            std::thread::spawn(move || {
                let mut bytes = [0; 64];
                while let Ok(count @ 1..) = io::stdin().read(&mut bytes)
                    && typed.blocking_send(bytes[..count].into()).is_ok()
                {}
            });
        }
        send(ENTER).map(|()| screen)
    }

    /// Safe to cancel.
    pub async fn input(&mut self) -> Input {
        let keys = tokio::select! {
            Some(keys) = self.keys.recv() => keys,
            _ = self.resized.recv() => return Input::Redraw,
            _ = self.stop.next() => return Input::Quit,
        };
        self.first_line = match &keys[..] {
            b"j" | b"\x1b[B" => self.first_line + 1,
            b"k" | b"\x1b[A" => self.first_line.saturating_sub(1),
            b" " | b"\x1b[6~" => self.first_line + self.page,
            b"b" | b"\x1b[5~" => self.first_line.saturating_sub(self.page),
            _ if keys.iter().any(|key| [b'q', CONTROL_C].contains(key)) => return Input::Quit,
            _ => self.first_line,
        };
        Input::Redraw
    }

    pub fn draw(&mut self, lines: &[Line]) -> io::Result<()> {
        let size = termios::tcgetwinsize(io::stdout())?;
        // A serial line has no size.
        let [width, height] = [(size.ws_col, 80), (size.ws_row, 24)].map(|(is, usual)| if is > 0 { is } else { usual });
        let rows: Vec<_> = lines.iter().flat_map(|line| line.wrapped(width.into())).collect();
        self.page = usize::from(height) - 1;
        self.first_line = self.first_line.min(rows.len().saturating_sub(self.page));
        let has_colours = std::env::var_os("NO_COLOR").is_none_or(|it| it.is_empty());
        let mut text = String::from("\x1b[H");
        for Line { tone, text: row, .. } in rows.iter().skip(self.first_line).take(self.page) {
            let style = match tone {
                Tone::Heading => "1",
                Tone::Held if has_colours => "33",
                Tone::Bad if has_colours => "31",
                _ => "0",
            };
            text += &format!("\x1b[2K\x1b[{style}m{row}\x1b[0m\r\n");
        }
        let hidden = rows.len().saturating_sub(self.page);
        let more =
            if hidden > 0 { format!("   arrows and space: scroll ({hidden} more lines)") } else { String::new() };
        send(&format!("{text}\x1b[J\x1b[{height}Hq: quit{more}"))
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        let _ = send(LEAVE);
        if let Some(modes) = &self.modes_before {
            let _ = termios::tcsetattr(io::stdin(), OptionalActions::Now, modes);
        }
    }
}

fn send(text: &str) -> io::Result<()> {
    let mut out = io::stdout().lock();
    out.write_all(text.as_bytes()).and_then(|()| out.flush())
}
