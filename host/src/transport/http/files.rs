//! Files as streams. The host only carries the bytes: whichever mod answers the event owns them.

use axum::body::Body;
use axum::http::{HeaderValue, header};
use axum::response::Response;
use bytes::Bytes;
use futures_util::Stream;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use tokio::io::{AsyncWriteExt, BufWriter};
use tokio_util::io::ReaderStream;

use super::{Site, next_chunk};
use crate::event::{Code, Draft, Json, Refusal};
use crate::gateway::ports::SchemaRole;
use crate::gateway::{Accepted, Download, Upload};
use crate::limits;

const BUFFER_BYTES: usize = 512 << 10;
/// In a file name, within a header.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'.').remove(b'-').remove(b'_');

impl Site {
    /// Refused unless a mod answers it, since it would otherwise be delivered like any event.
    pub fn request_to_mod(&self, name: &str, payload: &serde_json::Value) -> Result<Draft, Refusal> {
        let lineup = self.gateway.lineup();
        let mut described = lineup.mods.iter().flat_map(|running| &running.manifest().events);
        if !described.any(|event| event.name == name && event.role == SchemaRole::Request) {
            return Err(Refusal::not_found(format!("no mod of this network answers {name}")));
        }
        Ok(Draft::new(name, Json::of(payload)))
    }

    pub async fn receive_file(
        &self,
        mut chunks: impl Stream<Item = Result<Bytes, Refusal>> + Unpin,
        limit: u64,
        limit_name: &str,
    ) -> Result<Upload, Refusal> {
        let busy = |_| {
            Refusal::new(Code::Overloaded, format!("{} uploads are in progress; retry later", limits::UPLOADS_AT_ONCE))
        };
        let _turn = self.uploads.try_acquire().map_err(busy)?;
        let (mut upload, file) = self.gateway.start_upload()?;
        let mut file = BufWriter::with_capacity(BUFFER_BYTES, tokio::fs::File::from_std(file));
        while let Some(chunk) = next_chunk(&mut chunks).await? {
            upload.size += chunk.len() as u64;
            if upload.size > limit {
                return Err(Refusal::too_large(format!("the file is over {limit_name}, {limit} bytes")));
            }
            self.gateway.require_room()?;
            file.write_all(&chunk).await.map_err(Refusal::storage)?;
        }
        // Synced here, so that the commit, which every sender waits for, finds nothing left to write.
        file.flush().await.map_err(Refusal::storage)?;
        file.get_ref().sync_all().await.map_err(Refusal::storage)?;
        Ok(upload)
    }

    /// Streams the blob that a mod attached, under the `filename` and `mime_type` of its answer.
    pub fn send_attachment(&self, accepted: Accepted) -> Result<Response, Refusal> {
        #[derive(Deserialize)]
        struct Described {
            filename: Option<String>,
            mime_type: Option<String>,
        }
        let Download { file, size } = accepted.download.ok_or_else(|| Refusal::not_found("there is no such file"))?;
        let described: Described =
            accepted.answer.as_ref().and_then(|answer| answer.data.clone()).unwrap_or_default().parse()?;
        let mime_type = described.mime_type.and_then(|kind| HeaderValue::try_from(kind).ok());
        let mime_type = mime_type.filter(|kind| kind.to_str().is_ok_and(|kind| !kind.is_empty()));

        let mut response = Response::new(Body::from_stream(ReaderStream::with_capacity(
            tokio::io::AsyncReadExt::take(tokio::fs::File::from_std(file), size),
            BUFFER_BYTES,
        )));
        let headers = response.headers_mut();
        headers.insert(header::CONTENT_TYPE, mime_type.unwrap_or(HeaderValue::from_static("application/octet-stream")));
        headers.insert(header::CONTENT_LENGTH, size.into());
        let disposition = HeaderValue::try_from(disposition(described.filename.as_deref().unwrap_or("file")));
        headers.extend(disposition.map(|disposition| (header::CONTENT_DISPOSITION, disposition)));
        // Whatever type the uploader claimed, a browser must not run it as one of this server's pages.
        headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
        headers.insert(header::CONTENT_SECURITY_POLICY, HeaderValue::from_static("sandbox"));
        Ok(response)
    }
}

/// RFC 6266: a plain name for every client, and the exact one too where they differ.
fn disposition(filename: &str) -> String {
    let plain =
        filename.replace(|each: char| !(each.is_ascii_graphic() || each == ' ') || each == '"' || each == '\\', "_");
    let exact = if plain == filename {
        String::new()
    } else {
        format!("; filename*=UTF-8''{}", utf8_percent_encode(filename, ESCAPED))
    };
    format!("attachment; filename=\"{plain}\"{exact}")
}
