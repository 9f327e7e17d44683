use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::server::WebPkiClientVerifier;
use tokio_rustls::rustls::{RootCertStore, ServerConfig};

use crate::config::{Listener, TransportKind};

/// Reads the listener's certificate and key, if it has TLS.
pub fn configure(listener: &Listener) -> Result<Option<Arc<ServerConfig>>> {
    let Some(files) = &listener.tls else { return Ok(None) };
    let configure = || {
        let provider = crate::crypto::provider();
        let clients = match &files.client_authority {
            None => WebPkiClientVerifier::no_client_auth(),
            Some(path) => {
                let mut roots = RootCertStore::empty();
                certificates(path)?.into_iter().try_for_each(|certificate| roots.add(certificate))?;
                WebPkiClientVerifier::builder_with_provider(roots.into(), Arc::clone(&provider)).build()?
            }
        };
        let builder = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .with_client_cert_verifier(clients);
        let chain = certificates(&files.certificate)?;
        let key = PrivateKeyDer::from_pem_file(&files.key)
            .with_context(|| format!("cannot read a private key from {}", files.key.display()))?;
        let mut config = builder.with_single_cert(chain, key)?;
        config.alpn_protocols =
            vec![if listener.kind == TransportKind::Grpc { b"h2".into() } else { b"http/1.1".into() }];
        anyhow::Ok(Some(Arc::new(config)))
    };
    configure().with_context(|| format!("the tls of the {} transport is unusable", listener.kind))
}

pub fn certificates(path: &std::path::Path) -> Result<Vec<CertificateDer<'static>>> {
    let read = CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let certificates = read.with_context(|| format!("cannot read certificates from {}", path.display()))?;
    ensure!(!certificates.is_empty(), "{} holds no PEM certificate", path.display());
    Ok(certificates)
}
