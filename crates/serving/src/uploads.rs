//! Hands a service its requests' bodies as whole messages, within limits of time, size and memory.
//!
//! A body that breaks one ends with a [`Status`], over HTTP too.

use std::io::Read;
use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, BodyDataStream, Bytes, HttpBody};
use axum::extract::{Request, State};
use axum::http::{HeaderMap, Uri};
use flate2::read::{MultiGzDecoder, ZlibDecoder};
use futures_util::{StreamExt, stream};
use tokio_util::sync::CancellationToken;
use tonic::Status;

use crate::limits::Limits;
use crate::protobuf::CountItems;
use crate::room::{Held, Room};

const UPLOAD_TIME: Duration = Duration::from_secs(30);
/// A flag for compression, and the length.
const PREFIX: usize = 5;
/// An HTTP client that is still sending would see a reset instead of the refusal, so a body of up
/// to this many times the limit is read to its end first.
const POLITELY_READ: usize = 4;

pub(crate) struct Uploads {
    limits: Limits,
    count_items: CountItems,
    room: Arc<Room>,
}

#[derive(Clone, Copy)]
enum Compression {
    Gzip,
    Deflate,
}

struct Upload {
    uploads: Arc<Uploads>,
    uri: Uri,
    compression: Option<Compression>,
    data: BodyDataStream,
    /// Received, and not yet part of a message.
    rest: Bytes,
}

impl Uploads {
    pub(crate) fn new(limits: Limits, count_items: CountItems) -> Arc<Self> {
        let room = Room::new(limits.transfer_bytes(), Duration::ZERO);
        Arc::new(Self { limits, count_items, room })
    }

    /// Runs `read`, which says what it holds while it waits.
    async fn guard<T, F: Future<Output = Result<T, Status>>>(
        &self,
        read: impl FnOnce(Held) -> F,
    ) -> Result<T, Status> {
        let evicted = CancellationToken::new();
        let read = evicted.run_until_cancelled(read(self.room.enter(evicted.clone())));
        match tokio::time::timeout(UPLOAD_TIME, read).await {
            Ok(Some(outcome)) => outcome,
            Ok(None) => Err(Status::resource_exhausted("too many uploads are under way: retry")),
            Err(_) => Err(Status::deadline_exceeded(format!(
                "the request did not arrive whole within {UPLOAD_TIME:?}"
            ))),
        }
    }

    fn too_large(&self) -> Status {
        Status::out_of_range(format!(
            "the request is longer than limits.max_message_bytes, which is {}",
            self.limits.max_message_bytes
        ))
    }

    fn inflate(&self, how: Compression, packed: &[u8], into: &mut Vec<u8>) -> Result<(), Status> {
        let most = self.limits.max_message_bytes;
        let read = match how {
            Compression::Gzip => {
                MultiGzDecoder::new(packed).take(most as u64 + 1).read_to_end(into)
            }
            Compression::Deflate => {
                ZlibDecoder::new(packed).take(most as u64 + 1).read_to_end(into)
            }
        };
        match read {
            Ok(bytes) if bytes <= most => Ok(()),
            Ok(_) => Err(self.too_large()),
            Err(error) => {
                Err(Status::invalid_argument(format!("cannot unpack the request: {error}")))
            }
        }
    }
}

pub(crate) async fn of_grpc(State(uploads): State<Arc<Uploads>>, request: Request) -> Request {
    let (mut head, body) = request.into_parts();
    let compression = take_compression(&mut head.headers, "grpc-encoding");
    let (uri, data) = (head.uri.clone(), body.into_data_stream());
    let upload = Upload { uploads, uri, compression, data, rest: Bytes::new() };
    let messages = stream::try_unfold(upload, |mut upload| async {
        Ok::<_, Status>(upload.next_message().await?.map(|message| (message, upload)))
    });
    Request::from_parts(head, Body::from_stream(messages))
}

pub(crate) async fn of_http(State(uploads): State<Arc<Uploads>>, request: Request) -> Request {
    let (mut head, body) = request.into_parts();
    let compression = take_compression(&mut head.headers, "content-encoding");
    let (uri, stated) = (head.uri.clone(), body.size_hint().exact());
    let upload =
        Upload { uploads, uri, compression, data: body.into_data_stream(), rest: Bytes::new() };
    Request::from_parts(head, Body::from_stream(stream::once(upload.whole(stated))))
}

