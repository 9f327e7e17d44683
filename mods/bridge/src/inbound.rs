use std::time::{Duration, Instant};

use modhost_sdk::jobs::Backoff;
use modhost_sdk::{Emit, Level, RefusalKind, Result, log};
use serde_json::{Value, json};

use crate::outbox::{Address, SAY, Say};
use crate::{Link, Service, event};

/// With a refusal that may pass. It outlasts a mod's longest suspension.
const PATIENCE: Duration = Duration::from_secs(330);

/// A message that is for the bot: a direct one, or one in a group that mentions it.
pub struct Inbound {
    pub user: String,
    pub from: Address,
    pub is_direct: bool,
    pub message_id: String,
    /// Without the mention.
    pub text: String,
}

impl<S: Service + ?Sized> Link<'_, S> {
    /// Resolves once the message is on disk. One that comes again changes nothing.
    pub fn forward(&self, Inbound { user, from, is_direct, message_id, text }: Inbound) -> Result {
        let Some(group) = self.config.users.get(&user) else {
            log(Level::Info, format!("a message from {user:?} is ignored, since `users` does not list that id"));
            return Ok(());
        };
        let conversation = format!("{}:{}:{}", S::NAME, if is_direct { "direct" } else { "group" }, from.chat);
        let (name, confirmation, mut payload) = match text.trim() {
            "" => return Ok(()),
            "/start" => {
                return self.say(from, "Hello. Write to me here; /stop ends a reply, and /reset starts afresh.");
            }
            "/stop" => ("assistant.conversation.interrupt", Some("Stopped."), json!({})),
            "/reset" => ("assistant.conversation.reset", Some("The conversation starts afresh."), json!({})),
            text => ("assistant.message.send", None, json!({ "message": text, "reply_to": from })),
        };
        payload["conversation"] = conversation.into();
        let send = || {
            let request = Emit::request(name, payload.to_string()).to("mod:assistant");
            self.job.represent(&user, group.as_deref().unwrap_or_default())?;
            self.job.send_as_agent::<Value>(request.id(format!("{} {message_id}", from.chat)))
        };
        let (mut sent, mut backoff, began) =
            (send(), Backoff::new(Duration::from_millis(500), Duration::from_secs(30)), Instant::now());
        while sent.as_ref().is_err_and(|error| error.kind() == RefusalKind::Internal) && began.elapsed() < PATIENCE {
            backoff.wait();
            sent = send();
        }
        self.note_inbound()?;
        match sent {
            Ok(_) => confirmation.map_or(Ok(()), |text| self.say(from, text)),
            Err(error) => {
                log(Level::Warn, format!("a message from {user:?} was refused: {error}"));
                self.say(from, &format!("I cannot take that message. {error}"))
            }
        }
    }

    fn say(&self, to: Address, text: &str) -> Result {
        self.job.report(&event::<S>(SAY), &Say { to, text: text.into() })
    }
}
