use std::io::{self, BufWriter, Write};
use std::time::Duration;

use axum::body::Body;
use axum::http::{HeaderValue, header};
use axum::response::Response;
use futures_util::{StreamExt, stream};
use tokio::runtime::Handle;
use tokio::sync::mpsc;

use crate::event::{Code, Refusal};
use crate::transport::http::State;

const CHUNK_BYTES: usize = 256 << 10;
/// While a backup lasts, commits pile up in its spool, so a client that stops reading is dropped.
const LONGEST_STALL: Duration = Duration::from_secs(60);

type Chunk = Result<Vec<u8>, Refusal>;

pub async fn download(site: State) -> Result<Response, Refusal> {
    let spool = tempfile::tempfile_in(&site.data_dir).map_err(Refusal::storage)?;
    let (sender, mut chunks) = mpsc::channel(4);
    let gateway = site.gateway.clone();
    tokio::task::spawn_blocking(move || {
        if let Err(error) = gateway.back_up(BufWriter::with_capacity(CHUNK_BYTES, Pipe(sender.clone())), spool) {
            tracing::warn!("a backup failed: {error:#}");
            let refusal =
                error.downcast().unwrap_or_else(|error| Refusal::new(Code::StorageFailed, format!("{error:#}")));
            Pipe(sender).send(Err(refusal)).ok();
        }
    });
    // A failure after the first chunk can only cut the reply short, which the backup's own ending reveals.
    let first = chunks.recv().await.transpose()?;
    let mut response = Response::new(Body::from_stream(
        stream::iter(first.map(Ok)).chain(stream::poll_fn(move |task| chunks.poll_recv(task))),
    ));
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static("application/octet-stream"));
    Ok(response)
}

/// From the blocking thread to the reply.
struct Pipe(mpsc::Sender<Chunk>);

impl Pipe {
    fn send(&self, chunk: Chunk) -> io::Result<()> {
        Handle::current()
            .block_on(self.0.send_timeout(chunk, LONGEST_STALL))
            .map_err(|_| io::Error::other("the client stopped reading"))
    }
}

impl Write for Pipe {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.send(Ok(bytes.to_vec())).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
