//! Finds two components that want the same path, port or name.

use crate::layout::Part;
use flumen_core::component::{Claim, Claims};

pub fn report_collisions<'a>(components: impl Iterator<Item = (&'a mut Part, Vec<Claim>)>) {
    let mut earlier = Claims::<String>::default();
    for (part, claims) in components {
        for claim in &claims {
            if let Some((other, owner)) = earlier.colliding_with(claim).next() {
                let what = match claim {
                    Claim::Path { .. } => "path",
                    Claim::Port { .. } | Claim::UdpPort { .. } => "port",
                    Claim::Name { .. } => "name",
                };
                let message = format_args!("is the same {what} as {owner}.{}", key(other));
                part.section.error(key(claim), message, "give each its own");
            }
        }
        earlier.extend(claims.into_iter().map(|claim| (claim, part.prefix.clone())));
    }
}

fn key(claim: &Claim) -> &'static str {
    let (Claim::Path { key, .. } | Claim::Port { key, .. } | Claim::UdpPort { key, .. } | Claim::Name { key, .. }) =
        claim;
    key
}
