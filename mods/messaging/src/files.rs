//! Files, as base64 for OpenAgents clients and as streams for the rest. Anyone with the id may download.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use modhost_sdk::blobs::Blob;
use modhost_sdk::json::{self, Any, Whole};
use modhost_sdk::{Audience, Error, Event, Manifest, Result, Table, Target, Verdict, Visibility, emit};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Messaging;
use crate::request::{Outcome, Request, given, required};

const FILES: Table<String, File> = Table::new("file");

const UPLOADED: &str = "workspace.file.uploaded";
const DOWNLOADED: &str = "workspace.file.downloaded";
const MAX_NAME_BYTES: usize = 1024;
/// A larger file does not fit in an answer once it is base64.
const MAX_INLINE_BYTES: u64 = 24 << 20;

pub fn describe(manifest: &mut Manifest<Messaging>) {
    manifest.answer("thread.file.upload", upload_inline);
    manifest.answer("thread.file.upload_requested", upload_inline);
    manifest.answer("thread.file.download", download_inline);
    manifest.intercept("thread.file.operation", |_, _, Any| {
        Err(Error::invalid("use thread.file.upload or thread.file.download"))
    });
    manifest.answer("workspace.file.upload", upload_stream);
    manifest.intercept("workspace.file.download", download_stream);
    manifest.accepts::<Download, Description>("workspace.file.download");
    manifest.emits::<Description>(UPLOADED);
    manifest.emits::<Description>(DOWNLOADED);
}

