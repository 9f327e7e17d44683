//! A timer for each channel, set by the first post since its last digest. Timers outlast a restart.

use modhost_sdk::json::Any;
use modhost_sdk::{Event, Load, Manifest, Mod, Result, Table, Target, emit, now, timers};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

modhost_sdk::export!(Digest);

const POSTS: Table<String, u64> = Table::new("posts");

#[derive(Deserialize, JsonSchema)]
struct Digest {
    /// From a channel's first post to its digest: an hour if absent.
    seconds: Option<u32>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Due {
    channel: String,
}

#[derive(Serialize, JsonSchema)]
struct Summary {
    posts: u64,
}

impl Mod for Digest {
    type Config = Self;

    fn describe(manifest: &mut Manifest<Self>) {
        manifest.listen("channel.message.posted", Self::count);
        manifest.on_timer("digest.due", Self::publish);
        manifest.emits::<Summary>("digest.published");
    }

    fn load(config: Self, _: Load) -> Result<Self> {
        Ok(config)
    }
}

impl Digest {
    fn count(&self, event: &Event, _: Any) -> Result {
        let Target::Channel(channel) = event.target() else { return Ok(()) };
        let posts = POSTS.get(channel)?.unwrap_or(0) + 1;
        if posts == 1 {
            let due = now() + u64::from(self.seconds.unwrap_or(3_600)) * 1_000_000;
            timers::set(channel, due, "digest.due", &Due { channel: channel.into() })?;
        }
        POSTS.put(channel, &posts)
    }

    fn publish(&self, _: &Event, Due { channel }: Due) -> Result {
        let posts = POSTS.get(&channel)?.unwrap_or(0);
        POSTS.delete(&channel)?;
        emit("digest.published", &Summary { posts }).to_channel(&channel).send()
    }
}
