//! In Flume a Kerberos login is the whole process's, so an hdfs sink that names none uses that of another.

use crate::layout::Part;

const KEYS: [&str; 2] = ["hdfs.kerberosPrincipal", "hdfs.kerberosKeytab"];

pub fn share(sinks: &mut [Part]) {
    let login_of = |sink: &Part| -> Option<Vec<_>> {
        KEYS.iter().map(|&key| Some((key.to_owned(), sink.section.properties.get(key)?.clone()))).collect()
    };
    let mut sinks: Vec<_> = sinks.iter_mut().filter(|sink| sink.section.is_set("hdfs.path")).collect();
    let Some(login) = sinks.iter().find_map(|sink| login_of(sink)) else { return };
    for sink in sinks.iter_mut().filter(|sink| !KEYS.iter().any(|key| sink.section.is_set(key))) {
        sink.section.properties.extend(login.clone());
    }
}
