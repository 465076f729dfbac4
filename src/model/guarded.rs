//! Keeps a guard value alive for as long as a shared byte buffer is in use.

use bytes::Bytes;

/// Wraps `bytes` in a [`Bytes`] that also owns `guard`. The guard is dropped when the last clone of the
/// result is dropped, for example after a reply has been sent.
pub(crate) fn with_guard(
    bytes: impl AsRef<[u8]> + Send + 'static,
    guard: impl Send + 'static,
) -> Bytes {
    struct GuardedBody<Body, Guard> {
        bytes: Body,
        _guard: Guard,
    }
    impl<Body: AsRef<[u8]>, Guard> AsRef<[u8]> for GuardedBody<Body, Guard> {
        fn as_ref(&self) -> &[u8] {
            self.bytes.as_ref()
        }
    }
    Bytes::from_owner(GuardedBody { bytes, _guard: guard })
}
