//! Stands between h3 and QUIC, so that a peer can neither exhaust memory nor cause a panic.
//!
//! h3 buffers a whole frame before it looks at it, however long the frame says it is, and flow
//! control does not help because h3 keeps reading. And h3-quinn panics if a stream is used while a
//! read of it is pending.

use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::{Buf, Bytes};
use h3::error::Code;
use h3::quic::{
    Connection, ConnectionErrorIncoming, OpenStreams, RecvStream, SendStream, StreamErrorIncoming,
    StreamId, WriteBuf,
};
use tokio::sync::Notify;

/// A connection, or one of its streams.
#[derive(Clone)]
pub(crate) struct Guarded<T> {
    inner: T,
    max_stream_bytes: usize,
    received: usize,
    /// Set while a read is pending.
    waiting_as: Option<StreamId>,
    overflowed: Arc<Notify>,
}

impl<T> Guarded<T> {
    /// The connection's owner must close it when it is notified.
    pub(crate) fn new(inner: T, max_stream_bytes: usize) -> (Self, Arc<Notify>) {
        let overflowed = Arc::new(Notify::new());
        let connection = Self {
            inner,
            max_stream_bytes,
            received: 0,
            waiting_as: None,
            overflowed: overflowed.clone(),
        };
        (connection, overflowed)
    }

    fn wrap<U>(&self, inner: U) -> Guarded<U> {
        let (max_stream_bytes, overflowed) = (self.max_stream_bytes, self.overflowed.clone());
        Guarded { inner, max_stream_bytes, received: 0, waiting_as: None, overflowed }
    }
}

impl<T: RecvStream> RecvStream for Guarded<T> {
    type Buf = T::Buf;

    fn poll_data(
        &mut self,
        context: &mut Context<'_>,
    ) -> Poll<Result<Option<T::Buf>, StreamErrorIncoming>> {
        if self.received > self.max_stream_bytes {
            self.overflowed.notify_one();
            return Poll::Pending;
        }
        self.waiting_as = Some(self.recv_id());
        let data = ready!(self.inner.poll_data(context));
        self.waiting_as = None;
        let data = data?;
        self.received += data.as_ref().map_or(0, Buf::remaining);
        Poll::Ready(Ok(data))
    }

    fn stop_sending(&mut self, code: u64) {
        // Otherwise the stream is stopped when it is dropped.
        if self.waiting_as.is_none() {
            self.inner.stop_sending(code);
        }
    }

    fn recv_id(&self) -> StreamId {
        self.waiting_as.unwrap_or_else(|| self.inner.recv_id())
    }
}

impl<T: SendStream<Bytes>> SendStream<Bytes> for Guarded<T> {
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

impl<T: OpenStreams<Bytes>> OpenStreams<Bytes> for Guarded<T> {
    type BidiStream = Guarded<T::BidiStream>;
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

impl<T: Connection<Bytes>> Connection<Bytes> for Guarded<T> {
    type RecvStream = Guarded<T::RecvStream>;
    type OpenStreams = Guarded<T::OpenStreams>;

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
