//! Caps the bytes that a peer may send on each QUIC stream.
//!
//! h3 buffers a whole frame before it looks at it, however long the frame says it is, and flow
//! control does not help because h3 keeps reading.

use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::{Buf, Bytes};
use h3::error::Code;
use h3::quic::{
    Connection, ConnectionErrorIncoming, OpenStreams, RecvStream, SendStream, StreamErrorIncoming,
    StreamId, WriteBuf,
};
use tokio::sync::Notify;

/// Room for the largest headers and body, and for what a peer sends before it hears a refusal.
const STREAM_BYTES: usize = 128 << 10;

/// A connection, or one of its streams.
pub(super) struct Capped<T> {
    inner: T,
    received: usize,
    overflowed: Arc<Notify>,
}

impl<T> Capped<T> {
    /// The connection's owner must close it when it is notified.
    pub(super) fn new(inner: T) -> (Self, Arc<Notify>) {
        let overflowed = Arc::new(Notify::new());
        (Self { inner, received: 0, overflowed: overflowed.clone() }, overflowed)
    }

    fn wrap<U>(&self, inner: U) -> Capped<U> {
        Capped { inner, received: 0, overflowed: self.overflowed.clone() }
    }
}

impl<T: RecvStream> RecvStream for Capped<T> {
    type Buf = T::Buf;

    fn poll_data(
        &mut self,
        context: &mut Context<'_>,
    ) -> Poll<Result<Option<T::Buf>, StreamErrorIncoming>> {
        if self.received > STREAM_BYTES {
            self.overflowed.notify_one();
            return Poll::Pending;
        }
        let data = ready!(self.inner.poll_data(context))?;
        self.received += data.as_ref().map_or(0, Buf::remaining);
        Poll::Ready(Ok(data))
    }

    fn stop_sending(&mut self, code: u64) {
        self.inner.stop_sending(code);
    }

    fn recv_id(&self) -> StreamId {
        self.inner.recv_id()
    }
}

impl<T: SendStream<Bytes>> SendStream<Bytes> for Capped<T> {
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

impl<T: OpenStreams<Bytes>> OpenStreams<Bytes> for Capped<T> {
    type BidiStream = Capped<T::BidiStream>;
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

impl<T: Connection<Bytes>> Connection<Bytes> for Capped<T> {
    type RecvStream = Capped<T::RecvStream>;
    type OpenStreams = Capped<T::OpenStreams>;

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
