//! Finds two components that want the same path, port or name.

use crate::layout::Part;
use flumen_core::component::Claim;

pub fn report_collisions<'a>(components: impl Iterator<Item = (&'a mut Part, Vec<Claim>)>) {
    let mut earlier: Vec<(String, Claim)> = Vec::new();
    for (part, claims) in components {
        for claim in &claims {
            if let Some((owner, other)) = earlier.iter().find(|(_, other)| collide(claim, other)) {
                let what = match claim {
                    Claim::Path { .. } => "path",
                    Claim::Port { .. } | Claim::UdpPort { .. } => "port",
                    Claim::Name { .. } => "name",
                };
                let message = format_args!("is the same {what} as {owner}.{}", key(other));
                part.section.error(key(claim), message, "give each its own");
            }
        }
        earlier.extend(claims.into_iter().map(|claim| (part.prefix.clone(), claim)));
    }
}

fn key(claim: &Claim) -> &'static str {
    let (Claim::Path { key, .. } | Claim::Port { key, .. } | Claim::UdpPort { key, .. } | Claim::Name { key, .. }) =
        claim;
    key
}

fn collide(one: &Claim, other: &Claim) -> bool {
    match (one, other) {
        (Claim::Path { path, .. }, Claim::Path { path: other, .. }) => path == other,
        (Claim::Port { host, port, .. }, Claim::Port { host: other_host, port: other_port, .. })
        | (Claim::UdpPort { host, port, .. }, Claim::UdpPort { host: other_host, port: other_port, .. }) => {
            let hosts = [host, other_host].map(|host| host.to_ascii_lowercase().replace("localhost", "127.0.0.1"));
            let overlap = hosts[0] == hosts[1] || hosts.iter().any(|host| matches!(&**host, "0.0.0.0" | "::"));
            // Port 0 asks for any free one.
            port == other_port && *port != 0 && overlap
        }
        (Claim::Name { .. }, Claim::Name { .. }) => one == other,
        _ => false,
    }
}
