//! Named text and binary artifacts that agents share.

mod artifacts;
mod contents;
mod requests;

use modhost_sdk::{Load, Manifest, Mod, Result, json};

modhost_sdk::export!(SharedArtifact);

struct SharedArtifact;

impl Mod for SharedArtifact {
    type Config = json::Any;

    fn describe(manifest: &mut Manifest<Self>) {
        manifest.shows_source();
        artifacts::describe(manifest);
        requests::describe(manifest);
    }

    fn load(_: json::Any, _: Load) -> Result<Self> {
        Ok(Self)
    }
}
