//! The figures in Flume's JSON: one object for each component, in which every value is a string.

use flumen_core::stats::{CHANNEL_CAPACITY, CHANNEL_SIZE, Metric, Role, Stats};
use std::collections::BTreeMap;

pub fn render(components: &[Stats]) -> String {
    let objects: BTreeMap<_, _> = components.iter().map(object).collect();
    serde_json::to_string(&objects).expect("maps of strings are valid JSON") + "\n"
}

fn object(stats: &Stats) -> (String, BTreeMap<&'static str, String>) {
    let (role, values) = (stats.role().word().to_uppercase(), stats.values());
    let mut object: BTreeMap<_, _> = values.iter().map(|(metric, value)| (metric.0, value.to_string())).collect();
    if stats.role() == Role::Channel {
        let fill = match values[&CHANNEL_CAPACITY] {
            0 => f64::MAX,
            capacity => values[&CHANNEL_SIZE] as f64 / capacity as f64 * 100.0,
        };
        object.insert("ChannelFillPercentage", java_double(fill));
        object.extend(values.get(&Metric("Closed")).map(|&closed| ("Open", (closed == 0).to_string())));
    }
    let doing = stats.activities().into_iter().next();
    for (key, millis_key, state) in [("Doing", "DoingMillis", doing), ("Fault", "FaultMillis", stats.fault())] {
        if let Some((what, lasted)) = state {
            object.extend([
                (key, flumen_config::without_secrets(&what).into_owned()),
                (millis_key, lasted.as_millis().to_string()),
            ]);
        }
    }
    object.insert("Type", role.clone());
    (format!("{role}.{}", stats.name()), object)
}

/// As Java's `Double.toString`.
fn java_double(number: f64) -> String {
    if number == 0.0 || (1e-3..1e7).contains(&number) {
        return format!("{number:?}");
    }
    let text = format!("{number:E}");
    if text.contains('.') { text } else { text.replace('E', ".0E") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentages_read_as_in_java() {
        let numbers = [0.0, 3.0, 0.3, 0.001, 1e-4, 2.5e-5, 1e7, f64::MAX];
        let texts = ["0.0", "3.0", "0.3", "0.001", "1.0E-4", "2.5E-5", "1.0E7", "1.7976931348623157E308"];
        assert_eq!(numbers.map(java_double), texts);
    }

    #[test]
    fn a_channel_shows_its_fill_and_whether_it_is_open() {
        let stats = Stats::new(Role::Channel, "c1");
        stats.set(CHANNEL_CAPACITY, 100);
        stats.set(CHANNEL_SIZE, 3);
        assert_eq!(object(&stats).1["ChannelFillPercentage"], "3.0");
        assert!(!object(&stats).1.contains_key("Open"));
        stats.set(Metric("Closed"), 0);
        assert_eq!(object(&stats).1["Open"], "true");
    }

    #[test]
    fn the_oldest_activity_and_the_fault_show_while_they_last() {
        let stats = Stats::new(Role::Sink, "k1");
        let idle = object(&stats);
        let activities = (stats.doing("creating x"), stats.doing("closing y"));
        stats.failing("refused");
        let (name, busy) = object(&stats);
        assert_eq!([&*name, &*busy["Doing"], &*busy["Fault"]], ["SINK.k1", "creating x", "refused"]);
        assert!(busy["DoingMillis"].parse::<u64>().is_ok() && busy["FaultMillis"].parse::<u64>().is_ok());
        drop(activities);
        stats.recovered();
        assert_eq!(object(&stats), idle);
    }
}
