//! Lists the tensors that `torch.save` wrote: a zip since PyTorch 1.6, and a row of pickles before.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Seek};
use std::ops::Range;

use rawzip::{CompressionMethod, RECOMMENDED_BUFFER_SIZE, ZipArchive};

use super::Stored;
use super::pickle::{Id, Object, Pickle, number};

const FUNCTIONS: [&str; 4] = [
    "collections.OrderedDict",
    "torch._utils._rebuild_tensor",
    "torch._utils._rebuild_tensor_v2",
    "torch._utils._rebuild_parameter",
];
/// Each class of storage, with its elements' name and size.
const STORAGES: [(&str, &str, u64); 10] = [
    ("torch.FloatStorage", "F32", 4),
    ("torch.HalfStorage", "F16", 2),
    ("torch.BFloat16Storage", "BF16", 2),
    ("torch.DoubleStorage", "F64", 8),
    ("torch.LongStorage", "I64", 8),
    ("torch.IntStorage", "I32", 4),
    ("torch.ShortStorage", "I16", 2),
    ("torch.CharStorage", "I8", 1),
    ("torch.ByteStorage", "U8", 1),
    ("torch.BoolStorage", "BOOL", 1),
];

/// Each storage's bytes in the file, by its key.
type Places = HashMap<String, Range<u64>>;

pub(super) fn list(file: &File) -> io::Result<Vec<(String, Stored)>> {
    let mut input = BufReader::new(file);
    let (pickle, places) = match input.fill_buf()?.starts_with(b"PK") {
        true => zipped(file)?,
        false => in_a_row(&mut input)?,
    };
    let length = file.metadata()?.len();
    if places.values().any(|place| place.end > length) {
        return Err(io::Error::other("it ends early"));
    }
    let entries = pickle.items(pickle.root).unwrap_or_default().as_chunks().0;
    let listed = entries.iter().map(|&[name, tensor]| {
        let name = pickle.text(name).unwrap_or_default();
        let problem = || io::Error::other(format!("its `{name}` is no whole tensor"));
        Ok((name.to_owned(), pickle.tensor(tensor, &places).ok_or_else(problem)?))
    });
    listed.collect()
}

fn zipped(file: &File) -> io::Result<(Pickle, Places)> {
    let mut buffer = vec![0; RECOMMENDED_BUFFER_SIZE];
    let archive =
        ZipArchive::from_file(file.try_clone()?, &mut buffer).map_err(io::Error::other)?;
    let (mut entries, mut pickle, mut places) = (archive.entries(&mut buffer), None, Places::new());
    while let Some(record) = entries.next_entry().map_err(io::Error::other)? {
        if record.compression_method() != CompressionMethod::STORE {
            return Err(io::Error::other("it was compressed, which torch.save does not do"));
        }
        let entry = archive.get_entry(record.wayfinder()).map_err(io::Error::other)?;
        let path = String::from_utf8_lossy(record.file_path().as_ref()).into_owned();
        let name = path.split_once('/').map_or("", |(_, name)| name);
        if name == "data.pkl" {
            pickle = Some(tensors_only(&mut BufReader::new(entry.reader()))?);
        } else if let Some(key) = name.strip_prefix("data/") {
            let (start, end) = entry.compressed_data_range();
            places.insert(key.to_owned(), start..end);
        }
    }
    Ok((pickle.ok_or_else(|| io::Error::other("it has no data.pkl"))?, places))
}

