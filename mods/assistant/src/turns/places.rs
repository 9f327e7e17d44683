//! Each user has a few places for turns that run, so that none can take all of the mod's jobs.

use modhost_sdk::{Event, Manifest, Result, Table};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{TURN, abort_all};
use crate::Assistant;
use crate::conversations::Conversation;
use crate::roles::User;

const PLACES: usize = 16;
/// By the user's id and the conversation's name.
const PLACED: Table<(String, String), User> = Table::new("placed");
const UNPLACED: Table<(String, String), User> = Table::new("unplaced");

pub fn describe(manifest: &mut Manifest<Assistant>) {
    manifest.listen("system.notification.unregister_agent", user_left);
}

impl Conversation {
    /// Starts its first turn if there is a place, or with no turn left gives its place to another.
    pub(super) fn start_first(&self) -> Result {
        let (id, key) = (&self.user.id, (&self.user.id, &self.name));
        UNPLACED.delete(key)?;
        let Some(turn) = self.turns.first() else {
            PLACED.delete(key)?;
            let Some(((_, name), user)) = UNPLACED.under((id,)).next().transpose()? else { return Ok(()) };
            return Self::existing(&user, &name)?.start_first();
        };
        if !PLACED.contains(key) && PLACED.under((id,)).count() >= PLACES {
            return UNPLACED.put(key, &self.user);
        }
        PLACED.put(key, &self.user)?;
        TURN.start(&turn.id, &self.ticket(turn))
    }
}

#[derive(Deserialize, JsonSchema)]
struct Left {
    agent_id: String,
}

/// A turn hands its agent on to the next, so none may outlast a registration.
fn user_left(_: &Assistant, _: &Event, Left { agent_id }: Left) -> Result {
    let busy: Vec<_> = UNPLACED.under((&agent_id,)).chain(PLACED.under((&agent_id,))).collect::<Result<_>>()?;
    busy.iter().try_for_each(|((_, name), _)| UNPLACED.delete((&agent_id, name)))?;
    busy.iter().try_for_each(|((_, name), user)| {
        let mut conversation = Conversation::existing(user, name)?;
        abort_all(&mut conversation, "the user has left the network").and_then(|()| conversation.save())
    })
}
