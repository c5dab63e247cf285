//! The types of elements, and single numbers of any of them.

use crate::{sys, DType};

/// A type that views may hold.
///
/// Implement it for another crate's field or float to reduce its slices in place.
///
/// # Safety
///
/// The type must have the size and the representation of `DTYPE`, at least the alignment of its
/// words, and no bit pattern of `DTYPE` that it forbids.
pub unsafe trait Element: Copy + Send + Sync {
    /// What the library takes it for.
    const DTYPE: DType;
}

macro_rules! elements {
    ($($type:ty => $dtype:ident),*) => {$(
        // SAFETY: these are the types that each `DType` is defined as.
        unsafe impl Element for $type {
            const DTYPE: DType = DType::$dtype;
        }
    )*};
}
elements!(bool => Bool, i8 => Int8, i16 => Int16, i32 => Int32, i64 => Int64);
elements!(u8 => Uint8, u16 => Uint16, u32 => Uint32, u64 => Uint64, f32 => Float32, f64 => Float64);

macro_rules! stored {
    ($($(#[$doc:meta])* $name:ident($words:ty);)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq)]
        #[repr(transparent)]
        pub struct $name(pub $words);
        elements!($name => $name);
    )*};
}
stored! {
    /// The bits of a float8 with no infinity.
    Float8E4m3fn(u8);
    /// The bits of a float8 with five for its exponent.
    Float8E5m2(u8);
    /// The bits of an IEEE half.
    Float16(u16);
    /// The upper half of an `f32`'s bits.
    Bfloat16(u16);
    /// The real part, then the imaginary.
    Complex64([f32; 2]);
    /// The real part, then the imaginary.
    Complex128([f64; 2]);
    /// Modulo 0x7f000001, in Montgomery form.
    KoalaBear(u32);
    /// Modulo 0x78000001, in Montgomery form.
    BabyBear(u32);
    /// Modulo 2^31 - 1.
    Mersenne31(u32);
    /// Modulo 2^64 - 2^32 + 1.
    Goldilocks(u64);
    /// With X^4 = 3, from the lowest coefficient.
    KoalaBear4([u32; 4]);
    /// With X^4 = 11, from the lowest coefficient.
    BabyBear4([u32; 4]);
    /// With i^2 = -1.
    Cm31([u32; 2]);
    /// With u^2 = 2 + i: the coefficients of 1, i, u and iu.
    Qm31([u32; 4]);
    /// With X^2 = 7.
    Goldilocks2([u64; 2]);
}

impl DType {
    /// The words of an element, in which the library counts an extension field's strides.
    pub(crate) fn degree(self) -> usize {
        match self {
            Self::KoalaBear4 | Self::BabyBear4 | Self::Qm31 => 4,
            Self::Cm31 | Self::Goldilocks2 => 2,
            _ => 1,
        }
    }
}

/// A number that is converted to the type that it meets. An integer enters a field by its value.
#[derive(Clone, Copy)]
pub struct Scalar(pub(crate) sys::tenfold_scalar);

macro_rules! scalars {
    ($($type:ty),* => $kind:ident, |$raw:ident, $x:ident| $fill:expr) => {$(
        impl From<$type> for Scalar {
            #[allow(clippy::useless_conversion)] // Some of the types need it.
            fn from($x: $type) -> Self {
                let mut $raw = sys::tenfold_scalar { kind: sys::$kind, ..Default::default() };
                $fill;
                Self($raw)
            }
        }
    )*};
}
scalars!(f32, f64 => TENFOLD_REAL, |raw, x| raw.real = x.into());
scalars!(i32, u32, i64 => TENFOLD_INTEGER, |raw, x| raw.integer = x.into());
scalars!(u64 => TENFOLD_UNSIGNED, |raw, x| raw.integer = x as i64);
scalars!(Complex64, Complex128 => TENFOLD_COMPLEX, |raw, x| [raw.real, raw.imag] = x.0.map(f64::from));
scalars!(KoalaBear, BabyBear, Mersenne31, Goldilocks => TENFOLD_WORDS,
    |raw, x| (raw.field, raw.words) = (dtype_of(x), words_of(&[x.0])));
scalars!(KoalaBear4, BabyBear4, Cm31, Qm31, Goldilocks2 => TENFOLD_WORDS,
    |raw, x| (raw.field, raw.words) = (dtype_of(x), words_of(&x.0)));

fn dtype_of<T: Element>(_: T) -> i32 {
    T::DTYPE as i32
}

fn words_of<Word: Copy + Into<u64>>(given: &[Word]) -> [u64; 4] {
    std::array::from_fn(|i| given.get(i).map_or(0, |&word| word.into()))
}
