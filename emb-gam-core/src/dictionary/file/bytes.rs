//! The body's primitives: LEB128 numbers, and byte strings that start with their length.

#[derive(Default)]
pub(super) struct Writer(pub(super) Vec<u8>);

impl Writer {
    pub(super) fn number(&mut self, mut number: u64) {
        while number >= 0x80 {
            self.0.push(number as u8 | 0x80);
            number >>= 7;
        }
        self.0.push(number as u8);
    }

    /// Zigzag: 0, -1, 1, -2 and so on.
    pub(super) fn signed(&mut self, number: i64) {
        self.number(((number << 1) ^ (number >> 63)) as u64);
    }

    pub(super) fn bytes(&mut self, bytes: &[u8]) {
        self.number(bytes.len() as u64);
        self.0.extend_from_slice(bytes);
    }
}

pub(super) struct Reader<'a>(pub(super) &'a [u8]);

impl<'a> Reader<'a> {
    /// No number in a dictionary needs more than 32 bits.
    pub(super) fn number(&mut self) -> Result<u32, String> {
        let mut number = 0;
        for (at, &byte) in self.0.iter().take(5).enumerate() {
            number |= u64::from(byte & 0x7f) << (7 * at);
            if byte < 0x80 {
                self.0 = &self.0[at + 1..];
                return u32::try_from(number).map_err(|_| "a number is too large".into());
            }
        }
        Err("a number does not end".into())
    }

    pub(super) fn signed(&mut self) -> Result<i64, String> {
        let zigzag = i64::from(self.number()?);
        Ok((zigzag >> 1) ^ -(zigzag & 1))
    }

    pub(super) fn bytes(&mut self) -> Result<&'a [u8], String> {
        let length = self.number()? as usize;
        Ok(self.0.split_off(..length).ok_or("a section runs past the end")?)
    }

    pub(super) fn section(&mut self) -> Result<Self, String> {
        self.bytes().map(Self)
    }
}