/// A magic number, a version, facts of the machine, the tensors, their storages' keys, and then
/// each storage after its length.
fn in_a_row(input: &mut BufReader<&File>) -> io::Result<(Pickle, Places)> {
    for _ in 0..3 {
        tensors_only(input)?;
    }
    let (pickle, keys) = (tensors_only(input)?, tensors_only(input)?);
    let storages = (0..pickle.objects.len()).filter_map(|id| pickle.storage(id));
    let sizes: HashMap<&str, u64> = storages.map(|(key, _, size)| (key, size)).collect();
    let mut places = Places::new();
    for &key in keys.items(keys.root).unwrap_or_default() {
        let key = keys.text(key).unwrap_or_default();
        let size = sizes.get(key).ok_or_else(|| io::Error::other("it has an unknown storage"))?;
        let (bytes, start) = (number(input, 8)?.saturating_mul(*size), input.stream_position()?);
        let end = input.seek(io::SeekFrom::Start(start.saturating_add(bytes)))?;
        places.insert(key.to_owned(), start..end);
    }
    Ok((pickle, places))
}

/// Nothing would be run in any case, but a file that asks for it is not to be trusted.
fn tensors_only(input: &mut impl BufRead) -> io::Result<Pickle> {
    let pickle = Pickle::read(input)?;
    for object in &pickle.objects {
        if let Object::Global(name) = object
            && !FUNCTIONS.contains(&name.as_str())
            && !STORAGES.iter().any(|(class, ..)| class == name)
        {
            return Err(io::Error::other(format!("its pickle names {name:?}, and no code is run")));
        }
    }
    Ok(pickle)
}

impl Pickle {
    fn tensor(&self, id: Id, places: &Places) -> Option<Stored> {
        let mut arguments = self.arguments(id)?;
        // A parameter wraps a tensor.
        if let Some(inner) = self.arguments(*arguments.first()?) {
            arguments = inner;
        }
        let &[storage, offset, shape, strides, ..] = arguments else { return None };
        let (key, element, size) = self.storage(storage)?;
        let (shape, strides) = (self.sizes(shape)?, self.sizes(strides)?);
        let count = shape.iter().try_fold(1_usize, |count, &size| count.checked_mul(size))?;
        let mut axes = shape.iter().zip(&strides);
        let extent = axes.try_fold(usize::from(count > 0), |extent, (size, &stride)| {
            extent.checked_add(size.saturating_sub(1).checked_mul(stride)?)
        })?;
        let place = places.get(key)?;
        let start = place.start.checked_add((self.size(offset)? as u64).checked_mul(size)?)?;
        let end = start.checked_add((extent as u64).checked_mul(size)?)?;
        let is_in_order = (0..shape.len())
            .all(|axis| strides.get(axis) == Some(&shape[axis + 1..].iter().product()));
        // A tensor that repeats its elements could be far larger than its file.
        let repeats = count > extent && element.contains('F');
        (end <= place.end && !repeats && shape.len() == strides.len()).then(|| Stored {
            element: element.to_owned(),
            start,
            extent,
            shape,
            strides: (!is_in_order).then_some(strides),
        })
    }

    /// Its key, and its elements' name and size.
    fn storage(&self, id: Id) -> Option<(&str, &'static str, u64)> {
        let Object::Reference(parts) = self.objects[id] else { return None };
        let &[_, class, key, ..] = self.items(parts)? else { return None };
        let Object::Global(class) = &self.objects[class] else { return None };
        let &(_, element, size) = STORAGES.iter().find(|(name, ..)| name == class)?;
        Some((self.text(key)?, element, size))
    }

    fn arguments(&self, id: Id) -> Option<&[Id]> {
        let Object::Call(arguments, _) = self.objects[id] else { return None };
        self.items(arguments)
    }

    fn items(&self, id: Id) -> Option<&[Id]> {
        match &self.objects[id] {
            Object::Items(items) | Object::Call(_, items) => Some(items),
            _ => None,
        }
    }

    fn text(&self, id: Id) -> Option<&str> {
        let Object::Text(text) = &self.objects[id] else { return None };
        Some(text)
    }

    fn size(&self, id: Id) -> Option<usize> {
        let Object::Integer(value) = self.objects[id] else { return None };
        value.try_into().ok()
    }

    fn sizes(&self, id: Id) -> Option<Vec<usize>> {
        self.items(id).filter(|axes| axes.len() <= 8)?.iter().map(|&id| self.size(id)).collect()
    }
}
