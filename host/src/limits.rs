//! Every fixed bound, in one place. `docs/limits.md` lists them for users.

use std::time::Duration;

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;

// One event.
pub const NAME_BYTES: usize = 256;
pub const EVENT_ID_BYTES: usize = KIB;
pub const TARGET_BYTES: usize = 512;
pub const LISTED_RECIPIENTS: usize = 10_000;
/// Python clients fail on far deeper JSON, and would then lose a whole poll.
pub const CLIENT_JSON_DEPTH: usize = 64;
/// Mods wrap what clients sent in structures of their own.
pub const MOD_JSON_DEPTH: usize = 200;

// One transaction: an event and all that it causes.
pub const CAUSE_DEPTH: u32 = 32;
pub const CAUSED_EVENTS: usize = 20_000;
pub const TRANSACTION_BYTES: usize = 256 * MIB;
pub const TRANSACTION_TIME: Duration = Duration::from_secs(10);

// A mod's state and calls.
pub const STATE_KEY_BYTES: usize = 4 * KIB;
pub const STATE_VALUE_BYTES: usize = 32 * MIB;
pub const RANGE_ENTRIES: usize = 1_000;
pub const RANGE_BYTES: usize = 4 * MIB;
pub const BLOB_READ_BYTES: u64 = 16 * MIB as u64;
pub const BLOBS_PER_TRANSACTION: usize = 256;
/// All that a mod passes to the host in one call or one result.
pub const CROSSING_BYTES: usize = 64 * MIB;
pub const LOG_LINE_BYTES: usize = 4 * KIB;
pub const SUBSCRIPTIONS_PER_MOD: usize = 1_024;
pub const MOD_FILE_BYTES: usize = 128 * MIB;
pub const MODS: usize = 256;
pub const KEPT_LOG_LINES: usize = 1_000;
pub const KEPT_VERSIONS: usize = 10;
/// A mod's overruns are counted over this long.
pub const OVERRUN_WINDOW: Duration = Duration::from_secs(60);
pub const LONGEST_SUSPENSION: Duration = Duration::from_secs(300);
pub const DIFF_EVENTS: u64 = 1_000_000;

// A mod's jobs.
/// Those that run and those that wait for their turn.
pub const JOBS_PER_MOD: usize = 100_000;
/// Streams, files, requests and sockets that one job may hold.
pub const JOB_RESOURCES: usize = 256;
pub const CONNECT_TIME: Duration = Duration::from_secs(30);
/// For a response to begin, and for each further part, unless the job sets its own.
pub const RESPONSE_TIME: Duration = Duration::from_secs(600);
pub const SOCKET_MESSAGE_BYTES: usize = 16 * MIB;
/// Of each of a command's standard output and error.
pub const COMMAND_OUTPUT_BYTES: u64 = MIB as u64;

// Health.
/// One event or one commit that takes this long makes the network unhealthy.
pub const STALL: Duration = Duration::from_secs(5);
/// A flush of sled's that takes this long, or [`STALL`] on a nearly full disk, fails its commit.
pub const SLED_FLUSH_TIME: Duration = Duration::from_secs(120);
/// With less of the disk free than this, or than half of a small one, writes are refused.
pub const DISK_RESERVE_BYTES: u64 = 256 * MIB as u64;

// Events sent together.
pub const BATCH_EVENTS: usize = 10_000;
/// Once their answers come to this much, the rest are refused.
pub const BATCH_ANSWER_BYTES: usize = 32 * MIB;

// The queues between threads.
pub const QUEUED_EVENTS: usize = 65_536;
pub const QUEUED_BYTES: usize = 64 * MIB;
/// One agent may fill one of so many equal parts.
pub const QUEUE_SHARES: usize = 4;
/// The pipeline waits for the disk once this much is uncommitted.
pub const UNCOMMITTED_BYTES: usize = 16 * MIB;

/// How long a node of a cluster holds a request while no leader takes it.
pub const LEADER_WAIT: Duration = Duration::from_secs(15);

