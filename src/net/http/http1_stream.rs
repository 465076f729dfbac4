//! What stands between hyper's HTTP/1 server and a connection.

use std::io::{IoSlice, Result};
use std::pin::Pin;
use std::task::{Context, Poll};

use arrayvec::ArrayVec;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::hang_up::HangUp;

pub(super) struct Http1Stream<S> {
    stream: S,
    hang_up: HangUp,
    ahead: Option<u8>,
}

impl<S> Http1Stream<S> {
    pub(super) fn new(stream: S, hang_up: HangUp) -> Self {
        Self { stream, hang_up, ahead: None }
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for Http1Stream<S> {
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

impl<S: AsyncRead + AsyncWrite + Unpin> AsyncWrite for Http1Stream<S> {
    /// hyper reads nothing during a reply, since a game may close its side and still want the answer.
    /// But it flushes each time that it wakes, so this reads one byte ahead to notice a hang-up.
    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<()>> {
        if self.hang_up.is_watched() && self.ahead.is_none() {
            let mut byte = [0];
            let mut buffer = ReadBuf::new(&mut byte);
            if Pin::new(&mut self.stream).poll_read(context, &mut buffer)?.is_ready() {
                self.ahead = buffer.filled().first().copied();
                if self.ahead.is_none() {
                    self.hang_up.note();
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
