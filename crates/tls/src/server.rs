//! The server's side of TLS.

use crate::client::{Own, inner};
use crate::reload::{Recipe, Reloading};
use crate::verifier::Verifier;
use crate::{Fault, Policy, Store, buffered};
use flumen_core::Env;
use flumen_core::env::Stream;
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use rustls::{CertificateError, ServerConfig};
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use tokio::io::AsyncWriteExt;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(20);
const LINGER: Duration = Duration::from_secs(1);

pub struct Server {
    pub policy: Policy,
    pub identity: Store,
    /// Who may vouch for a client, and whether one without a certificate is refused.
    pub clients: Option<(Store, bool)>,
}

impl Recipe for Server {
    type Config = ServerConfig;

    fn files(&self) -> Vec<PathBuf> {
        self.clients.iter().flat_map(|(store, _)| store.files()).chain(self.identity.files()).cloned().collect()
    }

    fn build(&self) -> Result<ServerConfig, Fault> {
        let builder = self.policy.apply(ServerConfig::builder_with_provider);
        let builder = match &self.clients {
            Some((store, is_required)) => {
                let verifier = Verifier::of_store(store, self.policy.provider())?;
                builder.with_client_cert_verifier(Arc::new(verifier.requiring_certificate(*is_required)))
            }
            None => builder.with_no_client_auth(),
        };
        let mut config = builder.with_cert_resolver(Arc::new(Own(self.identity.identities()?)));
        // A sender that only writes never reads a ticket. Closing would then reset the connection and lose its tail.
        config.send_tls13_tickets = 0;
        Ok(config)
    }
}

impl ResolvesServerCert for Own {
    fn resolve(&self, hello: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        self.fitting(hello.signature_schemes())
    }
}

pub async fn accept(
    server: &Arc<Reloading<Server>>,
    env: &Env,
    label: &str,
    stream: Box<dyn Stream>,
) -> io::Result<Box<dyn Stream>> {
    let handshake = TlsAcceptor::from(server.current(env, label).await).accept(buffered(stream)).into_fallible();
    match timeout(HANDSHAKE_TIMEOUT, handshake).await {
        Ok(Ok(stream)) => Ok(Box::new(stream)),
        Ok(Err((error, mut stream))) => {
            linger(&mut stream).await;
            Err(explain(error))
        }
        Err(_) => Err(io::Error::new(io::ErrorKind::TimedOut, "it did not finish the TLS handshake in 20 s")),
    }
}

fn explain(error: io::Error) -> io::Error {
    use rustls::Error::{AlertReceived, InvalidCertificate, InvalidMessage, NoCertificatesPresented, PeerIncompatible};
    let cause = match inner(&error) {
        Some(InvalidMessage(_)) => "it does not speak TLS, and this source has ssl = true",
        Some(NoCertificatesPresented) => "it has no certificate, and client-auth is required",
        Some(InvalidCertificate(CertificateError::UnknownIssuer)) => "the truststore lacks its certificate's authority",
        Some(PeerIncompatible(_)) => "it has none of this source's TLS versions or cipher suites",
        Some(AlertReceived(_)) => "it gave up, perhaps because it does not trust this source's certificate",
        _ => "TLS failed",
    };
    io::Error::new(error.kind(), format!("{cause} ({error})"))
}

/// Closing a socket with unread bytes resets it, and the peer may then never see the last that was sent.
pub async fn linger(stream: &mut impl Stream) {
    let close = async { stream.shutdown().await.and(tokio::io::copy(stream, &mut tokio::io::sink()).await) };
    let _ = timeout(LINGER, close).await;
}
