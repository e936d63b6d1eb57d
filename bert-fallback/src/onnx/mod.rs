//! Writes an ONNX graph. Knows nothing of transformers.

mod proto;

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::fs::File;
use std::io::{self, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use half::f16;
use half::slice::HalfFloatSliceExt;
use prost::Message;

use self::proto::Attribute;

const PRODUCER: &str = "emb-gam";
const OPSET: i64 = 18;
/// Smaller tensors stay in the graph, where shape inference can read them.
const SMALLEST_EXTERNAL: usize = 16 * 1024;
/// ONNX Runtime maps each external tensor, and mappings start at a page.
const PAGE: u64 = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Element {
    F32 = 1,
    U8 = 2,
    I8 = 3,
    I32 = 6,
    I64 = 7,
    F16 = 10,
}

/// Where a graph's large tensors go.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Storage {
    Within,
    /// In a file beside the graph, which ONNX Runtime maps.
    Beside,
    /// Nothing is written, for a build that only shows whether one would succeed.
    Nowhere,
}

/// A tensor in a [`Graph`].
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Value(usize);

impl Value {
    /// An optional input that is left out.
    pub(crate) const ABSENT: Self = Self(0);
}

pub(crate) fn int(name: &str, value: i64) -> Attribute {
    Attribute { name: name.to_owned(), int: Some(value), kind: 2, ..Attribute::default() }
}

pub(crate) fn ints(name: &str, values: &[i64]) -> Attribute {
    Attribute { name: name.to_owned(), ints: values.to_vec(), kind: 7, ..Attribute::default() }
}

pub(crate) fn float(name: &str, value: f32) -> Attribute {
    Attribute { name: name.to_owned(), float: Some(value), kind: 1, ..Attribute::default() }
}

pub(crate) fn text(name: &str, value: &str) -> Attribute {
    Attribute { name: name.to_owned(), text: Some(value.into()), kind: 3, ..Attribute::default() }
}

fn outline(graph: &Path) -> io::Result<proto::ModelOutline> {
    Ok(Message::decode(&std::fs::read(graph)?[..])?)
}

/// Whether we wrote the graph.
pub(crate) fn is_ours(graph: &Path) -> bool {
    outline(graph).is_ok_and(|model| model.producer_name == PRODUCER)
}

/// The files that hold the tensors that a graph keeps outside itself.
pub(crate) fn external_files(graph: &Path) -> io::Result<BTreeSet<String>> {
    let places = outline(graph)?.graph.into_iter().flat_map(|graph| graph.initializer);
    let places = places.flat_map(|tensor| tensor.external_data);
    Ok(places.filter(|entry| entry.key == "location").map(|entry| entry.value).collect())
}

/// Methods take `&self` so that calls nest like the formula that they build.
pub(crate) struct Graph {
    path: PathBuf,
    /// What [`Self::floats`] and [`Self::scalar`] store.
    pub(crate) float: Element,
    names: RefCell<Vec<String>>,
    body: RefCell<proto::Graph>,
    storage: Storage,
    shared: RefCell<HashMap<String, Value>>,
    /// Large tensors go here as they come. A failure is kept until [`Self::save`].
    data_file: Option<RefCell<io::Result<File>>>,
}

impl Graph {
    pub(crate) fn new(path: &Path, float: Element, storage: Storage) -> Self {
        Self {
            path: path.to_owned(),
            float,
            names: RefCell::new(vec![String::new()]),
            body: RefCell::new(proto::Graph { name: "emb-gam".to_owned(), ..Default::default() }),
            storage,
            shared: RefCell::default(),
            data_file: (storage == Storage::Beside)
                .then(|| RefCell::new(File::create(data_path(path)))),
        }
    }

    /// A dimension is a number, or a name for a size that varies.
    pub(crate) fn input(&self, name: &str, element: Element, shape: &[&str]) -> Value {
        self.body.borrow_mut().input.push(value_info(name, element, shape));
        self.named(name.to_owned())
    }

