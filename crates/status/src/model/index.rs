//! Finds a snapshot's component by its name. A sample does so a few times for each of them.

use super::{Component, Role};
use std::sync::{Arc, OnceLock};

/// The components' places, in the order of role and name. It is made at the first search, after which they must stay.
#[derive(Clone, Debug, Default)]
pub struct Index(OnceLock<Arc<[usize]>>);

impl Index {
    pub(super) fn find<'a>(&self, components: &'a [Component], role: Role, name: &str) -> Option<&'a Component> {
        let key = |&at: &usize| (components[at].role, components[at].name.as_str());
        let places = self.0.get_or_init(|| {
            let mut places = Vec::from_iter(0..components.len());
            places.sort_by_key(key);
            places.into()
        });
        places.binary_search_by(|at| key(at).cmp(&(role, name))).ok().map(|found| &components[places[found]])
    }
}

/// It says nothing that the components do not.
impl PartialEq for Index {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}
