//! The lines to send.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use flumen_testkit::{Format, Lines, files_under};
use tempfile::TempDir;

use crate::tally::{Expect, Owed};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Text {
    /// Access-log lines, cut or joined to so many bytes with the line end.
    Access(usize),
    Json,
    /// Each has a phone number at [`PHONE`].
    Chinese,
    /// What the seq source makes.
    Numbers,
    /// What the stress source makes.
    Stress,
    /// The lines of `--input`, over and over.
    Real,
}

pub const ACCESS: Text = Text::Access(200);
pub const PHONE: usize = 27;
/// A generated line ends in its stream and number, so no two are the same.
const ID_BYTES: usize = 18;

/// Lines in memory, each with its line end.
pub struct Piece {
    pub text: Vec<u8>,
    pub lines: u64,
    stream: u32,
    file: OnceLock<(TempDir, PathBuf)>,
    unchanged: OnceLock<Owed>,
}

impl Text {
    /// With the line end. For some it is an estimate.
    pub fn line_bytes(self) -> u64 {
        match self {
            Text::Access(bytes) => bytes as u64,
            Text::Json => 1000,
            Text::Numbers => 8,
            Text::Chinese | Text::Stress | Text::Real => 200,
        }
    }
}

impl Piece {
    /// Pieces of different `stream` have different lines. `real` is for [`Text::Real`].
    pub fn generate(kind: Text, stream: u32, lines: u64, real: &[u8]) -> Piece {
        let mut access = Lines::new(Format::Access, stream);
        let mut text = Vec::new();
        match kind {
            ACCESS => text = access.take(lines),
            Text::Json => text = Lines::new(Format::Json, stream).take(lines),
            Text::Access(bytes) => (0..lines).for_each(|_| push_resized(&mut access, bytes, &mut text)),
            Text::Chinese => (0..lines).for_each(|number| push_chinese(stream, number, &mut text)),
            Text::Numbers => (0..lines).for_each(|number| writeln!(text, "{number}").expect("write to memory")),
            Text::Stress => text = [&[0x7f; 199][..], b"\n"].concat().repeat(lines as usize),
            Text::Real => {
                let endless = std::iter::repeat(real).flat_map(lines_of).skip(stream as usize);
                endless.take(lines as usize).for_each(|line| text.extend_from_slice(line));
            }
        }
        Piece { text, lines, stream, file: OnceLock::new(), unchanged: OnceLock::new() }
    }

    /// The same lines in another form.
    pub fn with_text(&self, text: Vec<u8>) -> Piece {
        Piece { text, lines: self.lines, stream: self.stream, file: OnceLock::new(), unchanged: OnceLock::new() }
    }

    /// A finished file, outside every tailed folder.
    pub fn file(&self) -> &Path {
        let write = || {
            let dir = crate::scratch();
            let path = dir.path().join(format!("piece-{}.log", self.stream));
            fs::write(&path, &self.text).expect("write the input");
            (dir, path)
        };
        &self.file.get_or_init(write).1
    }

    pub fn link_into(&self, folder: &Path) {
        let name = folder.join(self.file().file_name().expect("a file name"));
        let is_gzip = self.text.starts_with(b"\x1f\x8b");
        fs::hard_link(self.file(), if is_gzip { name.with_added_extension("gz") } else { name })
            .expect("link the input");
    }

    /// In runs of so many lines.
    pub fn runs(&self, lines: u64) -> impl Iterator<Item = &[u8]> {
        let mut rest = &self.text[..];
        std::iter::from_fn(move || {
            let end = memchr::memchr_iter(b'\n', rest).take(lines as usize).last()?;
            rest.split_off(..=end)
        })
    }

    /// Adds the output that it should become.
    pub fn owe(&self, expect: Option<Expect>, owed: &mut Owed) {
        let unchanged = || {
            let mut owed = Owed::default();
            lines_of(&self.text).for_each(|line| owed.add(0, line));
            owed
        };
        match expect {
            Some(expect) => lines_of(&self.text).for_each(|line| expect(line, owed)),
            None => owed.extend(self.unchanged.get_or_init(unchanged)),
        }
    }
}

/// With their line ends.
pub fn lines_of(mut text: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || text.split_off(..=memchr::memchr(b'\n', text)?))
}

/// The files below `dir` as taildir hands them on: CR LF becomes LF. An unended last line is ended.
pub fn read_real(dir: &Path) -> Result<Vec<u8>, String> {
    let mut text = Vec::new();
    for path in files_under(dir) {
        let bytes = fs::read(&path).map_err(|error| format!("{}: {error}", path.display()))?;
        for line in bytes.split_inclusive(|&byte| byte == b'\n') {
            let line = line.strip_suffix(b"\n").unwrap_or(line);
            text.extend(line.strip_suffix(b"\r").unwrap_or(line).iter().chain(b"\n"));
        }
    }
    if text.is_empty() { Err(format!("{} holds no lines", dir.display())) } else { Ok(text) }
}

fn push_resized(access: &mut Lines, bytes: usize, out: &mut Vec<u8>) {
    let long = access.take((bytes as u64).div_ceil(ACCESS.line_bytes()));
    out.extend(long[..bytes - ID_BYTES].iter().map(|&byte| if byte == b'\n' { b' ' } else { byte }));
    out.extend_from_slice(&long[long.len() - ID_BYTES..]);
}

fn push_chinese(stream: u32, number: u64, out: &mut Vec<u8>) {
    const PHRASES: [&str; 8] = [
        "提交了新的订单，",
        "支付请求已超时，",
        "库存已成功锁定，",
        "登录验证未通过，",
        "收货地址已更新，",
        "优惠券已经过期，",
        "商品加入购物车，",
        "退款申请已受理，",
    ];
    let mut rng = fastrand::Rng::with_seed(u64::from(stream) << 40 | number);
    let (minute, second, phone) = (number / 12_000 % 60, number / 200 % 60, rng.u32(..1_000_000_000));
    write!(out, "2026-03-14 00:{minute:02}:{second:02} 用户 13{phone:09} ").expect("write to memory");
    (0..5).for_each(|_| out.extend_from_slice(PHRASES[rng.usize(..PHRASES.len())].as_bytes()));
    writeln!(out, "处理耗时 {:02} 毫秒 {stream:06}-{number:010}", rng.u32(..100)).expect("write to memory");
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn generated_lines_have_their_stated_length_and_differ() {
        for kind in [Text::Access(50), ACCESS, Text::Access(100_000), Text::Json, Text::Chinese] {
            let piece = Piece::generate(kind, 1, 3, &[]);
            let lines = Vec::from_iter(lines_of(&piece.text));
            assert_eq!(Vec::from_iter(lines.iter().map(|line| line.len() as u64)), [kind.line_bytes(); 3], "{kind:?}");
            assert_ne!(lines[0], lines[1]);
        }
    }

    #[test]
    fn real_logs_get_plain_line_ends() {
        let logs = crate::scratch();
        fs::write(logs.path().join("a"), "one\r\n\nunended").unwrap();
        let real = read_real(logs.path()).unwrap();
        assert_eq!(Piece::generate(Text::Real, 0, 4, &real).text, b"one\n\nunended\none\n");
    }
}
