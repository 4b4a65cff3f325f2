//! The protobuf of CSI calls, read and written by the numbers of its fields.

use prost::encoding::{self, WireType, bytes, uint64};

// gRPC status codes.
pub(super) const INVALID_ARGUMENT: u16 = 3;
pub(super) const NOT_FOUND: u16 = 5;
pub(super) const ALREADY_EXISTS: u16 = 6;
pub(super) const FAILED_PRECONDITION: u16 = 9;
pub(super) const ABORTED: u16 = 10;
pub(super) const OUT_OF_RANGE: u16 = 11;
pub(super) const INTERNAL: u16 = 13;
pub(super) const UNAUTHENTICATED: u16 = 16;

/// A gRPC status code, and its message. Any other error reaches Nomad as [`INTERNAL`].
#[derive(Debug)]
pub(super) struct Failure(pub u16, pub String);

impl std::fmt::Display for Failure {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str(&self.1)
    }
}

impl std::error::Error for Failure {}

/// An encoded message. A field that it lacks reads as empty or zero.
#[derive(Clone, Copy, Default)]
pub(super) struct Fields<'a>(pub &'a [u8]);

impl<'a> Fields<'a> {
    /// Every value of a repeated field.
    pub fn all(self, tag: u32) -> Vec<Fields<'a>> {
        let mut values = Vec::new();
        let mut rest = self.0;
        while let Ok((found, kind)) = encoding::decode_key(&mut rest) {
            let start = rest;
            let Ok(length) = encoding::decode_varint(&mut rest) else {
                break;
            };
            // CSI's requests have only numbers, and fields that start with their length.
            let value = match kind {
                WireType::LengthDelimited => rest.split_off(..length as usize),
                _ => Some(start),
            };
            if found == tag {
                values.extend(value.map(Fields));
            }
        }
        values
    }

    pub fn field(self, tag: u32) -> Fields<'a> {
        self.all(tag).pop().unwrap_or_default()
    }

    pub fn text(self) -> &'a str {
        str::from_utf8(self.0).unwrap_or_default()
    }

    pub fn number(mut self) -> u64 {
        encoding::decode_varint(&mut self.0).unwrap_or_default()
    }
}

/// A field that holds a string or a message.
pub(super) fn nested(tag: u32, value: impl Into<Vec<u8>>) -> Vec<u8> {
    let mut field = Vec::new();
    bytes::encode(tag, &value.into(), &mut field);
    field
}

/// A field that holds an integer or a boolean.
pub(super) fn number(tag: u32, value: u64) -> Vec<u8> {
    let mut field = Vec::new();
    uint64::encode(tag, &value, &mut field);
    field
}
