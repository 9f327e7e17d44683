//! The one way by which a job opens a connection. The address that is checked is the one that is dialled.

use std::io;
use std::sync::{Arc, LazyLock};

use axum::http::Uri;
use tokio::net::{TcpStream, lookup_host};
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, ServerName};
use tokio_rustls::rustls::{ClientConfig, RootCertStore};
use tokio_util::either::Either;

use crate::event::Refusal;
use crate::gateway::mods::{Endpoint, RunningMod};
use crate::gateway::ports::Grant;
use crate::limits;

pub type Connection = Either<TcpStream, Box<TlsStream<TcpStream>>>;

/// The public authorities, and any in the file that `SSL_CERT_FILE` names.
static TLS: LazyLock<TlsConnector> = LazyLock::new(|| {
    let mut roots = RootCertStore { roots: webpki_roots::TLS_SERVER_ROOTS.into() };
    match std::env::var_os("SSL_CERT_FILE").map(CertificateDer::pem_file_iter) {
        Some(Ok(certificates)) => _ = roots.add_parsable_certificates(certificates.flatten()),
        Some(Err(error)) => {
            tracing::warn!("jobs trust only the public authorities, since SSL_CERT_FILE cannot be read: {error}")
        }
        None => {}
    }
    let builder = ClientConfig::builder_with_provider(crate::crypto::provider()).with_safe_default_protocol_versions();
    Arc::new(
        builder.expect("the provider has the default versions").with_root_certificates(roots).with_no_client_auth(),
    )
    .into()
});

/// None of these quotes more of the URL than its host.
#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("{0}")]
    Denied(Refusal),
    #[error("{0} is a private address: to allow it, name both it and its address under `grants.hosts` in network.yaml")]
    Private(Endpoint),
    #[error("there is no host {0}")]
    Unknown(Endpoint),
    #[error("cannot connect to {0}: {1}")]
    Io(Endpoint, io::Error),
}

pub async fn connect(running: &RunningMod, url: &Uri) -> Result<Connection, Failure> {
    let (scheme, authority) =
        (url.scheme_str().unwrap_or_default(), url.authority().map_or("", |authority| authority.as_str()));
    let origin = format!("{scheme}://{authority}");
    let endpoint =
        Endpoint::parse(&origin).map_err(|problem| Failure::Denied(Refusal::invalid(problem.to_string())))?;
    running.require(&Grant::Host(origin)).map_err(Failure::Denied)?;
    let opened =
        tokio::time::timeout(limits::CONNECT_TIME, open(running, &endpoint, matches!(scheme, "https" | "wss")));
    opened.await.unwrap_or_else(|_| Err(Failure::Io(endpoint, io::ErrorKind::TimedOut.into())))
}

async fn open(running: &RunningMod, endpoint: &Endpoint, is_secure: bool) -> Result<Connection, Failure> {
    let unknown = || Failure::Unknown(endpoint.clone());
    let resolved =
        lookup_host((endpoint.host.as_str(), endpoint.port().ok_or_else(unknown)?)).await.map_err(|_| unknown())?;
    let allowed: Vec<_> = resolved.filter(|address| running.reach.hosts.allows(endpoint, address.ip())).collect();
    if allowed.is_empty() {
        return Err(Failure::Private(endpoint.clone()));
    }
    let dial = async {
        let stream = TcpStream::connect(&allowed[..]).await?;
        stream.set_nodelay(true)?;
        if !is_secure {
            return Ok(Either::Left(stream));
        }
        let name = ServerName::try_from(endpoint.host.clone()).map_err(io::Error::other)?;
        Ok(Either::Right(TLS.connect(name, stream).await?.into()))
    };
    dial.await.map_err(|error| Failure::Io(endpoint.clone(), error))
}
