//! Java's `-Djava.security.krb5.conf`, for the Kerberos library, which reads only the environment.

/// Must run before any thread starts.
#[expect(unsafe_code, reason = "sets an environment variable")]
pub fn point_at_configuration() {
    let given = |word: std::ffi::OsString| Some(word.to_str()?.strip_prefix("-Djava.security.krb5.conf=")?.to_string());
    if let Some(path) = std::env::args_os().rev().find_map(given) {
        // SAFETY: the process has one thread.
        unsafe { std::env::set_var("KRB5_CONFIG", path) };
    }
}