fn take_compression(headers: &mut HeaderMap, name: &str) -> Option<Compression> {
    let compression = match &headers.get(name)?.as_bytes().to_ascii_lowercase()[..] {
        b"gzip" => Compression::Gzip,
        b"deflate" => Compression::Deflate,
        _ => return None,
    };
    headers.remove(name);
    Some(compression)
}

impl Upload {
    async fn whole(mut self, stated: Option<u64>) -> Result<Vec<u8>, Status> {
        let uploads = &self.uploads.clone();
        let (most, compression) = (uploads.limits.max_message_bytes, self.compression);
        let stated = stated.map(|bytes| usize::try_from(bytes).unwrap_or(usize::MAX));
        if stated.is_some_and(|bytes| bytes > POLITELY_READ * most) {
            return Err(uploads.too_large());
        }
        let read = |mut held| async move {
            let mut body = Vec::new();
            self.fill(&mut body, stated.unwrap_or(usize::MAX).min(most + 1), &mut held).await?;
            if body.len() <= most {
                return Ok(body);
            }
            drop((body, held));
            let mut read = most;
            while read <= POLITELY_READ * most && self.receive().await? {
                read += std::mem::take(&mut self.rest).len();
            }
            Err(uploads.too_large())
        };
        let body = uploads.guard(read).await?;
        let Some(how) = compression else { return Ok(body) };
        let mut plain = Vec::new();
        uploads.inflate(how, &body, &mut plain).map(|()| plain)
    }

    /// With its prefix, and not compressed. One that is cut short is left for tonic to refuse.
    async fn next_message(&mut self) -> Result<Option<Vec<u8>>, Status> {
        let (uploads, path) = (&self.uploads.clone(), self.uri.path());
        // Only a stream may rest between its messages.
        if (path.ends_with("Stream") || path.ends_with("ReflectionInfo")) && !self.receive().await?
        {
            return Ok(None);
        }
        let this = &mut *self;
        let read = |mut held| async move {
            let mut message = Vec::new();
            this.fill(&mut message, PREFIX, &mut held).await?;
            if let Some(&[_, length @ ..]) = message.first_chunk::<PREFIX>() {
                let length = u32::from_be_bytes(length) as usize;
                if length > uploads.limits.max_message_bytes {
                    return Err(uploads.too_large());
                }
                this.fill(&mut message, PREFIX + length, &mut held).await?;
            }
            Ok(message)
        };
        let mut message = uploads.guard(read).await?;
        if let (Some(how), [1, _, _, _, _, packed @ ..]) = (self.compression, &message[..]) {
            let mut plain = vec![0; PREFIX];
            uploads.inflate(how, packed, &mut plain)?;
            let length = (plain.len() - PREFIX) as u32;
            plain[1..PREFIX].copy_from_slice(&length.to_be_bytes());
            message = plain;
        }
        let payload = message.get(PREFIX..).unwrap_or_default();
        (uploads
            .limits
            .check_items(payload, |bytes| (uploads.count_items)(self.uri.path(), bytes)))
        .map_err(Status::invalid_argument)?;
        Ok((!message.is_empty()).then_some(message))
    }

    /// Until `buffer` has this many bytes, or the body ends.
    async fn fill(
        &mut self,
        buffer: &mut Vec<u8>,
        to: usize,
        held: &mut Held,
    ) -> Result<(), Status> {
        while buffer.len() < to {
            if self.rest.is_empty() && !buffer.is_empty() {
                held.grow_to(buffer.len());
            }
            if !self.receive().await? {
                break;
            }
            buffer.extend_from_slice(&self.rest.split_to(self.rest.len().min(to - buffer.len())));
        }
        Ok(())
    }

    /// Whether `rest` has anything, which it has until the body ends.
    async fn receive(&mut self) -> Result<bool, Status> {
        while self.rest.is_empty() {
            let Some(chunk) = self.data.next().await else { return Ok(false) };
            self.rest = chunk.map_err(|error| Status::from_error(error.into_inner()))?;
        }
        Ok(true)
    }
}
