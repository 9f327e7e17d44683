//! Channels and their announcements. Membership is the host's.

use modhost_sdk::{Cell, Error, Event, Manifest, Result, Table, directory};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Messaging;
use crate::messages::{Location, Place};
use crate::request::{Outcome, Request, required};

const CREATED: Cell<u64> = Cell::new("channels_created");
const COUNTS: Table<String, Counts> = Table::new("count");
const LISTINGS: Table<u64, Listing> = Table::new("channel");
const ANNOUNCEMENTS: Table<String, String> = Table::new("announcement");

pub fn describe(manifest: &mut Manifest<Messaging>) {
    manifest.answer("thread.channels.list", list);
    manifest.answer("thread.channels.info", list);
    manifest.answer("thread.announcement.set", set_announcement);
    manifest.answer("thread.announcement.get", get_announcement);
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "a channel is a name, or an object with a name and a description")]
pub enum Configured {
    Name(String),
    Described { name: String, description: Option<String> },
}

/// What each post changes, kept apart from what it does not.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(from = "BareCounts", into = "BareCounts")]
struct Counts {
    /// Its key in `LISTINGS`. A channel that has only had replies has none, and does not exist yet.
    listing: Option<u64>,
    length: u64,
    posts: u64,
    threads: u64,
}

/// Without their names, which every post would read and write.
type BareCounts = (Option<u64>, u64, u64, u64);

impl From<BareCounts> for Counts {
    fn from((listing, length, posts, threads): BareCounts) -> Self {
        Self { listing, length, posts, threads }
    }
}

impl From<Counts> for BareCounts {
    fn from(Counts { listing, length, posts, threads }: Counts) -> Self {
        (listing, length, posts, threads)
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Listing {
    name: String,
    description: String,
}

pub fn create_configured(configured: Option<&[Configured]>) -> Result {
    let named = |names: &[&'static str]| names.iter().map(|name| (*name, None)).collect();
    let channels: Vec<(&str, Option<&str>)> = match configured {
        None => named(&["general", "development", "support"]),
        Some([]) => named(&["general"]),
        Some(channels) => channels.iter().map(Configured::parts).collect(),
    };
    channels.into_iter().try_for_each(|(name, description)| create(name, description))
}

/// A channel that exists keeps its messages.
pub fn create(name: &str, description: Option<&str>) -> Result {
    let mut counts = counts(name)?;
    let was_listed = counts.listing.is_some();
    open(name, &mut counts, description)?;
    if was_listed { Ok(()) } else { COUNTS.put(name, &counts) }
}

impl Configured {
    fn parts(&self) -> (&str, Option<&str>) {
        match self {
            Self::Name(name) => (name, None),
            Self::Described { name, description } => (name, description.as_deref()),
        }
    }
}

fn counts(name: &str) -> Result<Counts> {
    Ok(COUNTS.get(name)?.unwrap_or_default())
}

fn open(name: &str, counts: &mut Counts, description: Option<&str>) -> Result {
    // Every time, since an admin can remove the host's channel while the history stays here.
    directory::open_channel(name)?;
    if counts.listing.is_none() || description.is_some() {
        let key = counts.listing.map_or_else(|| CREATED.increment(), Ok)?;
        counts.listing = Some(key);
        LISTINGS.put(key, &Listing { name: name.into(), description: description.unwrap_or_default().into() })?;
    }
    Ok(())
}

/// Makes room for a post, creating the channel if need be.
pub fn add_post(name: &str) -> Result<Location> {
    let mut counts = counts(name)?;
    open(name, &mut counts, None)?;
    counts.posts += 1;
    append(name, counts)
}

pub fn add_reply(name: &str) -> Result<Location> {
    append(name, counts(name)?)
}

fn append(name: &str, mut counts: Counts) -> Result<Location> {
    counts.length += 1;
    COUNTS.put(name, &counts)?;
    Ok(Location(Place::channel(name), counts.length - 1))
}

pub fn add_thread(name: &str) -> Result {
    let counts = counts(name)?;
    COUNTS.put(name, &Counts { threads: counts.threads + 1, ..counts })
}

/// The number of posts and replies, if the channel exists.
pub fn length(name: &str) -> Result<Option<u64>> {
    let counts = counts(name)?;
    Ok(counts.listing.map(|_| counts.length))
}

#[derive(Deserialize, JsonSchema)]
struct List {
    action: ListAction,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum ListAction {
    ListChannels,
}

#[derive(Serialize, JsonSchema)]
struct Channels {
    /// In order of creation.
    channels: Vec<Channel>,
}

#[derive(Serialize, JsonSchema)]
struct Channel {
    #[serde(flatten)]
    listing: Listing,
    /// Posts, not replies.
    message_count: u64,
    thread_count: u64,
    agents: Vec<String>,
    agent_count: usize,
}

fn list(_: &Messaging, event: &Event, request: Request<List>) -> Result<Outcome<Channels>> {
    let ListAction::ListChannels = request.fields.action;
    let channels = LISTINGS.rows().map(|row| {
        let (_, listing) = row?;
        let (counts, agents) = (counts(&listing.name)?, directory::members(&listing.name));
        Ok(Channel {
            listing,
            message_count: counts.posts,
            thread_count: counts.threads,
            agent_count: agents.len(),
            agents,
        })
    });
    request.succeed(event, Channels { channels: channels.collect::<Result<_>>()? })
}

#[derive(Deserialize, JsonSchema)]
struct SetAnnouncement {
    channel: Option<String>,
    text: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
struct GetAnnouncement {
    channel: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct Announcement {
    channel: String,
    text: String,
}

fn set_announcement(_: &Messaging, _: &Event, request: SetAnnouncement) -> Result<Announcement> {
    if !directory::sender_is_admin() {
        return Err(Error::forbidden("forbidden"));
    }
    let (channel, text) = (required("channel", &request.channel)?, request.text.unwrap_or_default());
    ANNOUNCEMENTS.put(channel, &text)?;
    Ok(Announcement { channel: channel.into(), text })
}

fn get_announcement(_: &Messaging, _: &Event, request: Request<GetAnnouncement>) -> Result<Announcement> {
    let channel = required("channel", &request.fields.channel)?;
    Ok(Announcement { channel: channel.into(), text: ANNOUNCEMENTS.get(channel)?.unwrap_or_default() })
}
