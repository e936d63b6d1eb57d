//! A column of texts from Python: Arrow's buffers as they are, or a copy of some strings.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::builder::LargeStringBuilder;
use arrow_array::ffi::{FFI_ArrowArray, FFI_ArrowSchema, from_ffi};
use arrow_array::ffi_stream::{ArrayStreamReader, FFI_ArrowArrayStream};
use arrow_array::{Array, ArrayRef, make_array};
use emb_gam_cascade::table::hash_of;
use emb_gam_data::texts_of;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyFloat, PyString};

use crate::raise;

const ROWS_BETWEEN_SIGNALS: usize = 1 << 14;

#[pyclass(frozen, module = "embgam._native")]
pub(crate) struct Texts(pub(crate) Vec<ArrayRef>);

#[pymethods]
impl Texts {
    #[staticmethod]
    fn from_objects(objects: &Bound<'_, PyAny>) -> PyResult<Self> {
        let mut texts = LargeStringBuilder::new();
        for (row, object) in objects.try_iter()?.enumerate() {
            if row % ROWS_BETWEEN_SIGNALS == 0 {
                objects.py().check_signals()?;
            }
            let object = object?;
            match object.cast::<PyString>() {
                Ok(text) => texts.append_value(text.to_string_lossy()),
                Err(_) if is_missing(&object)? => texts.append_null(),
                Err(_) => {
                    let kind = object.get_type().name()?;
                    return Err(PyTypeError::new_err(format!(
                        "row {row} is {kind}, not str or None"
                    )));
                }
            }
        }
        Ok(Self(vec![Arc::new(texts.finish())]))
    }

    /// Takes what `__arrow_c_stream__` gives.
    #[staticmethod]
    fn from_stream(stream: &Bound<'_, PyCapsule>) -> PyResult<Self> {
        let stream = stream.pointer_checked(Some(c"arrow_array_stream"))?;
        // SAFETY: a capsule of this name holds this struct, and lets its consumer move it out.
        let stream = unsafe { FFI_ArrowArrayStream::from_raw(stream.as_ptr().cast()) };
        let chunks = ArrayStreamReader::try_new(stream).and_then(Iterator::collect);
        chunks.map(Self).map_err(raise)
    }

    /// Takes what `__arrow_c_array__` gives.
    #[staticmethod]
    fn from_array(schema: &Bound<'_, PyCapsule>, array: &Bound<'_, PyCapsule>) -> PyResult<Self> {
        let schema = schema.pointer_checked(Some(c"arrow_schema"))?.cast::<FFI_ArrowSchema>();
        let array = array.pointer_checked(Some(c"arrow_array"))?;
        // SAFETY: capsules of these names hold these structs, which describe one array. The array
        // may be moved out, and the schema's capsule outlives the call.
        let data =
            unsafe { from_ffi(FFI_ArrowArray::from_raw(array.as_ptr().cast()), schema.as_ref()) };
        Ok(Self(vec![make_array(data.map_err(raise)?)]))
    }

    /// The different texts, in the random order in which a table's teacher is asked about them.
    fn first_asked(&self, count: usize) -> PyResult<Vec<&str>> {
        let mut first = BTreeMap::new();
        for text in self.to_list()?.into_iter().flatten() {
            first.insert(hash_of(text), text);
            if first.len() > count {
                first.pop_last();
            }
        }
        Ok(first.into_values().collect())
    }

    fn to_list(&self) -> PyResult<Vec<Option<&str>>> {
        let chunks = self.0.iter().map(|chunk| texts_in(chunk));
        Ok(chunks.collect::<PyResult<Vec<_>>>()?.concat())
    }
}

pub(crate) fn texts_in(chunk: &dyn Array) -> PyResult<Vec<Option<&str>>> {
    texts_of(chunk).ok_or_else(|| {
        PyTypeError::new_err(format!("the column holds no UTF-8 text, but {}", chunk.data_type()))
    })
}

/// pandas has three ways to say so, besides `None`.
fn is_missing(object: &Bound<'_, PyAny>) -> PyResult<bool> {
    let is_nan = object.cast::<PyFloat>().is_ok_and(|float| float.value().is_nan());
    Ok(object.is_none()
        || is_nan
        || matches!(object.get_type().name()?.to_str()?, "NAType" | "NaTType"))
}
