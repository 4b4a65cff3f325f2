//! Reads a list item by item as its bytes arrive, so that memory does not grow with the list.
//!
//! Nomad's own paging is no substitute: some versions skip items at a page's edge.

use serde::de::{DeserializeOwned, Error as _};
use serde_json::{Deserializer, Error};

/// A JSON array, `null`, or objects one after another as in a debug archive.
#[derive(Default)]
pub struct Items {
    pending: Vec<u8>,
    /// How much was pending when an item last proved incomplete.
    tried: usize,
    place: Place,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Place {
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
        // Trying at every chunk would make one huge item cost its size squared.
        if self.pending.len() >= 2 * self.tried {
            self.drain(take)
        } else {
            Ok(())
        }
    }

    /// Fails if the list broke off. Returns whether there was any list, be it an empty one.
    pub fn finish<T: DeserializeOwned>(mut self, take: &mut impl FnMut(T)) -> Result<bool, Error> {
        self.drain(take)?;
        if self.place == Place::InArray || !self.pending.is_empty() {
            return Err(Error::custom("the list breaks off"));
        }
        Ok(self.place != Place::Start)
    }

    fn drain<T: DeserializeOwned>(&mut self, take: &mut impl FnMut(T)) -> Result<(), Error> {
        let mut rest = self.pending.as_slice();
        loop {
            rest = rest.trim_ascii_start();
            match (self.place, rest) {
                (_, []) => break,
                (Place::Start, [b'[', after @ ..]) => (self.place, rest) = (Place::InArray, after),
                (Place::InArray, [b',', after @ ..]) => rest = after,
                (Place::InArray, [b']', after @ ..]) => {
                    (self.place, rest) = (Place::AfterArray, after)
                }
                (Place::AfterArray, _) => {
                    return Err(Error::custom("there is more after the end of the list"));
                }
                _ => {
                    let mut values = Deserializer::from_slice(rest).into_iter::<Option<T>>();
                    match values.next().transpose() {
                        Err(error) if error.is_eof() => break,
                        item => item?.flatten().into_iter().for_each(&mut *take),
                    }
                    rest = &rest[values.byte_offset()..];
                    if self.place == Place::Start {
                        self.place = Place::InSequence;
                    }
                }
            }
        }
        self.tried = rest.len();
        self.pending.drain(..self.pending.len() - self.tried);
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