#[derive(Serialize, Deserialize)]
struct File {
    description: Description,
    blob: Blob,
    /// The target that hears of the file. Since its id is all that a download needs, that is kept narrow.
    shared_with: Option<String>,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
struct Description {
    file_id: String,
    filename: String,
    mime_type: String,
    /// In bytes.
    size: u64,
    uploaded_by: String,
}

#[derive(Deserialize, JsonSchema)]
struct InlineUpload {
    filename: Option<String>,
    /// Base64.
    file_content: String,
    mime_type: String,
    #[expect(dead_code, reason = "clients must send it, but the size is that of the content")]
    file_size: Whole,
}

#[derive(Deserialize, JsonSchema)]
struct StreamUpload {
    filename: Option<String>,
    mime_type: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
struct Download {
    file_id: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct InlineFile {
    #[serde(flatten)]
    description: Description,
    /// Base64.
    content: String,
}

fn upload_inline(
    messaging: &Messaging,
    event: &Event,
    mut request: Request<InlineUpload>,
) -> Result<Outcome<Description>> {
    // Encoders that follow MIME break their output into lines.
    let mut content = std::mem::take(&mut request.fields.file_content).into_bytes();
    content.retain(|byte| !byte.is_ascii_whitespace());
    let filename = required("filename", &request.fields.filename)?;
    let bytes = match STANDARD.decode(content) {
        Ok(bytes) => bytes,
        Err(error) => return request.fail(event, format!("file_content is not base64: {error}")),
    };
    messaging.check_file(filename, bytes.len() as u64)?;
    let blob = Blob::create()?;
    blob.append(&bytes)?;
    // Such a client may mean the file for one direct message, and cannot say so.
    let shared_with = match event.target() {
        Target::Channel(_) => shared_with(event),
        _ => Some(event.source().into()),
    };
    request.succeed(event, keep(event, blob, filename, &request.fields.mime_type, shared_with)?)
}

fn upload_stream(messaging: &Messaging, event: &Event, request: StreamUpload) -> Result<Description> {
    let filename = required("filename", &request.filename)?;
    let blob = Blob::from_attachment()?.ok_or_else(|| Error::invalid("no content came with it; use POST /v1/files"))?;
    messaging.check_file(filename, blob.size().unwrap_or(0))?;
    let mime_type = given(&request.mime_type).unwrap_or("application/octet-stream");
    keep(event, blob, filename, mime_type, shared_with(event))
}

fn shared_with(event: &Event) -> Option<String> {
    match (event.visibility(), event.target()) {
        (Visibility::Public | Visibility::Network, Target::None) => None,
        (_, Target::None | Target::Mod(_)) => Some(event.source().into()),
        (Visibility::Public | Visibility::Network, _) | (Visibility::Channel, Target::Channel(_)) => {
            event.target_id().map(Into::into)
        }
        _ => Some(event.source().into()),
    }
}

fn keep(
    event: &Event,
    blob: Blob,
    filename: &str,
    mime_type: &str,
    shared_with: Option<String>,
) -> Result<Description> {
    if mime_type.len() > MAX_NAME_BYTES {
        return Err(Error::too_large(format!("mime_type: is over {MAX_NAME_BYTES} bytes")));
    }
    let description = Description {
        file_id: modhost_sdk::uuid(),
        filename: filename.into(),
        mime_type: mime_type.into(),
        size: blob.size().unwrap_or(0),
        uploaded_by: event.source().into(),
    };
    let file = File { description, blob, shared_with };
    FILES.put(&file.description.file_id, &file)?;
    file.announce(UPLOADED, event)?;
    Ok(file.description)
}

fn download_inline(_: &Messaging, event: &Event, request: Request<Download>) -> Result<Outcome<InlineFile>> {
    let request_id = json::to_raw(event.id())?;
    let Some(file) = FILES.get(required("file_id", &request.fields.file_id)?)? else {
        return Ok(Outcome::failure("there is no such file", request_id));
    };
    if file.description.size > MAX_INLINE_BYTES {
        return Err(Error::too_large(format!("the file is over {MAX_INLINE_BYTES} bytes; use GET /v1/files/ID")));
    }
    file.announce(DOWNLOADED, event)?;
    let content = STANDARD.encode(file.blob.read_all()?);
    Ok(Outcome::new(true, InlineFile { description: file.description, content }, request_id))
}

fn download_stream(_: &Messaging, event: &Event, request: Download) -> Result<Verdict> {
    let file = FILES.get(required("file_id", &request.file_id)?)?;
    let file = file.ok_or_else(|| Error::not_found("there is no such file"))?;
    file.announce(DOWNLOADED, event)?;
    Ok(Verdict::answer(&file.description)?.with_attachment(&file.blob))
}

impl File {
    fn announce(&self, name: &str, event: &Event) -> Result {
        let involved = Audience::default().agent(&self.description.uploaded_by).agent(event.source());
        let audience = match self.shared_with.as_deref().map(Target::parse) {
            None | Some(Target::Everyone) => involved.everyone(),
            Some(Target::Channel(channel)) => involved.channel(channel),
            Some(Target::Group(group)) => involved.group(group),
            Some(Target::Agent(agent)) => involved.agent(agent),
            Some(Target::None | Target::Mod(_)) => involved,
        };
        let news = emit(name, &self.description).as_sender().audience(audience).quiet();
        match self.shared_with.as_deref().filter(|target| !matches!(Target::parse(target), Target::Mod(_))) {
            Some(target) => news.to(target).send(),
            None => news.send(),
        }
    }
}

impl Messaging {
    fn check_file(&self, filename: &str, size: u64) -> Result {
        if filename.len() > MAX_NAME_BYTES {
            return Err(Error::too_large(format!("filename: is over {MAX_NAME_BYTES} bytes")));
        }
        if let Some(Whole(limit)) = self.max_file_size.filter(|limit| size > limit.0) {
            return Err(Error::too_large(format!("the file has {size} bytes, and max_file_size is {limit}")));
        }
        let Some(allowed) = &self.allowed_file_types else { return Ok(()) };
        let filename = filename.to_lowercase();
        let fits = |kind: &String| {
            kind == "*" || filename.ends_with(&format!(".{}", kind.trim_start_matches('.').to_lowercase()))
        };
        if !allowed.iter().any(fits) {
            return Err(Error::invalid(format!("filename: its extension must be one of {}", allowed.join(", "))));
        }
        Ok(())
    }
}
