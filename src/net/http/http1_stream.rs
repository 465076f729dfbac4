//! Wraps the connection under hyper's HTTP/1 server, to detect when the client hangs up during an event
//! stream and to write short replies more cheaply.

use std::io::{IoSlice, Result};
use std::pin::Pin;
use std::task::{Context, Poll};

use arrayvec::ArrayVec;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::client_closed::ClientClosedFlag;

pub(super) struct Http1Stream<S> {
    stream: S,
    client_closed: ClientClosedFlag,
    /// A byte that `poll_flush` read while checking for a hang-up. The next read returns it.
    ahead: Option<u8>,
}

impl<S> Http1Stream<S> {
    pub(super) fn new(stream: S, client_closed: ClientClosedFlag) -> Self {
        Self { stream, client_closed, ahead: None }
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
    /// Flushes the stream, and also checks for a hang-up if an event stream has asked for that.
    ///
    /// hyper does not read while it sends a reply, because we allow half-closed connections: a game may close
    /// its sending side and still want the reply. But hyper flushes every time it wakes, so this method tries
    /// to read one byte, and reports a hang-up if it gets end-of-file.
    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<()>> {
        if self.client_closed.is_watched() && self.ahead.is_none() {
            let mut byte = [0];
            let mut buffer = ReadBuf::new(&mut byte);
            if Pin::new(&mut self.stream).poll_read(context, &mut buffer)?.is_ready() {
                self.ahead = buffer.filled().first().copied();
                if self.ahead.is_none() {
                    self.client_closed.set();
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
        // For a short reply, copying the slices into one buffer and calling `write` is faster than `writev`.
        let mut joined = ArrayVec::<u8, 1024>::new();
        if slices.iter().all(|slice| joined.try_extend_from_slice(slice).is_ok()) {
            return Pin::new(&mut self.stream).poll_write(context, &joined);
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
