//! A job for each event. A delivery that a restart cuts short is made again, with the same `Idempotency-Key`.

use modhost_sdk::grants::{self, Grant};
use modhost_sdk::jobs::http::Request;
use modhost_sdk::jobs::{Ended, Job, Kind};
use modhost_sdk::{Error, Event, Listener, Load, Manifest, Mod, Result, Target, Visibility, emit};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

modhost_sdk::export!(Webhook);

const WATCH: Listener = Listener::new(0);
const DELIVER: Kind<Value> = Kind::new("deliver");

#[derive(Deserialize, JsonSchema)]
struct Webhook {
    /// Where to post. Its host must be granted.
    url: String,
    /// The patterns of the events to post.
    events: Vec<String>,
}

impl Mod for Webhook {
    type Config = Self;

    fn describe(manifest: &mut Manifest<Self>) {
        manifest.listener(WATCH, Self::queue);
        manifest.job(DELIVER, Self::deliver);
        manifest.on_job_end(DELIVER, Self::report_failure);
    }

    fn load(config: Self, _: Load) -> Result<Self> {
        grants::require(Grant::Host(config.url.clone()))?;
        config.events.iter().try_for_each(|pattern| WATCH.subscribe(pattern))?;
        Ok(config)
    }
}

impl Webhook {
    fn queue(&self, event: &Event, payload: Value) -> Result {
        // A mod sees private events too, and those must not leave the network.
        let is_open = matches!(event.visibility(), Visibility::Public | Visibility::Network)
            && matches!(event.target(), Target::None | Target::Everyone | Target::Channel(_));
        if !is_open {
            return Ok(());
        }
        let body = json!({ "event_name": event.name(), "source_id": event.source(), "payload": payload });
        DELIVER.start(&event.seq().to_string(), &body)
    }

    fn deliver(&self, job: &Job, body: Value) -> Result {
        let response = Request::post(&self.url).header("idempotency-key", job.key()).json(&body).retries(5).send()?;
        if response.is_success() {
            Ok(())
        } else {
            Err(Error::internal(format!("the status was {}", response.status())))
        }
    }

    fn report_failure(&self, _: &Event, ended: Ended<Value, ()>) -> Result {
        let Err(failure) = ended.outcome else { return Ok(()) };
        emit("webhook.failed", &json!({ "seq": ended.key, "error": failure.to_string() })).to("group:admin").send()
    }
}
