//! The TCP connection between a front end and a relay, on which every message is signed with their secret.
//!
//! ```text
//! each side first sends  "MSTR" nonce(16)
//! and then frames        length(2) json mac(16)
//! ```
//!
//! The MAC covers the sender's role, both nonces, the frame's number and its JSON. So a frame cannot be forged,
//! repeated, reordered, sent back to its sender or used on another connection. Frames are not encrypted. They
//! hold the sessions' addresses and the hosts' accounts, but no pass.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};

use crate::model::{Signer, json, random_bytes};

const MAGIC: &[u8; 4] = b"MSTR";
const NONCE_BYTES: usize = 16;
const MAC_BYTES: usize = 16;

#[derive(Clone, Copy)]
pub(super) enum Role {
    FrontEnd = 0,
    Relay = 1,
}

/// The state with which the frames of one direction are signed or verified.
struct FrameSigning {
    signer: Arc<Signer>,
    context: Vec<u8>,
    frames: u64,
}

impl FrameSigning {
    /// Returns the bytes that the next frame's MAC covers.
    fn next(&mut self, json: &[u8]) -> Vec<u8> {
        self.frames += 1;
        [&self.context, &self.frames.to_be_bytes()[..], json].concat()
    }
}

pub(super) struct MessageReader<R>(BufReader<R>, FrameSigning);
pub(super) struct MessageWriter<W>(W, FrameSigning);

/// Exchanges nonces with the other side. Whether it has the secret shows only when its first frame is read.
pub(super) async fn open<R: AsyncRead + Unpin, W: AsyncWrite + Unpin>(
    (mut from, mut to): (R, W),
    signer: &Arc<Signer>,
    role: Role,
) -> Result<(MessageReader<R>, MessageWriter<W>)> {
    let (own, mut greeting) = (random_bytes::<NONCE_BYTES>(), [0; MAGIC.len() + NONCE_BYTES]);
    to.write_all(&[&MAGIC[..], &own].concat()).await?;
    from.read_exact(&mut greeting).await?;
    let other = greeting.strip_prefix(MAGIC).context("the other side is not Muster")?;
    let signing = |sender: u8, senders: &[u8], receivers: &[u8]| FrameSigning {
        signer: signer.clone(),
        context: [b"frame", &[sender][..], senders, receivers].concat(),
        frames: 0,
    };
    let reader = MessageReader(BufReader::new(from), signing(1 - role as u8, other, &own));
    Ok((reader, MessageWriter(to, signing(role as u8, &own, other))))
}

impl<R: AsyncRead + Unpin> MessageReader<R> {
    /// Returns the next message. Cancelling this call leaves the connection unusable.
    pub(super) async fn read<T: DeserializeOwned>(&mut self) -> Result<T> {
        let Self(stream, signing) = self;
        let (mut json, mut mac) = (vec![0; stream.read_u16().await?.into()], [0; MAC_BYTES]);
        stream.read_exact(&mut json).await?;
        stream.read_exact(&mut mac).await?;
        let signed = signing.next(&json);
        ensure!(signing.signer.verify(&signed, &mac), "its secret is not the same");
        Ok(serde_json::from_slice(&json)?)
    }
}

impl<W: AsyncWrite + Unpin> MessageWriter<W> {
    pub(super) async fn write(&mut self, message: &impl Serialize) -> Result<()> {
        let (Self(stream, signing), json) = (self, json::to_bytes(message));
        let signed = signing.next(&json);
        let (length, mac) = (u16::try_from(json.len())?, signing.signer.sign::<MAC_BYTES>(&signed));
        Ok(stream.write_all(&[&length.to_be_bytes()[..], &json, &mac].concat()).await?)
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{duplex, split};

    use super::*;

    #[tokio::test]
    async fn a_frame_is_good_once_on_its_own_connection_and_in_one_direction() {
        let signer = Arc::new(Signer::for_tests());
        let connect = async || {
            let (near, far) = duplex(1024);
            let ends = tokio::try_join!(
                open(split(near), &signer, Role::FrontEnd),
                open(split(far), &signer, Role::Relay)
            );
            ends.unwrap()
        };
        let (
            ((mut from_relay, to_relay), (mut from_front_end, mut to_front_end)),
            (mut other_near, mut other_far),
        ) = (connect().await, connect().await);
        let MessageWriter(mut wire, signing) = to_relay;
        let mut recorder = MessageWriter(Vec::new(), signing);
        recorder.write(&7).await.unwrap();

        wire.write_all(&recorder.0.repeat(2)).await.unwrap();
        assert_eq!(from_front_end.read::<u8>().await.unwrap(), 7);
        assert!(from_front_end.read::<u8>().await.is_err());
        to_front_end.0.write_all(&recorder.0).await.unwrap();
        assert!(from_relay.read::<u8>().await.is_err());
        other_near.1.0.write_all(&recorder.0).await.unwrap();
        assert!(other_far.0.read::<u8>().await.is_err());
    }
}
