//! Guesses which built-in interceptor does what a class does. Names mislead, so it is only ever a suggestion.

/// Parts of a class's name or of its keys, and the built-in that they point to.
const CLUES: [(&[&str], &str); 11] = [
    (&["time", "dateformat"], "event_time"),
    (&["etl", "json", "valid", "verif", "tablename", "maxwell"], "json"),
    (&["type", "route", "routing", "topic", "classif"], "route"),
    (&["csv", "column", "delimiter", "separator"], "columns"),
    (&["lookup", "geo", "mapping", "enrich"], "lookup"),
    (&["ratelimit", "limitrate", "limitinterceptor", "throttl"], "rate_limit"),
    (&["crypt", "cipher", "aes", "sm4"], "encrypt"),
    (&["gzip", "unzip", "decompress"], "decompress"),
    (&["split"], "split"),
    (&["template", "prefix", "wrap", "conver", "flatten"], "template"),
    (&["filter"], "regex_filter"),
];

/// "the built-in json may replace it"
pub fn suggest<'a>(class: &'a str, keys: impl Iterator<Item = &'a str>) -> Option<String> {
    // The package tells of the project and the builder of nothing, so only the class's own name counts.
    let name = class.split('$').next()?.rsplit('.').next()?;
    let words: Vec<_> = keys.chain([name]).map(|word| word.to_ascii_lowercase().replace("timeout", "")).collect();
    let is_found = |clue: &&str| words.iter().any(|word| word.contains(clue));
    let types: Vec<_> = CLUES.iter().filter(|(clues, _)| clues.iter().any(is_found)).map(|clue| clue.1).collect();
    match &types[..] {
        [] => None,
        [only] => Some(format!("the built-in {only} may replace it")),
        [first @ .., last] => Some(format!("the built-ins {} and {last} may replace it", first.join(", "))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_name_and_the_keys_point_to_a_built_in_and_the_package_does_not() {
        for (class, keys, expected) in [
            ("com.etl.TimeStampInterceptor$Builder", &[][..], "the built-in event_time may"),
            ("a.ETLInterceptor$TsBuilder", &[], "the built-in json may"),
            ("a.LogTypeInterceptor$Builder", &[], "the built-in route may"),
            ("a.TimestampAndTableNameInterceptor$Builder", &[], "the built-ins event_time and json may"),
            ("a.Mine$Builder", &["delimiter"], "the built-in columns may"),
        ] {
            assert!(suggest(class, keys.iter().copied()).unwrap().starts_with(expected), "{class}");
        }
        assert_eq!(suggest("com.json.time.Mine$Builder", ["readTimeout"].into_iter()), None);
    }
}
