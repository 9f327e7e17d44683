//! The core routes direct messages by itself. This mod gives unaddressed broadcasts their audience.

mod tools;

use modhost_sdk::json::{self, Any, Object};
use modhost_sdk::{Error, Event, Load, Manifest, Mod, Result, Target, Verdict, Visibility, emit};
use schemars::JsonSchema;
use serde::Deserialize;

modhost_sdk::export!(SimpleMessaging);

struct SimpleMessaging;

#[derive(Deserialize, JsonSchema)]
struct NoConfig {}

impl Mod for SimpleMessaging {
    type Config = NoConfig;

    fn describe(manifest: &mut Manifest<Self>) {
        manifest.shows_source();
        manifest.intercept("agent.broadcast_message.*", |_, event, Any| broadcast(event));
        manifest.intercept("simple_messaging.*", |_, event, Any| refuse_file_request(event));
        tools::describe(manifest);
    }

    fn load(_: NoConfig, _: Load) -> Result<Self> {
        Ok(Self)
    }
}

fn broadcast(event: &Event) -> Result<Verdict> {
    let for_everyone = matches!(event.visibility(), Visibility::Public | Visibility::Network);
    if event.target() != Target::None || !for_everyone {
        return Ok(Verdict::pass());
    }
    let (payload, metadata): (Object, Object) = (json::parse(event.payload())?, json::parse(event.metadata())?);
    let copy = emit(event.name(), &payload).metadata(&metadata).id(event.id()).as_sender().to("agent:broadcast");
    if event.saved() { copy } else { copy.unsaved() }.send()?;
    Verdict::answer(&())
}

fn refuse_file_request(event: &Event) -> Result<Verdict> {
    let payload: Object = json::parse(event.payload())?;
    let action = payload.get("action").and_then(|action| json::parse::<String>(action.get()).ok());
    if matches!(action.as_deref(), Some("get_file" | "delete_file")) && payload.get("file_id").is_some() {
        return Err(Error::not_found("files are delivered inline, so none is stored"));
    }
    Ok(Verdict::pass())
}
