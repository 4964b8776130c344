//! The named tensors of a checkpoint.

use std::collections::BTreeMap;

use burn::{prelude::*, tensor::DType};

use crate::{
    Error, Result,
    compute::{self, Buffer, Matrix},
    optim::optimizer::Parameter,
    support::error::{check_shape, size_of_shape},
};

const MOMENTS: [&str; 2] = ["first_moment", "second_moment"];

#[derive(Default)]
pub(crate) struct Tensors(pub BTreeMap<String, TensorData>);

impl Tensors {
    /// Stores f64 as it is and every other type as f32, which holds the smaller ones exactly.
    #[inline(never)]
    pub fn put<B: Backend>(&mut self, name: String, tensor: &Matrix<B>, shape: &[usize]) -> Result<()> {
        let mut data = compute::to_data(tensor.clone());
        data.shape = shape.to_vec().into();
        let data = if data.dtype == DType::F64 { data } else { data.convert::<f32>() };
        check_finite(&name, &data)?;
        self.0.insert(name, data);
        Ok(())
    }

    /// Stores a parameter's value as `name`, and any moments as `name.first_moment` and `name.second_moment`.
    pub fn put_parameter<B: Backend>(&mut self, name: &str, parameter: &Parameter<B>, shape: &[usize]) -> Result<()> {
        self.put(name.into(), parameter.value.get(), shape)?;
        for (suffix, moment) in MOMENTS.iter().zip([&parameter.moments.first, &parameter.moments.second]) {
            if parameter.updates > 0
                && let Some(moment) = moment.peek()
            {
                self.put(format!("{name}.{suffix}"), moment, shape)?;
            }
        }
        Ok(())
    }

    pub fn put_bytes(&mut self, name: String, bytes: Vec<u8>) {
        let length = bytes.len();
        self.0.insert(name, TensorData::new(bytes, [length]));
    }

    /// Removes and returns the values of `name`, which must have `shape` and be finite as `dtype`.
    pub fn take_checked(&mut self, name: &str, shape: &[usize], dtype: DType) -> Result<TensorData> {
        let what = format!("the tensor `{name}`");
        let data = self.0.remove(name).ok_or_else(|| Error::other(format!("{what} is missing")))?;
        check_shape(what, shape, &data.shape)?;
        let data = data.convert_dtype(dtype);
        check_finite(name, &data).map(|()| data)
    }

    /// Removes the tensor `name`, which must be stored with `shape`, and returns it reshaped to `dims`.
    pub fn take<B: Backend, const D: usize>(
        &mut self,
        name: &str,
        shape: &[usize],
        dims: [usize; D],
        (device, dtype): (&B::Device, DType),
    ) -> Result<Tensor<B, D>> {
        let mut data = self.take_checked(name, shape, dtype)?;
        data.shape = dims.into();
        Ok(Tensor::from_data(data, (device, dtype)))
    }

    /// The inverse of [`put_parameter`](Self::put_parameter), for a parameter that has had `updates` updates.
    pub fn take_parameter<B: Backend>(
        &mut self,
        name: &str,
        shape: &[usize],
        updates: u64,
        (device, dtype): (&B::Device, DType),
    ) -> Result<Parameter<B>> {
        let (columns, rows) = shape.split_last().map_or((1, 1), |(last, others)| (*last, size_of_shape(others)));
        let mut take = |name: &str| self.take::<B, 2>(name, shape, [rows, columns], (device, dtype)).map(Buffer::from);
        let mut parameter = Parameter { value: take(name)?, updates, ..Parameter::default() };
        if updates > 0 {
            parameter.moments.first = take(&format!("{name}.{}", MOMENTS[0]))?;
            parameter.moments.second = take(&format!("{name}.{}", MOMENTS[1]))?;
        }
        Ok(parameter)
    }

    /// An error if any tensor was not taken.
    pub fn finish(&self) -> Result<()> {
        match self.0.keys().next() {
            Some(name) => Err(Error::other(format!("the tensor `{name}` is extra: the model has no place for it"))),
            None => Ok(()),
        }
    }
}

fn check_finite(name: &str, data: &TensorData) -> Result<()> {
    // Burn's iterator converts value by value, which is many times slower.
    if data.as_slice::<f32>().is_ok_and(|values| values.iter().fold(true, |all, value| all & value.is_finite())) {
        return Ok(());
    }
    match data.iter::<f64>().find(|value| !value.is_finite()) {
        Some(value) => Err(Error::invalid(format!("a value of the tensor `{name}`"), value, "finite")),
        None => Ok(()),
    }
}