    pub(crate) fn output(&self, name: &str, value: Value, shape: &[&str]) {
        let output = self.cast(value, Element::F32);
        name.clone_into(&mut self.names.borrow_mut()[output.0]);
        let mut body = self.body.borrow_mut();
        body.node.last_mut().expect("the cast was just added").output = vec![name.to_owned()];
        body.output.push(value_info(name, Element::F32, shape));
    }

    /// The value of that name, which is made only the first time.
    pub(crate) fn shared(&self, name: String, make: impl FnOnce() -> Value) -> Value {
        let known = self.shared.borrow().get(&name).copied();
        let value = known.unwrap_or_else(make);
        self.shared.borrow_mut().insert(name, value);
        value
    }

    /// `operator` is a standard one, or `domain:Name`.
    pub(crate) fn op(&self, operator: &str, inputs: &[Value]) -> Value {
        self.op_with(operator, inputs, [])
    }

    pub(crate) fn op_with<const A: usize>(
        &self,
        operator: &str,
        inputs: &[Value],
        attributes: [Attribute; A],
    ) -> Value {
        let [output] = self.op_outputs(operator, inputs, attributes);
        output
    }

    pub(crate) fn op_outputs<const A: usize, const N: usize>(
        &self,
        operator: &str,
        inputs: &[Value],
        attributes: [Attribute; A],
    ) -> [Value; N] {
        let (domain, name) = operator.split_once(':').unwrap_or(("", operator));
        let outputs = [(); N].map(|()| self.fresh(name));
        self.body.borrow_mut().node.push(proto::Node {
            input: inputs.iter().map(|&value| self.name(value)).collect(),
            output: outputs.iter().map(|&value| self.name(value)).collect(),
            op_type: name.to_owned(),
            attribute: attributes.into(),
            domain: domain.to_owned(),
        });
        outputs
    }

    pub(crate) fn add(&self, a: Value, b: Value) -> Value {
        self.op("Add", &[a, b])
    }

    pub(crate) fn sub(&self, a: Value, b: Value) -> Value {
        self.op("Sub", &[a, b])
    }

    pub(crate) fn mul(&self, a: Value, b: Value) -> Value {
        self.op("Mul", &[a, b])
    }

    pub(crate) fn div(&self, a: Value, b: Value) -> Value {
        self.op("Div", &[a, b])
    }

    pub(crate) fn cast(&self, value: Value, to: Element) -> Value {
        self.op_with("Cast", &[value], [int("to", to as i64)])
    }

    pub(crate) fn reshape(&self, value: Value, shape: &[i64]) -> Value {
        self.op("Reshape", &[value, self.integers(shape)])
    }

    pub(crate) fn transpose(&self, value: Value, order: &[i64]) -> Value {
        self.op_with("Transpose", &[value], [ints("perm", order)])
    }

    pub(crate) fn concat(&self, values: &[Value], axis: i64) -> Value {
        self.op_with("Concat", values, [int("axis", axis)])
    }

    /// The two halves of the last axis.
    pub(crate) fn split(&self, value: Value) -> [Value; 2] {
        self.op_outputs("Split", &[value], [int("axis", -1), int("num_outputs", 2)])
    }

    /// 0, 1, … up to `count`.
    pub(crate) fn range(&self, count: Value) -> Value {
        self.op("Range", &[self.integer(0), count, self.integer(1)])
    }

    /// Reduces the last axis to length 1, with an operator such as `ReduceMean`.
    pub(crate) fn reduce(&self, operator: &str, value: Value) -> Value {
        self.op(operator, &[value, self.integers(&[-1])])
    }

    pub(crate) fn integers(&self, values: &[i64]) -> Value {
        self.tensor(Element::I64, &[values.len()], values)
    }

    pub(crate) fn integer(&self, value: i64) -> Value {
        self.tensor(Element::I64, &[], &[value])
    }

    pub(crate) fn scalar(&self, value: f32) -> Value {
        self.floats(&[], &[value])
    }

