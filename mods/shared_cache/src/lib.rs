//! Strings and files that agents share, by id.

mod entries;
mod files;
mod values;

use modhost_sdk::{Load, Manifest, Mod, Result, json};

modhost_sdk::export!(SharedCache);

struct SharedCache;

impl Mod for SharedCache {
    type Config = json::Any;

    fn describe(manifest: &mut Manifest<Self>) {
        manifest.shows_source();
        entries::describe(manifest);
        values::describe(manifest);
        files::describe(manifest);
    }

    fn load(_: json::Any, _: Load) -> Result<Self> {
        Ok(Self)
    }
}
