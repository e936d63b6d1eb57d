//! Counts a message's items before it is decoded, since two bytes can decode to hundreds.

use prost::encoding::{DecodeContext, WireType, decode_key, decode_varint, skip_field};

/// Given a call's path and its message.
pub type CountItems = fn(&str, &[u8]) -> usize;

/// For a service whose requests repeat only at their top level.
pub fn top_level_fields(_path: &str, message: &[u8]) -> usize {
    fields(message).count()
}

/// Each field's number and, if it has a length, its bytes. It ends at the first that is malformed.
pub fn fields(mut message: &[u8]) -> impl Iterator<Item = (u32, &[u8])> {
    std::iter::from_fn(move || {
        let (number, kind) = decode_key(&mut message).ok()?;
        if kind != WireType::LengthDelimited {
            skip_field(kind, number, &mut message, DecodeContext::default()).ok()?;
            return Some((number, &[][..]));
        }
        let length = decode_varint(&mut message).ok()?.try_into().ok()?;
        Some((number, message.split_off(..length)?))
    })
}
