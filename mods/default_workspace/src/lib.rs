//! Its features live in the OpenAgents client. It is here because many networks list it.

use modhost_sdk::json::Any;
use modhost_sdk::{Load, Manifest, Mod, Result};

modhost_sdk::export!(DefaultWorkspace);

struct DefaultWorkspace;

impl Mod for DefaultWorkspace {
    type Config = Any;

    fn describe(_: &mut Manifest<Self>) {}

    fn load(_: Any, _: Load) -> Result<Self> {
        Ok(Self)
    }
}
