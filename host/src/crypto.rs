use std::sync::Arc;

use tokio_rustls::rustls::crypto::{CryptoProvider, ring};

/// For TLS, in and out.
#[expect(deprecated, reason = "the provider with post-quantum key exchange takes minutes to build")]
pub fn provider() -> Arc<CryptoProvider> {
    Arc::new(ring::default_provider())
}
