//! What the operator has allowed the mod, under `grants` in `network.yaml`.

use crate::Result;
use crate::bindings::modhost::gateway::grants;
pub use crate::bindings::modhost::gateway::grants::folders;
pub use crate::bindings::modhost::gateway::types::Grant;

/// Refuses with what to add to `network.yaml`. In [`crate::Mod::load`] it checks a grant that follows from
/// the config, such as the host of a URL. For one that is always needed, see [`crate::Manifest::needs`].
pub fn require(grant: Grant) -> Result {
    Ok(grants::require(&grant)?)
}