    pub(crate) fn floats(&self, shape: &[usize], values: &[f32]) -> Value {
        match self.float {
            Element::F16 => self.halves(shape, values),
            _ => self.tensor(Element::F32, shape, values),
        }
    }

    pub(crate) fn halves(&self, shape: &[usize], values: &[f32]) -> Value {
        let mut halves = vec![f16::ZERO; values.len()];
        halves.convert_from_f32_slice(values);
        self.tensor(Element::F16, shape, halves.reinterpret_cast())
    }

    pub(crate) fn tensor<T: bytemuck::Pod>(
        &self,
        element: Element,
        shape: &[usize],
        values: &[T],
    ) -> Value {
        let (value, bytes) = (self.fresh("constant"), bytemuck::cast_slice(values));
        let mut tensor = proto::Tensor {
            dims: shape.iter().map(|&size| size as i64).collect(),
            data_type: element as i32,
            name: self.name(value),
            ..Default::default()
        };
        match self.data_file.as_ref().filter(|_| bytes.len() >= SMALLEST_EXTERNAL) {
            None if self.storage == Storage::Nowhere => {}
            None => tensor.raw_data = bytes.to_vec(),
            Some(data_file) => {
                let mut data_file = data_file.borrow_mut();
                match data_file.as_mut().map(|file| append(file, &self.path, bytes)) {
                    Ok(Ok(place)) => (tensor.external_data, tensor.data_location) = (place, 1),
                    Ok(Err(error)) => *data_file = Err(error),
                    Err(_) => {}
                }
            }
        }
        self.body.borrow_mut().initializer.push(tensor);
        value
    }

    pub(crate) fn save(self) -> io::Result<()> {
        if self.storage == Storage::Nowhere {
            return Ok(());
        }
        if let Some(data_file) = self.data_file {
            data_file.into_inner()?.sync_all()?;
        }
        let graph = self.body.into_inner();
        let domains: BTreeSet<String> = graph.node.iter().map(|node| node.domain.clone()).collect();
        let import = |domain: String| proto::OperatorSet {
            version: if domain.is_empty() { OPSET } else { 1 },
            domain,
        };
        let model = proto::Model {
            ir_version: 8,
            producer_name: PRODUCER.to_owned(),
            opset_import: domains.into_iter().map(import).collect(),
            graph: Some(graph),
        };
        let mut file = File::create(&self.path)?;
        file.write_all(&model.encode_to_vec())?;
        file.sync_all()
    }

    fn fresh(&self, hint: &str) -> Value {
        let number = self.names.borrow().len();
        self.named(format!("{hint}_{number}"))
    }

    fn named(&self, name: String) -> Value {
        let mut names = self.names.borrow_mut();
        names.push(name);
        Value(names.len() - 1)
    }

    fn name(&self, value: Value) -> String {
        self.names.borrow()[value.0].clone()
    }
}

pub(crate) fn data_path(graph: &Path) -> PathBuf {
    graph.with_added_extension("data")
}

fn append(file: &mut File, graph: &Path, bytes: &[u8]) -> io::Result<Vec<proto::Entry>> {
    let offset = file.stream_position()?.next_multiple_of(PAGE);
    file.seek(SeekFrom::Start(offset))?;
    file.write_all(bytes)?;
    let location = data_path(graph).file_name().unwrap_or_default().display().to_string();
    let place = [
        ("location", location),
        ("offset", offset.to_string()),
        ("length", bytes.len().to_string()),
    ];
    Ok(place.map(|(key, value)| proto::Entry { key: key.to_owned(), value }).into())
}

fn value_info(name: &str, element: Element, shape: &[&str]) -> proto::ValueInfo {
    let dimension = |text: &&str| {
        let size = text.parse().ok();
        proto::Dimension { size, name: size.is_none().then(|| (*text).to_owned()) }
    };
    let shape = Some(proto::Shape { dim: shape.iter().map(dimension).collect() });
    let tensor_type = Some(proto::TensorType { elem_type: element as i32, shape });
    proto::ValueInfo { name: name.to_owned(), kind: Some(proto::Type { tensor_type }) }
}
