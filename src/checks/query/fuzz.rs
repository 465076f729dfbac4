//! The fuzz target for the replies to queries.

use super::a2s::A2sExchange;
use super::bedrock::BedrockExchange;
use super::quake3::Quake3Exchange;
use super::{Answer, Exchange, Progress, minecraft};
use crate::model::{Queried, ServerDetails};

/// Passes the input to each codec. For those over UDP, `||` separates its datagrams.
pub fn query(bytes: &[u8]) {
    let exchanges: [&mut dyn Exchange; 3] = [
        &mut A2sExchange::default(),
        &mut BedrockExchange { nonce: 7 },
        &mut Quake3Exchange { challenge: 7, encoding: encoding_rs::UTF_8 },
    ];
    for exchange in exchanges {
        let mut rest = bytes;
        while !rest.is_empty() {
            let end = rest.windows(2).position(|pair| pair == b"||").unwrap_or(rest.len());
            if let Progress::Done(answer) = exchange.receive(&rest[..end]) {
                check(&answer);
            }
            assert!(exchange.request().len() <= 33);
            rest = rest.get(end + 2..).unwrap_or_default();
        }
        exchange.take_partial().inspect(check);
    }
    minecraft::read(bytes).ok().flatten().inspect(check);
}

/// Any answer can be listed, and the same answer again changes nothing.
fn check(answer: &Answer) {
    let listed = answer.to_patch(&ServerDetails::blank(), Queried::default()).into_details();
    assert_eq!(listed.players(), answer.players);
    assert!(listed.short_texts().all(|(_, text)| !text.contains(char::is_control)));
    assert_eq!(listed.patched(answer.to_patch(&listed, Queried::default())), listed);
}
