//! What the user probably meant.

use std::collections::BTreeSet;

/// Names that people carry over from one component to another, and the real ones.
const MIX_UPS: &[(&str, &str)] = &[
    ("bind", "host"),
    ("bind", "hostname"),
    ("host", "hostname"),
    ("host", "bind"),
    ("hostname", "bind"),
    ("hdfs.path", "sink.directory"),
    ("sink.directory", "hdfs.path"),
    ("metadata.broker.list", "kafka.bootstrap.servers"),
    ("custom.topic.name", "kafka.topic"),
    ("auto.offset.reset", "kafka.consumer.*"),
    ("charset.default", "inputCharset"),
    ("hdfs.appendTimeout", "hdfs.callTimeout"),
    ("hdfs.replication", "hdfs.minBlockReplicas"),
];

/// Kafka 0.8's, and still copied from file to file. It looks like a client property that lacks its prefix.
const WITHOUT_SUCCESSOR: &str = "producer.type";

/// "did you mean ...?", or else `otherwise`.
pub fn did_you_mean<'a>(written: &str, known: impl IntoIterator<Item = &'a str>, otherwise: impl ToString) -> String {
    nearest(written, known).map_or_else(|| otherwise.to_string(), |meant| format!("did you mean {meant}?"))
}

/// One name, or two that are equally near. Among more, any choice would be a guess.
pub fn nearest<'a>(written: &str, known: impl IntoIterator<Item = &'a str>) -> Option<String> {
    if written == WITHOUT_SUCCESSOR {
        return None;
    }
    let others: Vec<_> = known.into_iter().filter(|name| *name != written).collect();
    if let Some(meant) = others.iter().find_map(|name| with_whole_prefix(written, name)) {
        return Some(meant);
    }
    let ranked: BTreeSet<_> = others.into_iter().filter_map(|name| Some((rank(written, name)?, name))).collect();
    let best = ranked.first()?.0;
    let names: Vec<_> = ranked.iter().take_while(|(rank, _)| *rank == best).map(|(_, name)| *name).collect();
    (names.len() <= 2).then(|| names.join(" or "))
}

/// For `producer.acks` and `kafka.producer.*`, it is `kafka.producer.acks`.
fn with_whole_prefix(written: &str, name: &str) -> Option<String> {
    let prefix = name.strip_suffix(".*")?;
    let below = match MIX_UPS.contains(&(written, name)) {
        true => written,
        false => written.strip_prefix(prefix.rsplit_once('.')?.1)?.strip_prefix('.')?,
    };
    Some(format!("{prefix}.{below}"))
}

/// Lower is nearer. A slip in the whole name comes before one in its last part under another prefix.
fn rank(written: &str, name: &str) -> Option<(usize, usize)> {
    if MIX_UPS.contains(&(written, name)) {
        return Some((0, 0));
    }
    let whole = slips(written, name).map(|slips| (slips, 0));
    let tail = last_part(written).zip(last_part(name)).and_then(|(written, name)| slips(written, name));
    let shared_parts = || written.rsplit('.').zip(name.rsplit('.')).take_while(|(a, b)| a == b).count();
    whole.into_iter().chain(tail.map(|slips| (slips, usize::MAX - shared_parts()))).min()
}

fn last_part(name: &str) -> Option<&str> {
    name.rsplit('.').next().filter(|part| part.len() > 2)
}

/// The edits that turn one into the other, case and dashes aside, if they are few for the length.
fn slips(written: &str, name: &str) -> Option<usize> {
    if written.len().abs_diff(name.len()) > 6 || name.len() > 100 {
        return None;
    }
    let plain = |text: &str| text.to_lowercase().replace(['-', '_'], "");
    // A shared prefix such as `hdfs.` makes no two keys alike.
    let allowed = (last_part(name).unwrap_or(name).len() / 4).clamp(1, 3);
    Some(strsim::osa_distance(&plain(written), &plain(name))).filter(|&edits| edits <= allowed)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_slips_and_wrong_prefixes_but_guesses_nothing() {
        let known = ["channel", "hdfs.batchSize", "hdfs.rollSize", "hdfs.path", "serializer", "keep-alive", "bind"];
        for (written, meant) in [
            ("channels", Some("channel")),
            ("batchSize", Some("hdfs.batchSize")),
            ("batch-size", Some("hdfs.batchSize")),
            ("hdfs.rollsize", Some("hdfs.rollSize")),
            ("hdfs.rolSzie", Some("hdfs.rollSize")),
            ("hdfs.serializer", Some("serializer")),
            ("keepAlive", Some("keep-alive")),
            ("host", Some("bind")),
            ("hdfs.port", None),
            ("threads", None),
        ] {
            assert_eq!(nearest(written, known).as_deref(), meant, "{written}");
        }
        assert_eq!(nearest("ki", ["k1", "k2"]).as_deref(), Some("k1 or k2"));
        assert_eq!(nearest("c8", ["c1", "c2", "c3"]), None);
    }
}
