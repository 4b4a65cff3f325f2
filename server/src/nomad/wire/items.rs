//! Reads a list item by item as its bytes arrive, so that memory does not grow with the list.
//!
//! Nomad's own paging is no substitute: some versions skip items at a page's edge.

use serde::de::{DeserializeOwned, Error as _};
use serde_json::{Deserializer, Error};

/// Parses a JSON array, `null`, or objects one after another as a debug archive has them.
#[derive(Default)]
pub struct Items {
    pending: Vec<u8>,
    /// How many bytes were pending when an item last proved incomplete.
    incomplete_len: usize,
    position: Position,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Position {
    #[default]
    Start,
    InArray,
    AfterArray,
    InSequence,
}

impl Items {
    pub fn feed<T: DeserializeOwned>(
        &mut self,
        bytes: &[u8],
        take: &mut impl FnMut(T),
    ) -> Result<(), Error> {
        self.pending.extend_from_slice(bytes);
        // An incomplete item is tried again only when twice as many bytes have come. Trying at
        // every chunk would make a huge item cost its size squared.
        if self.pending.len() >= 2 * self.incomplete_len {
            self.parse_pending(take)
        } else {
            Ok(())
        }
    }

    /// Fails if the list broke off. Returns false if there was no input at all, not even an empty
    /// list.
    pub fn finish<T: DeserializeOwned>(mut self, take: &mut impl FnMut(T)) -> Result<bool, Error> {
        self.parse_pending(take)?;
        if self.position == Position::InArray || !self.pending.is_empty() {
            return Err(Error::custom("the list breaks off"));
        }
        Ok(self.position != Position::Start)
    }

    fn parse_pending<T: DeserializeOwned>(
        &mut self,
        take: &mut impl FnMut(T),
    ) -> Result<(), Error> {
        let mut rest = self.pending.as_slice();
        loop {
            rest = rest.trim_ascii_start();
            match (self.position, rest) {
                (_, []) => break,
                (Position::Start, [b'[', after @ ..]) => {
                    (self.position, rest) = (Position::InArray, after)
                }
                (Position::InArray, [b',', after @ ..]) => rest = after,
                (Position::InArray, [b']', after @ ..]) => {
                    (self.position, rest) = (Position::AfterArray, after)
                }
                (Position::AfterArray, _) => {
                    return Err(Error::custom("there is more after the end of the list"));
                }
                _ => {
                    let mut values = Deserializer::from_slice(rest).into_iter::<Option<T>>();
                    match values.next().transpose() {
                        Err(error) if error.is_eof() => break,
                        Err(error) => return Err(error),
                        Ok(Some(Some(item))) => take(item),
                        // A `null` is no item.
                        Ok(_) => {}
                    }
                    rest = &rest[values.byte_offset()..];
                    if self.position == Position::Start {
                        self.position = Position::InSequence;
                    }
                }
            }
        }
        self.incomplete_len = rest.len();
        self.pending
            .drain(..self.pending.len() - self.incomplete_len);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn read(text: &str, chunk: usize) -> Result<Vec<Value>, Error> {
        let (mut items, mut all) = (Items::default(), Vec::new());
        text.as_bytes()
            .chunks(chunk)
            .try_for_each(|bytes| items.feed(bytes, &mut |item| all.push(item)))?;
        items.finish(&mut |item| all.push(item)).map(|_| all)
    }

    #[test]
    fn any_chunking_gives_the_same_items_and_a_cut_array_is_an_error() {
        let wanted = [json!({"a": "],é\"{"}), json!({"b": [-1.5e3, {"c": null}]})];
        let array = format!(" [{} ,\n{}]", wanted[0], wanted[1]);
        for chunk in 1..=array.len() {
            assert_eq!(read(&array, chunk).unwrap(), wanted);
            assert_eq!(
                read(&format!("{}\r\n{}\n", wanted[0], wanted[1]), chunk).unwrap(),
                wanted
            );
            assert!(read("null\n", chunk).unwrap().is_empty());
        }
        for end in (2..array.len()).filter(|end| array.is_char_boundary(*end)) {
            assert!(read(&array[..end], 7).is_err(), "{}", &array[..end]);
        }
    }
}
