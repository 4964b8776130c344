//! The named tensors of a checkpoint.

use std::collections::BTreeMap;

use burn::{prelude::*, tensor::DType};

use crate::{
    Error, Result,
    error::check_shape,
    kernel::{Buffer, Matrices},
    optimizer::Parameter,
};

const MOMENTS: [&str; 2] = ["first_moment", "second_moment"];

#[derive(Default)]
pub(crate) struct Tensors(pub BTreeMap<String, TensorData>);

impl Tensors {
    /// Stores f64 as it is and every other type as f32, which holds the smaller ones exactly.
    pub fn put<B: Backend>(&mut self, name: String, tensor: &Matrices<B>, shape: &[usize]) -> Result<()> {
        let mut data = tensor.to_data();
        data.shape = shape.to_vec().into();
        let data = if data.dtype == DType::F64 { data } else { data.convert::<f32>() };
        check_finite(&name, &data)?;
        self.0.insert(name, data);
        Ok(())
    }

    /// A parameter's value under `name`, and its moments, if it has any, under names below that.
    pub fn put_parameter<B: Backend>(&mut self, name: &str, parameter: &Parameter<B>, shape: &[usize]) -> Result<()> {
        self.put(name.into(), parameter.value.get(), shape)?;
        for (suffix, moment) in MOMENTS.iter().zip([&parameter.moments.first, &parameter.moments.second]) {
            moment
                .peek()
                .filter(|_| parameter.updates > 0)
                .map(|moment| self.put(format!("{name}.{suffix}"), moment, shape))
                .transpose()?;
        }
        Ok(())
    }

    pub fn take_data(&mut self, name: &str) -> Result<TensorData> {
        self.0.remove(name).ok_or_else(|| Error::invalid(format!("the tensor `{name}`"), "missing", "present"))
    }

    /// The tensor `name`, which must have `shape`, laid out and placed like `like`.
    pub fn take<B: Backend>(&mut self, name: &str, shape: &[usize], like: &Matrices<B>) -> Result<Buffer<B>> {
        let mut data = self.take_data(name)?;
        check_shape(format_args!("the tensor `{name}`"), shape, &data.shape)?;
        data.shape = like.shape();
        let data = data.convert_dtype(like.dtype());
        check_finite(name, &data)?;
        Ok(Tensor::from_data(data, (&like.device(), like.dtype())).into())
    }

    /// The inverse of [`put_parameter`](Self::put_parameter), for a parameter with so many updates.
    pub fn take_parameter<B: Backend>(
        &mut self,
        name: &str,
        shape: &[usize],
        updates: u64,
        like: &Matrices<B>,
    ) -> Result<Parameter<B>> {
        let mut parameter = Parameter { value: self.take(name, shape, like)?, updates, ..Parameter::default() };
        if updates > 0 {
            parameter.moments.first = self.take(&format!("{name}.{}", MOMENTS[0]), shape, like)?;
            parameter.moments.second = self.take(&format!("{name}.{}", MOMENTS[1]), shape, like)?;
        }
        Ok(parameter)
    }

    /// An error if any tensor was not taken.
    pub fn finish(&self) -> Result<()> {
        self.0
            .keys()
            .next()
            .map_or(Ok(()), |name| Err(Error::invalid(format!("the tensor `{name}`"), "extra", "left out")))
    }
}

fn check_finite(name: &str, data: &TensorData) -> Result<()> {
    let bad = data.iter::<f64>().find(|value| !value.is_finite());
    bad.map_or(Ok(()), |value| Err(Error::invalid(format!("a value of the tensor `{name}`"), value, "finite")))
}
