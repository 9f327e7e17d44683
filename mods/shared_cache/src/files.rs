//! Files, as base64 within an event or as a stream beside it.

use common::{MAX_NAME_BYTES, base64, check_size, mime_type_or};
use modhost_sdk::access::{self, AllowedGroups};
use modhost_sdk::blobs::Blob;
use modhost_sdk::{Emit, Error, Event, Manifest, Result, Verdict, json};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::SharedCache;
use crate::entries::{Body, Entry, FileFacts, Summary};

const UPLOAD: &str = "shared_cache.file.upload";
const DOWNLOAD: &str = "shared_cache.file.download";

const MAX_FILE_BYTES: u64 = 50 << 20;
/// A larger file does not fit in an event once it is base64.
const MAX_INLINE_BYTES: u64 = 24 << 20;

pub fn describe(manifest: &mut Manifest<SharedCache>) {
    access::answer(manifest, UPLOAD, upload);
    access::decide::<_, _, File>(manifest, DOWNLOAD, download);
    manifest.tool("upload_file", "Store a file, given as base64, for other agents, and get its id.", upload_tool);
    manifest.tool("download_file", "Get the bytes of a cached file as base64.", download_tool);
}

/// Stores a file, which must not be empty, under a new id.
#[derive(Serialize, Deserialize, JsonSchema)]
struct Upload {
    /// Only the part after the last `/` is kept, of up to 1,024 bytes.
    filename: String,
    /// Base64, of up to 24 MiB. `POST /api/cache/upload` takes up to 50 MiB as a stream instead.
    file_data: Option<String>,
    /// Up to 256 bytes; `application/octet-stream` if absent.
    mime_type: Option<String>,
    /// The groups that have access. Every agent has if there are none.
    allowed_agent_groups: Option<AllowedGroups>,
}

/// Reads a file. Over 24 MiB it takes `GET /api/cache/download/ID`.
#[derive(Serialize, Deserialize, JsonSchema)]
struct Download {
    /// The id of a file entry.
    cache_id: String,
    /// Set by the HTTP route, which sends the bytes as its body in place of `file_data`.
    #[serde(default)]
    stream: bool,
}

#[derive(Serialize, JsonSchema)]
struct File {
    /// The entry's id.
    cache_id: String,
    /// The media type of the file.
    mime_type: String,
    #[serde(flatten)]
    facts: FileFacts,
    /// Base64. Only in the answer to a download.
    #[serde(skip_serializing_if = "Option::is_none")]
    file_data: Option<String>,
}

impl File {
    fn new(summary: Summary, facts: FileFacts) -> Self {
        Self { cache_id: summary.cache_id, mime_type: summary.mime_type, facts, file_data: None }
    }
}

fn upload(event: &Event, request: Upload) -> Result<File> {
    let filename = request.filename.rsplit('/').next().filter(|name| !name.is_empty());
    let filename = filename.ok_or_else(|| Error::invalid("filename: must end in the name of a file"))?;
    check_size("filename", filename.len(), MAX_NAME_BYTES)?;
    let mime_type = mime_type_or("application/octet-stream", request.mime_type)?;
    let blob = match request.file_data {
        Some(encoded) => keep_inline(&encoded)?,
        None => Blob::from_attachment()?.ok_or_else(|| Error::invalid("file_data: is required"))?,
    };
    let file_size = match blob.size().unwrap_or(0) {
        0 => return Err(Error::invalid("the file is empty")),
        size @ ..=MAX_FILE_BYTES => size,
        size => return Err(Error::too_large(format!("the file has {size} bytes, and the limit is {MAX_FILE_BYTES}"))),
    };
    let facts = FileFacts { filename: filename.into(), file_size };
    let summary = Entry::create(event, mime_type, request.allowed_agent_groups, Body::File(facts.clone(), blob))?;
    Ok(File::new(summary, facts))
}

fn keep_inline(encoded: &str) -> Result<Blob> {
    check_fits_inline(encoded.len() as u64 / 4 * 3, "POST /api/cache/upload")?;
    let bytes = base64::decode("file_data", encoded)?;
    let blob = Blob::create()?;
    blob.append(&bytes)?;
    Ok(blob)
}

fn download(_: &Event, request: Download) -> Result<Verdict> {
    let entry = Entry::open(&request.cache_id)?;
    let Body::File(facts, blob) = entry.body else { return Err(Error::forbidden("the cache entry is not a file")) };
    let file = File::new(entry.summary, facts);
    if request.stream {
        return Ok(access::succeed(file)?.with_attachment(&blob));
    }
    check_fits_inline(file.facts.file_size, "GET /api/cache/download/ID")?;
    access::succeed(File { file_data: Some(base64::encode(&blob.read_all()?)), ..file })
}

fn check_fits_inline(size: u64, route: &str) -> Result {
    if size > MAX_INLINE_BYTES {
        return Err(Error::too_large(format!("the file is over {MAX_INLINE_BYTES} bytes; use {route}")));
    }
    Ok(())
}

#[derive(Deserialize, JsonSchema)]
struct UploadArguments {
    /// Where the file is on your side. It only gives the file its name: the server opens no path.
    file_path: String,
    /// The file's bytes as base64.
    file_data: String,
    /// `application/octet-stream` if absent.
    mime_type: Option<String>,
    /// The groups that have access. Every agent has if there are none.
    allowed_agent_groups: Option<AllowedGroups>,
}

#[derive(Deserialize, JsonSchema)]
struct DownloadArguments {
    /// The id of a file entry.
    cache_id: String,
    /// Ignored: the server writes to no path, so save `file_data` yourself.
    #[expect(dead_code, reason = "callers of the OpenAgents tool send it")]
    save_path: Option<String>,
}

fn upload_tool(_: &SharedCache, arguments: UploadArguments) -> Result<Emit> {
    let UploadArguments { file_path, file_data, mime_type, allowed_agent_groups } = arguments;
    let filename = file_path.replace('\\', "/");
    let upload = Upload { filename, file_data: Some(file_data), mime_type, allowed_agent_groups };
    Ok(Emit::request(UPLOAD, json::to_string(&upload)?))
}

fn download_tool(_: &SharedCache, arguments: DownloadArguments) -> Result<Emit> {
    Ok(Emit::request(DOWNLOAD, json::to_string(&Download { cache_id: arguments.cache_id, stream: false })?))
}