// Repeats are recognised among the last so many events, if they are no older than this.
pub const REPEAT_WINDOW_EVENTS: usize = 200_000;
pub const REPEAT_WINDOW: Duration = Duration::from_secs(60 * 60);

// The directory.
pub const AGENTS: usize = 100_000;
pub const AGENT_METADATA_BYTES: usize = 64 * KIB;
pub const CHANNELS: usize = 10_000;
pub const GROUPS: usize = 1_000;
pub const SUBSCRIPTIONS_PER_AGENT: usize = 1_024;
pub const PATTERNS_PER_SUBSCRIPTION: usize = 256;
/// How recently an agent must have polled for its id to count as in use.
pub const HOLDER_GRACE: Duration = Duration::from_secs(3);
/// Over all senders.
pub const WRONG_PASSWORDS_PER_SECOND: u32 = 20;
pub const WRONG_PASSWORDS_AT_ONCE: u32 = 1_000;
pub const KICK_BAN: Duration = Duration::from_secs(60);

// Readers.
/// A reader further behind than this catches up from the log.
pub const READER_QUEUE_EVENTS: usize = 4_096;
pub const READER_QUEUE_BYTES: usize = 8 * MIB;
/// An agent that has not polled for this long is no longer listening, and catches up from the log.
pub const POLLER_ABSENCE: Duration = Duration::from_secs(10);
pub const POLL_EVENTS: usize = 10_000;
pub const PAGE_EVENTS: usize = 10_000;
pub const LONG_POLL: Duration = Duration::from_secs(300);
pub const SUBSCRIPTIONS_PER_SOCKET: usize = 1_024;
/// One read stops taking events once it holds this much.
pub const READ_BYTES: usize = 8 * MIB;
/// What is kept for an operator who watches every event.
pub const WATCHED_BYTES: usize = 64 * MIB;
/// How long one request may spend looking through the log.
pub const CATCH_UP_TIME: Duration = Duration::from_secs(5);

// Connections.
pub const CONNECTIONS: usize = 50_000;
pub const HEADER_BYTES: usize = 256 * KIB;
/// On one gRPC connection.
pub const CALLS_PER_CONNECTION: u32 = 1_024;
/// For a request's headers to arrive. It also ends a connection that is idle between requests.
pub const HEADER_TIME: Duration = Duration::from_secs(120);
/// The longest pause in the middle of a request's body.
pub const BODY_PAUSE: Duration = Duration::from_secs(30);
pub const DEFAULT_MESSAGE_BYTES: usize = 16 * MIB;
/// Request bodies being received, over all connections.
pub const RECEIVING_BYTES: usize = 96 * MIB;
/// While others lack that room, a body must grow by this much in this time.
pub const BODY_PROGRESS_BYTES: usize = 64 * KIB;
pub const BODY_PROGRESS_TIME: Duration = Duration::from_secs(1);
pub const DEFAULT_UPLOAD_BYTES: u64 = 1 << 30;
pub const UPLOADS_AT_ONCE: usize = 256;
pub const SHUTDOWN_GRACE: Duration = Duration::from_secs(5);

// Past these, the oldest are forgotten.
pub const MCP_SESSIONS: usize = 10_000;
pub const CONSOLE_SESSIONS: usize = 10_000;
pub const A2A_TASKS: usize = 1_000;
pub const A2A_TASK_BYTES: usize = 32 * MIB;

// The console.
pub const SIGN_IN_LINK_TIME: Duration = Duration::from_secs(60 * 60);
pub const CONSOLE_SESSION_TIME: Duration = Duration::from_secs(7 * 24 * 60 * 60);
pub const FORM_FIELDS: usize = 1_000;

pub const CONFIG_FILE_BYTES: u64 = 4 * MIB as u64;
/// Of the network's settings as a whole, a mod's config included.
pub const SETTINGS_DEPTH: usize = 64;
pub const TRACED_EVENTS: usize = 10_000;
/// In a command, an MCP request or an A2A message.
pub const PARSED_VALUES: usize = 100_000;
