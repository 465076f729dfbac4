//! Joins the pieces of an A2S reply that did not fit one datagram.
//!
//! ```text
//! piece  FE FF FF FF  id(4)  header  data
//! ```
//!
//! Engines have three forms of header, and no piece says which it has. But the data of the first piece begins with
//! `FF FF FF FF`, and where those bytes lie tells the forms apart. Compressed replies are not read, because only the
//! rules are known to be sent that way, and the tracker does not ask for them.

use crate::checks::query::CONNECTIONLESS;

const SPLIT: &[u8] = b"\xfe\xff\xff\xff";
const MOST_PIECES: usize = 32;
const MOST_BYTES: usize = 64 << 10;

/// The pieces of one reply that have come so far, each from its header on.
#[derive(Default)]
pub(super) struct SplitReply {
    id: [u8; 4],
    pieces: Vec<Vec<u8>>,
}

#[derive(Clone, Copy)]
enum Header {
    /// One byte, with the index in its high half and the total in its low half.
    GoldSrc,
    /// The total and the index.
    EarlySource,
    /// The total, the index, and two bytes for the size of a piece.
    Source,
}

struct Piece<'a> {
    index: u8,
    total: u8,
    data: &'a [u8],
}

impl SplitReply {
    /// Adds a piece. If that completes the reply, returns it without its first four bytes.
    pub(super) fn add(&mut self, datagram: &[u8]) -> Option<Vec<u8>> {
        let (&id, piece) = datagram.strip_prefix(SPLIT)?.split_first_chunk()?;
        if std::mem::replace(&mut self.id, id) != id {
            self.pieces.clear();
        }
        let bytes = piece.len() + self.pieces.iter().map(Vec::len).sum::<usize>();
        if self.pieces.len() == MOST_PIECES
            || bytes > MOST_BYTES
            || self.pieces.iter().any(|it| it == piece)
        {
            return None;
        }
        self.pieces.push(piece.into());
        let whole = [Header::GoldSrc, Header::EarlySource, Header::Source]
            .into_iter()
            .find_map(|it| self.join(it))?;
        self.pieces.clear();
        Some(whole)
    }

    fn join(&self, header: Header) -> Option<Vec<u8>> {
        let find = |index| {
            self.pieces.iter().filter_map(|it| header.read(it)).find(|it| it.index == index)
        };
        let first = find(0)?;
        let start = Some(first.data.strip_prefix(CONNECTIONLESS)?);
        let parts =
            [start].into_iter().chain((1..first.total).map(|index| Some(find(index)?.data)));
        Some(parts.collect::<Option<Vec<_>>>()?.concat())
    }
}

impl Header {
    fn read(self, piece: &[u8]) -> Option<Piece<'_>> {
        match (self, piece) {
            (Self::GoldSrc, &[both, ref data @ ..]) => {
                Some(Piece { index: both >> 4, total: both & 15, data })
            }
            (Self::EarlySource, &[total, index, ref data @ ..])
            | (Self::Source, &[total, index, _, _, ref data @ ..]) => {
                Some(Piece { index, total, data })
            }
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pieces_of_each_form_are_joined_in_any_order_and_may_come_twice() {
        let message = [CONNECTIONLESS, b"D", &[0xff; 35]].concat();
        let headers: [fn(u8) -> Vec<u8>; 3] =
            [|index| vec![index << 4 | 4], |index| vec![4, index], |index| vec![4, index, 0xe0, 4]];
        for (header, seed) in
            headers.into_iter().flat_map(|header| (0..20).map(move |seed| (header, seed)))
        {
            let piece = |(index, data)| [SPLIT, b"id\0\0", &header(index), data].concat();
            let mut pieces = Vec::from_iter((0..).zip(message.chunks(10)).map(piece));
            fastrand::Rng::with_seed(seed).shuffle(&mut pieces);
            pieces.insert(1, pieces[0].clone());
            let mut reply = SplitReply::default();
            let results = Vec::from_iter(pieces.iter().map(|piece| reply.add(piece)));
            assert_eq!(results, [None, None, None, None, Some(message[4..].to_vec())]);
        }
    }

    #[test]
    fn the_pieces_that_are_kept_are_bounded() {
        for (size, kept) in [(10, 32), (30_000, 2)] {
            let mut reply = SplitReply::default();
            (1..200).for_each(|index| {
                drop(reply.add(&[SPLIT, b"id\0\0", &vec![index; size]].concat()))
            });
            assert_eq!(reply.pieces.len(), kept);
        }
    }
}
