//! The element types that samples are stored in.

/// A type in which samples are kept until their batch is made: `u8`, `f32` or `f64`.
pub trait Number: Copy + Send + Sync + Into<f64> + 'static + Stored {}

/// Erases the element type. It is not exported, so that no other type can be a [`Number`].
pub trait Stored: Sized {
    fn into_owned(values: Vec<Self>) -> Owned;
    fn as_borrowed(values: &[Self]) -> Borrowed<'_>;
}

#[derive(Debug)]
pub enum Owned {
    U8(Vec<u8>),
    F32(Vec<f32>),
    F64(Vec<f64>),
}

#[derive(Clone, Copy, Debug)]
pub enum Borrowed<'a> {
    U8(&'a [u8]),
    F32(&'a [f32]),
    F64(&'a [f64]),
    /// A one-hot row, which is not stored.
    Class {
        index: usize,
        count: usize,
    },
}

macro_rules! number {
    ($($kind:ty => $variant:ident),*) => {$(
        impl Number for $kind {}

        impl Stored for $kind {
            fn into_owned(values: Vec<Self>) -> Owned {
                Owned::$variant(values)
            }

            fn as_borrowed(values: &[Self]) -> Borrowed<'_> {
                Borrowed::$variant(values)
            }
        }
    )*};
}

number!(u8 => U8, f32 => F32, f64 => F64);
