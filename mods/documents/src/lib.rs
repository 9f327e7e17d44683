//! Shared text with presence and history, whose concurrent edits merge.

mod documents;
mod editing;
mod history;
mod library;
mod news;
mod presence;
mod request;
mod splice;
mod texts;
mod time;
mod visiting;
mod yjs;

use modhost_sdk::{Load, LoadReason, Manifest, Mod, Result, json};

modhost_sdk::export!(Documents);

struct Documents {
    texts: texts::Texts,
}

impl Mod for Documents {
    type Config = json::Any;

    fn describe(manifest: &mut Manifest<Self>) {
        manifest.shows_source();
        library::describe(manifest);
        editing::describe(manifest);
        visiting::describe(manifest);
        history::describe(manifest);
        news::describe(manifest);
    }

    fn load(_: json::Any, load: Load) -> Result<Self> {
        if load.reason == LoadReason::Start {
            presence::end_every_visit()?;
        }
        Ok(Self { texts: texts::Texts::default() })
    }
}
