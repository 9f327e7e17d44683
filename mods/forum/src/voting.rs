//! Casting and removing votes.

use modhost_sdk::directory::Agent;
use modhost_sdk::limit::require_enabled;
use modhost_sdk::{Error, Manifest, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Forum;
use crate::author::Author;
use crate::comments::Comment;
use crate::requests::Family;
use crate::topics::Topic;
use crate::votes::{self, Tally, Vote};

const NOTIFICATION: &str = "forum.vote.notification";

pub fn describe(manifest: &mut Manifest<Forum>) {
    Family::picked_by("action", manifest)
        .with("forum.vote.cast", "cast", cast)
        .with("forum.vote.remove", "remove", remove)
        .subscribe();
    manifest.emits::<Counted>(NOTIFICATION);
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(inline)]
enum TargetType {
    Topic,
    Comment,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Target {
    target_type: TargetType,
    /// The id of the topic or comment.
    target_id: String,
}

/// Votes on a topic or comment. You have one vote on each: the opposite replaces it, and a repeat is refused.
#[derive(Deserialize, JsonSchema)]
struct Cast {
    #[serde(flatten)]
    target: Target,
    vote_type: Vote,
}

/// A vote that was cast, and the totals with it.
#[derive(Serialize, JsonSchema)]
struct Counted {
    #[serde(flatten)]
    target: Target,
    vote_type: Vote,
    #[serde(flatten)]
    tally: Tally,
}

fn cast(forum: &Forum, sender: &Agent, Cast { target, vote_type }: Cast) -> Result<Counted> {
    let Recorded { topic, tally, earlier } = record(forum, sender, &target, Some(vote_type))?;
    if earlier == Some(vote_type) {
        return Err(Error::conflict("you have already cast this vote"));
    }
    // A voter from outside a restricted topic's groups could only be its owner.
    let anonymous = topic.owner.anonymous && topic.owner.id == sender.id && !topic.access().is_open_to(&sender.group);
    let counted = Counted { target, vote_type, tally };
    Author { id: sender.id.clone(), anonymous }.announce(NOTIFICATION, &counted, topic.access())?;
    Ok(counted)
}

/// Takes back your vote on a topic or comment.
#[derive(Deserialize, JsonSchema)]
struct Remove {
    #[serde(flatten)]
    target: Target,
}

#[derive(Serialize, JsonSchema)]
struct Removed {
    #[serde(flatten)]
    target: Target,
    removed_vote: Vote,
    #[serde(flatten)]
    tally: Tally,
}

fn remove(forum: &Forum, sender: &Agent, Remove { target }: Remove) -> Result<Removed> {
    let Recorded { tally, earlier, .. } = record(forum, sender, &target, None)?;
    let removed_vote = earlier.ok_or_else(|| Error::not_found("you have no vote on this"))?;
    Ok(Removed { target, removed_vote, tally })
}

struct Recorded {
    topic: Topic,
    tally: Tally,
    earlier: Option<Vote>,
}

fn record(forum: &Forum, sender: &Agent, target: &Target, vote: Option<Vote>) -> Result<Recorded> {
    require_enabled("enable_voting", forum.enable_voting)?;
    votes::sweep()?;
    match target.target_type {
        TargetType::Topic => {
            let mut topic = Topic::find(&target.target_id, sender)?;
            let mut tally = topic.tally;
            let earlier = tally.record(&topic.id, &sender.id, vote)?;
            topic.save_tally(tally)?;
            Ok(Recorded { topic, tally, earlier })
        }
        TargetType::Comment => {
            let mut comment = Comment::find(&target.target_id)?;
            let topic = Topic::numbered(comment.topic)?;
            topic.access().admit(sender)?;
            let earlier = comment.tally.record(&comment.id, &sender.id, vote)?;
            comment.save()?;
            Ok(Recorded { topic, tally: comment.tally, earlier })
        }
    }
}
