//! Registers operators through ONNX Runtime's C interface.
//!
//! `ort`'s own wrapper takes `&mut` of a kernel that our workers run at once, and lets a panic
//! unwind into C, which aborts the process.

use std::cell::Cell;
use std::ffi::{CStr, c_char, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr;

use ort::AsPointer;
use ort::operator::OperatorDomain;
use ort::sys::{
    ONNXTensorElementDataType, OrtApi, OrtCustomOp, OrtCustomOpInputOutputCharacteristic,
    OrtErrorCode, OrtKernelContext, OrtKernelInfo, OrtMemType, OrtStatusPtr, OrtValue,
};
use ort::value::{PrimitiveTensorElementType, TensorElementType};

/// Calls a function of the C interface.
macro_rules! call {
    ($function:ident($($argument:expr),*)) => {
        ort::Error::result_from_status((ort::api().$function)($($argument),*))
    };
}

/// The first version that has `KernelComputeV2`. The runtime reads no field of a later one.
const INTERFACE_VERSION: u32 = 16;

#[repr(C)]
pub(super) struct Operator {
    /// First, so that a pointer to it is one to the whole.
    table: OrtCustomOp,
    name: &'static CStr,
    inputs: &'static [TensorElementType],
    outputs: &'static [TensorElementType],
    compute: fn(&Call) -> ort::Result<()>,
}

/// Those of every operator; a node has the ones that its own reads.
#[derive(Clone, Copy)]
pub(super) struct Attributes {
    pub(super) heads: usize,
    pub(super) scale: f32,
    pub(super) window: Option<usize>,
    pub(super) is_causal: bool,
    pub(super) epsilon: f32,
    pub(super) kernel: usize,
    pub(super) after_gelu: bool,
}

struct Kernel {
    operator: &'static Operator,
    attributes: Attributes,
}

/// One run of a node, whose first input is `[rows, width]`.
pub(super) struct Call<'a> {
    pub(super) attributes: &'a Attributes,
    operator: &'a Operator,
    context: *mut OrtKernelContext,
    shape: [usize; 2],
    /// A bit for each output that has been handed out.
    taken: Cell<u32>,
}

pub(super) fn domain(operators: &'static [Operator]) -> ort::Result<OperatorDomain> {
    let domain = OperatorDomain::new("embgam")?;
    for operator in operators {
        // SAFETY: the operator lives for ever, and the runtime only reads it.
        unsafe {
            call!(CustomOpDomain_Add(domain.ptr().cast_mut(), ptr::from_ref(operator).cast()))?
        };
    }
    Ok(domain)
}

impl Operator {
    pub(super) const fn new(
        name: &'static CStr,
        inputs: &'static [TensorElementType],
        outputs: &'static [TensorElementType],
        compute: fn(&Call) -> ort::Result<()>,
    ) -> Self {
        let table = OrtCustomOp {
            version: INTERFACE_VERSION,
            GetName: Some(name_of),
            GetExecutionProviderType: Some(on_the_cpu),
            GetInputTypeCount: Some(input_count),
            GetInputType: Some(input_type),
            GetInputCharacteristic: Some(required),
            GetInputMemoryType: Some(usual_memory),
            GetOutputTypeCount: Some(output_count),
            GetOutputType: Some(output_type),
            GetOutputCharacteristic: Some(required),
            CreateKernelV2: Some(create),
            KernelComputeV2: Some(run),
            KernelDestroy: Some(destroy),
            // SAFETY: the other fields are optional functions, and zero is `None`.
            ..unsafe { std::mem::zeroed() }
        };
        Self { table, name, inputs, outputs, compute }
    }
}

impl Attributes {
    /// One that the node lacks is 0.
    fn of(node: *const OrtKernelInfo) -> Self {
        let integer = |name: &CStr| {
            let mut value = 0;
            // SAFETY: the node is alive while its kernel is made, and the other pointers are ours.
            let _ = unsafe { call!(KernelInfoGetAttribute_int64(node, name.as_ptr(), &mut value)) };
            value as usize
        };
        let float = |name: &CStr| {
            let mut value = 0.0;
            // SAFETY: as above.
            let _ = unsafe { call!(KernelInfoGetAttribute_float(node, name.as_ptr(), &mut value)) };
            value
        };
        Self {
            heads: integer(c"num_heads"),
            scale: float(c"scale"),
            window: integer(c"reach").checked_sub(1),
            is_causal: integer(c"is_causal") == 1,
            epsilon: float(c"epsilon"),
            kernel: integer(c"kernel"),
            after_gelu: integer(c"after_gelu") == 1,
        }
    }
}

impl Call<'_> {
    pub(super) fn width(&self) -> usize {
        self.shape[1]
    }

    pub(super) fn input<T: PrimitiveTensorElementType>(&self, index: usize) -> ort::Result<&[T]> {
        assert_eq!(self.operator.inputs[index], T::into_tensor_element_type());
        // SAFETY: the runtime has checked the input's type, and keeps it unchanged during the call.
        unsafe {
            let value = input_of(self.context, index)?;
            Ok(&*elements(value.cast_mut(), shape_of(value)?.iter().product())?)
        }
    }

    /// With a row for each of the first input's.
    pub(super) fn output<T: PrimitiveTensorElementType>(
        &self,
        index: usize,
        width: usize,
    ) -> ort::Result<&mut [T]> {
        self.output_of(index, [self.shape[0], width])
    }

    #[expect(clippy::mut_from_ref, reason = "`taken` lets each output out once")]
    pub(super) fn output_of<T: PrimitiveTensorElementType>(
        &self,
        index: usize,
        [rows, width]: [usize; 2],
    ) -> ort::Result<&mut [T]> {
        assert_eq!(self.operator.outputs[index], T::into_tensor_element_type());
        assert_eq!(self.taken.replace(self.taken.get() | 1 << index) & 1 << index, 0);
        let (shape, mut value) = ([rows as i64, width as i64], ptr::null_mut());
        // SAFETY: the runtime allocates the output with this shape and type, for this call alone.
        unsafe {
            call!(KernelContext_GetOutput(self.context, index, shape.as_ptr(), 2, &mut value))?;
            Ok(&mut *elements(value, rows * width)?)
        }
    }
}

