//! Wraps the QUIC transport under the h3 crate, so that a peer cannot exhaust memory or cause a panic.
//!
//! h3 buffers a complete frame before it examines it, whatever length the frame declares. QUIC flow control
//! does not limit this, because h3 keeps reading. The wrapper therefore limits the bytes read from each
//! stream.
//!
//! h3-quinn also panics if a stream is used while a read on it is pending, so the wrapper avoids those calls.

use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::{Buf, Bytes};
use h3::error::Code;
use h3::quic::{
    Connection, ConnectionErrorIncoming, OpenStreams, RecvStream, SendStream, StreamErrorIncoming,
    StreamId, WriteBuf,
};
use tokio::sync::Notify;

/// Wraps a QUIC connection or stream. Each stream that a wrapped connection can read from is wrapped too.
#[derive(Clone)]
pub(crate) struct GuardedQuic<T> {
    inner: T,
    max_stream_bytes: usize,
    received: usize,
    /// The stream's id, saved while a read is pending, because asking h3-quinn for it then would panic.
    pending_id: Option<StreamId>,
    overflowed: Arc<Notify>,
}

impl<T> GuardedQuic<T> {
    /// Wraps a connection. The returned `Notify` fires when a stream has received more than
    /// `max_stream_bytes`, and the caller must then close the connection.
    pub(crate) fn new(inner: T, max_stream_bytes: usize) -> (Self, Arc<Notify>) {
        let overflowed = Arc::new(Notify::new());
        let connection = Self {
            inner,
            max_stream_bytes,
            received: 0,
            pending_id: None,
            overflowed: overflowed.clone(),
        };
        (connection, overflowed)
    }

    fn wrap<U>(&self, inner: U) -> GuardedQuic<U> {
        let (max_stream_bytes, overflowed) = (self.max_stream_bytes, self.overflowed.clone());
        GuardedQuic { inner, max_stream_bytes, received: 0, pending_id: None, overflowed }
    }
}

impl<T: RecvStream> RecvStream for GuardedQuic<T> {
    type Buf = T::Buf;

    fn poll_data(
        &mut self,
        context: &mut Context<'_>,
    ) -> Poll<Result<Option<T::Buf>, StreamErrorIncoming>> {
        if self.received > self.max_stream_bytes {
            self.overflowed.notify_one();
            return Poll::Pending;
        }
        self.pending_id = Some(self.recv_id());
        let data = ready!(self.inner.poll_data(context));
        self.pending_id = None;
        let data = data?;
        self.received += data.as_ref().map_or(0, Buf::remaining);
        Poll::Ready(Ok(data))
    }

    fn stop_sending(&mut self, code: u64) {
        // h3-quinn would panic if a read is pending. In that case the stream is stopped later, when it is
        // dropped.
        if self.pending_id.is_none() {
            self.inner.stop_sending(code);
        }
    }

    fn recv_id(&self) -> StreamId {
        self.pending_id.unwrap_or_else(|| self.inner.recv_id())
    }
}

impl<T: SendStream<Bytes>> SendStream<Bytes> for GuardedQuic<T> {
    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), StreamErrorIncoming>> {
        self.inner.poll_ready(context)
    }

    fn send_data<D: Into<WriteBuf<Bytes>>>(&mut self, data: D) -> Result<(), StreamErrorIncoming> {
        self.inner.send_data(data)
    }

    fn poll_finish(&mut self, context: &mut Context<'_>) -> Poll<Result<(), StreamErrorIncoming>> {
        self.inner.poll_finish(context)
    }

    fn reset(&mut self, code: u64) {
        self.inner.reset(code);
    }

    fn send_id(&self) -> StreamId {
        self.inner.send_id()
    }
}

impl<T: OpenStreams<Bytes>> OpenStreams<Bytes> for GuardedQuic<T> {
    type BidiStream = GuardedQuic<T::BidiStream>;
    type SendStream = T::SendStream;

    fn poll_open_bidi(
        &mut self,
        context: &mut Context<'_>,
    ) -> Poll<Result<Self::BidiStream, StreamErrorIncoming>> {
        self.inner.poll_open_bidi(context).map_ok(|stream| self.wrap(stream))
    }

    fn poll_open_send(
        &mut self,
        context: &mut Context<'_>,
    ) -> Poll<Result<T::SendStream, StreamErrorIncoming>> {
        self.inner.poll_open_send(context)
    }

    fn close(&mut self, code: Code, reason: &[u8]) {
        self.inner.close(code, reason);
    }
}

impl<T: Connection<Bytes>> Connection<Bytes> for GuardedQuic<T> {
    type RecvStream = GuardedQuic<T::RecvStream>;
    type OpenStreams = GuardedQuic<T::OpenStreams>;

    fn poll_accept_recv(
        &mut self,
        context: &mut Context<'_>,
    ) -> Poll<Result<Self::RecvStream, ConnectionErrorIncoming>> {
        self.inner.poll_accept_recv(context).map_ok(|stream| self.wrap(stream))
    }

    fn poll_accept_bidi(
        &mut self,
        context: &mut Context<'_>,
    ) -> Poll<Result<Self::BidiStream, ConnectionErrorIncoming>> {
        self.inner.poll_accept_bidi(context).map_ok(|stream| self.wrap(stream))
    }

    fn opener(&self) -> Self::OpenStreams {
        self.wrap(self.inner.opener())
    }
}
