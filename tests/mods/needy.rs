//! Wants a grant, and imports two interfaces that the host does not serve.

use modhost_sdk::bindings::modhost::gateway::{jobs, subscriptions, types};
use modhost_sdk::json::Any;
use modhost_sdk::{Load, Manifest, Mod, Result};

modhost_sdk::export!(Needy);

struct Needy;

impl Mod for Needy {
    type Config = Any;

    fn describe(manifest: &mut Manifest<Self>) {
        manifest.shows_source();
    }

    fn load(_: Any, _: Load) -> Result<Self> {
        jobs::cancel("any");
        subscriptions::unsubscribe(&types::Subscription {
            pattern: "*".into(),
            source_filter: None,
            mode: types::Mode::Listen,
            handler: 0,
        });
        Ok(Self)
    }
}
