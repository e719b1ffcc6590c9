//! Probes whether a server is ready.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use tokio::net::TcpStream;
use tokio::task::spawn_blocking;
use tokio::time::timeout;
use ureq::tls::TlsConfig;

use crate::checks::definition::ReadinessProbe;

/// The result of one probe attempt.
#[derive(PartialEq)]
pub enum ProbeStatus {
    Unreachable,
    /// A server is listening but is not ready.
    NotReady,
    Ready,
}

/// A development server may compile a page on its first request.
const MAX_PROBE_TIMEOUT: Duration = Duration::from_secs(10);

/// Runs `probe` once, within `time_left`. A line probe is always `Unreachable`.
pub async fn run_probe(probe: &ReadinessProbe, time_left: Duration) -> ProbeStatus {
    let probe_timeout = time_left.min(MAX_PROBE_TIMEOUT);
    match probe.clone() {
        ReadinessProbe::Line(_) => ProbeStatus::Unreachable,
        ReadinessProbe::Port(port) => {
            timeout(probe_timeout, probe_port(port)).await.unwrap_or(ProbeStatus::NotReady)
        }
        ReadinessProbe::Url(url) => spawn_blocking(move || probe_url(&url, probe_timeout))
            .await
            .unwrap_or(ProbeStatus::NotReady),
    }
}

async fn probe_port(port: u16) -> ProbeStatus {
    let loopback = [
        SocketAddr::from((Ipv4Addr::LOCALHOST, port)),
        SocketAddr::from((Ipv6Addr::LOCALHOST, port)),
    ];
    match TcpStream::connect(&loopback[..]).await {
        Ok(_) => ProbeStatus::Ready,
        Err(_) => ProbeStatus::Unreachable,
    }
}

#[expect(
    deprecated,
    reason = "ring lacks post-quantum ciphers, which a probe with no secret does not need"
)]
fn probe_url(url: &str, probe_timeout: Duration) -> ProbeStatus {
    // Development servers use self-signed certificates, and the request contains no secret.
    let tls = TlsConfig::builder()
        .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::ring::default_provider()))
        .disable_verification(true)
        .build();
    let config = ureq::Agent::config_builder()
        .proxy(None)
        .max_redirects(0)
        .timeout_global(Some(probe_timeout))
        .tls_config(tls)
        .build();

    match config.new_agent().get(url).call() {
        Ok(_) => ProbeStatus::Ready,
        Err(ureq::Error::HostNotFound | ureq::Error::ConnectionFailed) => ProbeStatus::Unreachable,
        Err(ureq::Error::Io(error)) if is_unreachable_error(&error) => ProbeStatus::Unreachable,
        Err(_) => ProbeStatus::NotReady,
    }
}

fn is_unreachable_error(error: &std::io::Error) -> bool {
    use std::io::ErrorKind::{ConnectionReset, InvalidData, UnexpectedEof};
    // These three errors occur only if a server is listening.
    !matches!(error.kind(), ConnectionReset | InvalidData | UnexpectedEof)
}
