//! Java's `-Djava.security.krb5.conf`, for the Kerberos library, which reads only the environment.

use flumen_core::component::Launch;

/// Must run before any thread starts.
#[expect(unsafe_code, reason = "sets an environment variable")]
pub fn point_at_configuration(launch: &Launch) {
    if let Some(path) = launch.properties.get("java.security.krb5.conf") {
        // SAFETY: the process has one thread.
        unsafe { std::env::set_var("KRB5_CONFIG", path) };
    }
}
