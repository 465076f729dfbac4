//! Notices that an HTTP/1 peer has closed its side while a reply without end is being sent.
//!
//! hyper reads nothing during a reply, since a game may close its side and still want the answer.

use std::io::{IoSlice, Result};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Poll};

use arrayvec::ArrayVec;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::sync::Notify;

#[derive(Clone, Default)]
pub(crate) struct HangUp(Arc<Flags>);

#[derive(Default)]
struct Flags {
    is_watched: AtomicBool,
    is_seen: AtomicBool,
    seen: Notify,
}

impl HangUp {
    pub(crate) fn watch_for(&self) {
        self.0.is_watched.store(true, Relaxed);
    }

    pub(crate) fn is_seen(&self) -> bool {
        self.0.is_seen.load(Relaxed)
    }

    pub(crate) async fn until_seen(&self) {
        while !self.is_seen() {
            self.0.seen.notified().await;
        }
    }
}

/// Reads one byte ahead whenever it is flushed, which hyper does each time that it wakes.
pub(super) struct Watched<S> {
    stream: S,
    hang_up: HangUp,
    ahead: Option<u8>,
}

impl<S> Watched<S> {
    pub(super) fn new(stream: S, hang_up: HangUp) -> Self {
        Self { stream, hang_up, ahead: None }
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for Watched<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<Result<()>> {
        match self.ahead.take_if(|_| buffer.remaining() > 0) {
            Some(byte) => {
                buffer.put_slice(&[byte]);
                Poll::Ready(Ok(()))
            }
            None => Pin::new(&mut self.stream).poll_read(context, buffer),
        }
    }
}

impl<S: AsyncRead + AsyncWrite + Unpin> AsyncWrite for Watched<S> {
    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<()>> {
        if self.hang_up.0.is_watched.load(Relaxed) && self.ahead.is_none() {
            let mut byte = [0];
            let mut buffer = ReadBuf::new(&mut byte);
            if Pin::new(&mut self.stream).poll_read(context, &mut buffer)?.is_ready() {
                self.ahead = buffer.filled().first().copied();
                if self.ahead.is_none() && !self.hang_up.0.is_seen.swap(true, Relaxed) {
                    self.hang_up.0.seen.notify_one();
                }
            }
        }
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<Result<usize>> {
        Pin::new(&mut self.stream).poll_write(context, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<Result<usize>> {
        // Copying a short reply costs less than the system's longer way for `writev`.
        let mut whole = ArrayVec::<u8, 1024>::new();
        if slices.iter().all(|slice| whole.try_extend_from_slice(slice).is_ok()) {
            return Pin::new(&mut self.stream).poll_write(context, &whole);
        }
        Pin::new(&mut self.stream).poll_write_vectored(context, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
