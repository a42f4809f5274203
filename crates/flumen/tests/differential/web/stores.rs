//! Keys and certificates, made as users make them.

use std::process::Command;

/// Two authorities, `ca` and `other`. `ca` vouches for `server` (localhost) and for `client`, which is of version 1
/// where openssl still makes such. `other` vouches for `stranger` (localhost).
pub struct Stores(tempfile::TempDir);

const SCRIPT: &str = r#"
    set -e
    key="-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
    for name in ca other; do openssl req -x509 $key -subj /CN=$name -keyout $name.key -out $name.crt; done
    echo subjectAltName=DNS:localhost > names
    issue() {
        openssl req $key -subj /CN=$1 -keyout $1.key | openssl x509 -req -CA $2.crt -CAkey $2.key -set_serial $3 $4 -out $1.crt
        cat $1.key $1.crt > $1.pem
        openssl pkcs12 -export -in $1.pem -passout pass:store-secret -out $1.p12
    }
    issue server ca 1 "-extfile names"
    issue client ca 2
    issue stranger other 3 "-extfile names"
"#;
const JAVA_SCRIPT: &str = "
    set -e
    keytool -importkeystore -srckeystore server.p12 -srcstorepass store-secret -destkeystore server.jks \
        -deststoretype JKS -deststorepass store-secret
    keytool -importcert -noprompt -file ca.crt -keystore ca.jks -storetype JKS -storepass store-secret
";

impl Stores {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap()).after(SCRIPT)
    }

    /// Also `server.jks` and `ca.jks`.
    pub fn with_jks() -> Self {
        Self::new().after(JAVA_SCRIPT)
    }

    pub fn after(self, script: &str) -> Self {
        let output = Command::new("sh").args(["-c", script]).current_dir(self.0.path()).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        self
    }

    pub fn path(&self, name: &str) -> String {
        self.0.path().join(name).display().to_string()
    }

    pub fn keystore(&self, name: &str) -> String {
        format!("ssl = true; keystore = {}; keystore-password = store-secret", self.path(name))
    }

    pub fn truststore(&self, name: &str) -> String {
        format!("ssl = true; truststore = {}", self.path(name))
    }
}
