//! The values that config filters gave. Any key may hold one, and any message may quote a key's value, so they are
//! taken out of text at the last step before it is shown.

use std::borrow::Cow;
use std::sync::RwLock;

const STAND_IN: &str = "(hidden)";
/// A shorter one is hidden only as a whole word, or its place in known words would give it away.
const SHORTEST_HIDDEN_IN_WORDS: usize = 6;

/// The longest first, since one may hold another.
static SECRETS: RwLock<Vec<String>> = RwLock::new(Vec::new());

pub fn remember(secret: &str) {
    let mut secrets = SECRETS.write().expect("nothing panics with the lock");
    if !secret.is_empty() && !secrets.iter().any(|known| known == secret) {
        let at = secrets.partition_point(|known| known.len() > secret.len());
        secrets.insert(at, secret.into());
    }
}

pub fn without_secrets(text: &str) -> Cow<'_, str> {
    let secrets = SECRETS.read().expect("nothing panics with the lock");
    secrets
        .iter()
        .fold(text.into(), |text, secret| if text.contains(secret) { hide(&text, secret).into() } else { text })
}

fn hide(text: &str, secret: &str) -> String {
    let (mut hidden, mut copied) = (String::new(), 0);
    for (at, _) in text.match_indices(secret) {
        let end = at + secret.len();
        let is_in_word = text[..at].ends_with(char::is_alphanumeric) || text[end..].starts_with(char::is_alphanumeric);
        if secret.len() >= SHORTEST_HIDDEN_IN_WORDS || !is_in_word {
            hidden.extend([&text[copied..at], STAND_IN]);
            copied = end;
        }
    }
    hidden + &text[copied..]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_short_secret_is_hidden_only_as_a_word() {
        assert_eq!(hide("sink in /in", "in"), "sink (hidden) /(hidden)");
        assert_eq!(hide("xhunter2y", "hunter2"), "x(hidden)y");
    }
}
