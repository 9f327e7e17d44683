//! The browser sessions that users have open. One that is left alone is closed, so an aborted turn leaks none.

use modhost_sdk::jobs::Kind;
use modhost_sdk::limit::Limit;
use modhost_sdk::{Cell, Error, Manifest, Result, Table, now, timers};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Assistant;
use crate::tools::browser::Session;

/// WebDriver's ids, by user and by the id that the model knows.
const SESSIONS: Table<(String, String), String> = Table::new("browser");
const LAST_ID: Cell<u64> = Cell::new("last_browser");
const MOST: Limit = Limit::of(4);
const IDLE_MICROS: u64 = 10 * 60 * 1_000_000;
const CLOSE: Kind<String> = Kind::new("close_browser");
const EXPIRED: &str = "assistant.browser.expired";

/// From WebDriver's id to the model's.
pub const OPENED: &str = "assistant.job.browser_opened";
/// From the model's id to WebDriver's.
pub const USED: &str = "assistant.job.browser_used";
pub const ENDED: &str = "assistant.job.browser_ended";

#[derive(Serialize, Deserialize)]
pub struct Id {
    pub id: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Expired {
    user: String,
    id: String,
}

pub fn describe(manifest: &mut Manifest<Assistant>) {
    manifest.on_report(OPENED, |this, _, Id { id: session }| {
        let (user, id) = (this.user()?.key(), format!("session-{}", LAST_ID.increment()?));
        MOST.check("open browser sessions", SESSIONS.under((&user,)).count() as u64 + 1)?;
        SESSIONS.put((&user, &id), &session)?;
        keep_alive(user, &id).map(|()| Id { id })
    });
    manifest.on_report(USED, |this, _, Id { id }| {
        let user = this.user()?.key();
        let session =
            SESSIONS.get((&user, &id))?.ok_or_else(|| Error::not_found("there is no such browser session"))?;
        keep_alive(user, &id).map(|()| Id { id: session })
    });
    manifest.on_report(ENDED, |this, _, Id { id }| close(&this.user()?.key(), &id));
    manifest.on_timer(EXPIRED, |_, _, Expired { user, id }| close(&user, &id));
    manifest.job(CLOSE, |this, _, id| Session::with_id(this, id)?.quit());
}

fn keep_alive(user: String, id: &str) -> Result {
    timers::set(id, now() + IDLE_MICROS, EXPIRED, &Expired { user, id: id.into() })
}

fn close(user: &str, id: &str) -> Result {
    let Some(session) = SESSIONS.get((user, id))? else { return Ok(()) };
    SESSIONS.delete((user, id))?;
    timers::cancel(id)?;
    CLOSE.start(id, &session)
}
