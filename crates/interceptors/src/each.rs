//! The loop that most built-ins share.

use flumen_core::Batch;
use flumen_core::batch::Edit;
use flumen_core::component::{Reason, Rejects, Traits};
use flumen_core::limits::MAX_EVENT_BYTES;

pub const REJECTS: Traits = Traits { may_reject: true, ..Traits::PLAIN };

/// `add` either adds the event to the edit, or adds nothing and says why.
#[inline]
pub fn edit_each(
    batch: &Batch,
    rejects: &mut Rejects,
    mut add: impl FnMut(&mut Edit, usize, &[u8]) -> Result<(), Reason>,
) -> Batch {
    let mut edit = Edit::new(batch);
    for (event, body) in batch.bodies().enumerate() {
        if add(&mut edit, event, body).is_err_and(|reason| rejects.add(event, reason)) {
            edit.keep(event);
        }
    }
    edit.finish()
}

/// For a body that is being written.
#[inline]
pub fn check_length(bytes: usize) -> Result<(), Reason> {
    if bytes > MAX_EVENT_BYTES { Err("would be longer than 64 MiB".into()) } else { Ok(()) }
}