unsafe fn input_of(context: *mut OrtKernelContext, index: usize) -> ort::Result<*const OrtValue> {
    let mut value = ptr::null();
    // SAFETY: the caller has a live context. Every input is required, so none is null.
    unsafe { call!(KernelContext_GetInput(context, index, &mut value))? };
    Ok(value)
}

unsafe fn shape_of(value: *const OrtValue) -> ort::Result<Vec<usize>> {
    let (mut facts, mut rank) = (ptr::null_mut(), 0);
    // SAFETY: the caller has a live tensor, and `shape` has room for its rank.
    unsafe {
        call!(GetTensorTypeAndShape(value, &mut facts))?;
        let counted = call!(GetDimensionsCount(facts, &mut rank));
        let mut shape = vec![0; rank];
        let read = counted.and(call!(GetDimensions(facts, shape.as_mut_ptr(), rank)));
        (ort::api().ReleaseTensorTypeAndShapeInfo)(facts);
        read.map(|()| shape.into_iter().map(|size| size as usize).collect())
    }
}

unsafe fn elements<T>(value: *mut OrtValue, count: usize) -> ort::Result<*mut [T]> {
    let mut data = ptr::dangling_mut::<T>().cast();
    if count > 0 {
        // SAFETY: the caller has a live tensor.
        unsafe { call!(GetTensorMutableData(value, &mut data))? };
    }
    Ok(ptr::slice_from_raw_parts_mut(data.cast(), count))
}

unsafe extern "system" fn create(
    table: *const OrtCustomOp,
    _: *const OrtApi,
    node: *const OrtKernelInfo,
    kernel: *mut *mut c_void,
) -> OrtStatusPtr {
    let made = Kernel { operator: operator(table), attributes: Attributes::of(node) };
    // SAFETY: the runtime gives a place for the kernel, which it later hands to `destroy`.
    unsafe { *kernel = Box::into_raw(Box::new(made)).cast() };
    OrtStatusPtr(ptr::null_mut())
}

unsafe extern "system" fn run(kernel: *mut c_void, context: *mut OrtKernelContext) -> OrtStatusPtr {
    // SAFETY: it came from `create`, and is only ever shared.
    let Kernel { operator, attributes } = unsafe { &*kernel.cast::<Kernel>() };
    let compute = || {
        // SAFETY: the context is alive during this call.
        let shape = unsafe { shape_of(input_of(context, 0)?)? };
        let shape = shape.try_into().map_err(|_| ort::Error::new("the input is no matrix"))?;
        (operator.compute)(&Call { attributes, operator, context, shape, taken: Cell::new(0) })
    };
    let message = match catch_unwind(AssertUnwindSafe(compute)) {
        Ok(Ok(())) => return OrtStatusPtr(ptr::null_mut()),
        Ok(Err(error)) => std::ffi::CString::new(error.to_string()).unwrap_or_default(),
        Err(_) => c"the kernel panicked".to_owned(),
    };
    // SAFETY: the runtime copies the message.
    unsafe { (ort::api().CreateStatus)(OrtErrorCode::ORT_FAIL, message.as_ptr()) }
}

unsafe extern "system" fn destroy(kernel: *mut c_void) {
    // SAFETY: it came from `create`, and the runtime is done with it.
    drop(unsafe { Box::from_raw(kernel.cast::<Kernel>()) });
}

fn operator(table: *const OrtCustomOp) -> &'static Operator {
    // SAFETY: the runtime passes back the pointer that `domain` gave it.
    unsafe { &*table.cast() }
}

extern "system" fn name_of(table: *const OrtCustomOp) -> *const c_char {
    operator(table).name.as_ptr()
}

extern "system" fn on_the_cpu(_: *const OrtCustomOp) -> *const c_char {
    ptr::null()
}

extern "system" fn input_count(table: *const OrtCustomOp) -> usize {
    operator(table).inputs.len()
}

extern "system" fn output_count(table: *const OrtCustomOp) -> usize {
    operator(table).outputs.len()
}

extern "system" fn input_type(table: *const OrtCustomOp, at: usize) -> ONNXTensorElementDataType {
    operator(table).inputs[at].into()
}

extern "system" fn output_type(table: *const OrtCustomOp, at: usize) -> ONNXTensorElementDataType {
    operator(table).outputs[at].into()
}

extern "system" fn required(
    _: *const OrtCustomOp,
    _: usize,
) -> OrtCustomOpInputOutputCharacteristic {
    OrtCustomOpInputOutputCharacteristic::INPUT_OUTPUT_REQUIRED
}

extern "system" fn usual_memory(_: *const OrtCustomOp, _: usize) -> OrtMemType {
    OrtMemType::OrtMemTypeDefault
}
