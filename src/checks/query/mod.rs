//! The codecs of the protocols in which a game server can be asked for its state. They do no I/O.
//!
//! Each one turns a server's reply into an `answer`. `a2s`, `bedrock` and `quake3` run over UDP, and implement
//! [`Exchange`]. `minecraft` runs over TCP.

pub(super) mod a2s;
mod answer;
pub(super) mod bedrock;
#[cfg(any(test, fuzzing))]
pub(super) mod fuzz;
pub(super) mod minecraft;
pub(super) mod quake3;

pub(crate) use self::answer::Answer;

/// The header of a Quake III or A2S datagram that belongs to no connection.
const CONNECTIONLESS: &[u8] = b"\xff\xff\xff\xff";

/// One query over UDP, which may take several requests.
pub(super) trait Exchange {
    /// Returns the datagram to send now.
    fn request(&self) -> Vec<u8>;

    fn receive(&mut self, datagram: &[u8]) -> Progress;

    /// Returns an answer that will do if no more datagrams come.
    fn take_partial(&mut self) -> Option<Answer> {
        None
    }
}

#[derive(Debug, PartialEq)]
pub(super) enum Progress {
    /// The datagram was not the reply, or not all of it.
    Wait,
    /// There is a new request to send.
    Send,
    Done(Box<Answer>),
}
