//! An answer as a job stores it.
//!
//! A record is a checksum of its subject and of the rest, the confidence, the route, whether the
//! text was cut, and the label after its length. A multi-label answer's list follows the label as
//! JSON, after a zero byte. The checksum tells a changed input or a torn write, so nothing is synced.

use std::io::{self, Read};

use anyhow::Context;

use crate::brief::{Brief, ROUTES, route_number};

const CHECKSUM_BYTES: usize = 4;
const FIXED_BYTES: usize = CHECKSUM_BYTES + 8;

/// The next record and its length, if it is whole and about `subject`.
pub(crate) fn read(file: &mut impl Read, subject: &[u8]) -> io::Result<Option<(Brief, u64)>> {
    let mut record = vec![0; FIXED_BYTES];
    if !fill(file, &mut record)? {
        return Ok(None);
    }
    let [.., a, b, c, d, route, truncated, low, high] = record[..] else { unreachable!() };
    record.resize(FIXED_BYTES + usize::from(u16::from_le_bytes([low, high])), 0);
    if !fill(file, &mut record[FIXED_BYTES..])?
        || record[..CHECKSUM_BYTES] != checksum(subject, &record[CHECKSUM_BYTES..])
    {
        return Ok(None);
    }
    let bytes = record.len() as u64;
    let label = String::from_utf8(record.split_off(FIXED_BYTES)).ok();
    Ok(label.zip(ROUTES.get(usize::from(route))).map(|(mut label, &route)| {
        let list = label.rsplit_once('\0').and_then(|(top, list)| {
            Some((top.len(), serde_json::from_str::<Vec<String>>(list).ok()?))
        });
        let (end, labels) = list.unzip();
        label.truncate(end.unwrap_or(label.len()));
        let confidence = f32::from_le_bytes([a, b, c, d]);
        (Brief { label, labels, confidence, route, truncated: truncated != 0 }, bytes)
    }))
}

/// False at the file's end.
pub(crate) fn fill(file: &mut impl Read, bytes: &mut [u8]) -> io::Result<bool> {
    match file.read_exact(bytes) {
        Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Ok(false),
        outcome => outcome.map(|()| true),
    }
}

pub(crate) fn write(out: &mut Vec<u8>, subject: &[u8], brief: &Brief) -> anyhow::Result<()> {
    let list = brief.labels.as_ref().map(serde_json::to_string).transpose()?;
    let list = list.map(|list| format!("\0{list}")).unwrap_or_default();
    let label_bytes =
        u16::try_from(brief.label.len() + list.len()).context("a label has over 64 KiB")?;
    let start = out.len();
    out.extend([0; CHECKSUM_BYTES]);
    out.extend(brief.confidence.to_le_bytes());
    out.extend([route_number(brief.route) as u8, brief.truncated.into()]);
    out.extend(label_bytes.to_le_bytes());
    out.extend(brief.label.as_bytes());
    out.extend(list.as_bytes());
    let (place, rest) = out[start..].split_at_mut(CHECKSUM_BYTES);
    place.copy_from_slice(&checksum(subject, rest));
    Ok(())
}

fn checksum(subject: &[u8], record: &[u8]) -> [u8; CHECKSUM_BYTES] {
    let mut hasher = crc32fast::Hasher::new_with_initial(subject.len() as u32);
    hasher.update(subject);
    hasher.update(record);
    hasher.finalize().to_le_bytes()
}
