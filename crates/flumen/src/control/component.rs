//! The component that a control's query names.

use crate::monitoring::Query;
use flumen_agent::control::{Control, Controls};
use flumen_core::{Error, Result};

pub const KEY: &str = "component";

/// By its name, or as `sink.k1`. No name has a dot.
pub fn find(query: &Query, controls: &Controls) -> Result<Control> {
    let wanted = query.need(KEY)?;
    let (role, name) = wanted.split_once('.').map_or((None, wanted), |(role, name)| (Some(role), name));
    let is_role = |word: &str| role.is_none_or(|role| role.trim_end_matches(['s', 'S']).eq_ignore_ascii_case(word));
    let (mut found, others): (Vec<_>, Vec<_>) =
        controls.all().into_iter().partition(|it| it.stats.name() == name && is_role(it.stats.role().word()));
    match &found[..] {
        [_] => Ok(found.remove(0)),
        [] => {
            let labels: Vec<_> = others.iter().map(|it| it.stats.label()).collect();
            Err(Error::retry(format_args!("it has no {wanted}, but {}", labels.join(", "))))
        }
        several => {
            let names: Vec<_> = several.iter().map(|it| format!("{}.{name}", it.stats.role().word())).collect();
            Err(Error::retry(format_args!("several components are called {name}; write {}", names.join(" or "))))
        }
    }
}
