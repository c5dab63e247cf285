//! The library's enumerations.

use crate::sys::*;

macro_rules! enumeration {
    ($(#[$doc:meta])* $name:ident { $($variant:ident = $value:ident),* $(,)? }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[repr(i32)]
        #[non_exhaustive]
        #[allow(missing_docs)]
        pub enum $name { $($variant = $value),* }

        impl TryFrom<i32> for $name {
            type Error = i32;
            fn try_from(value: i32) -> Result<Self, i32> {
                [$(Self::$variant),*].into_iter().find(|&each| each as i32 == value).ok_or(value)
            }
        }
    };
}

enumeration! {
    /// Why a call failed.
    Code {
        InvalidArgument = TENFOLD_ERROR_INVALID_ARGUMENT, InvalidType = TENFOLD_ERROR_INVALID_TYPE,
        Unsupported = TENFOLD_ERROR_UNSUPPORTED, BufferTooSmall = TENFOLD_ERROR_BUFFER_TOO_SMALL,
        Overlap = TENFOLD_ERROR_OVERLAP, NotAtomic = TENFOLD_ERROR_NOT_ATOMIC,
        LimitExceeded = TENFOLD_ERROR_LIMIT_EXCEEDED, InvalidState = TENFOLD_ERROR_INVALID_STATE,
        Unavailable = TENFOLD_ERROR_UNAVAILABLE, CompileFailed = TENFOLD_ERROR_COMPILE_FAILED,
        OutOfMemory = TENFOLD_ERROR_OUT_OF_MEMORY, DeviceFailed = TENFOLD_ERROR_DEVICE_FAILED,
        Internal = TENFOLD_ERROR_INTERNAL
    }
}

enumeration! {
    /// The type of an element.
    DType {
        Bool = TENFOLD_BOOL, Int8 = TENFOLD_INT8, Int16 = TENFOLD_INT16, Int32 = TENFOLD_INT32,
        Int64 = TENFOLD_INT64, Uint8 = TENFOLD_UINT8, Uint16 = TENFOLD_UINT16,
        Uint32 = TENFOLD_UINT32, Uint64 = TENFOLD_UINT64, Float8E4m3fn = TENFOLD_FLOAT8_E4M3FN,
        Float8E5m2 = TENFOLD_FLOAT8_E5M2, Float16 = TENFOLD_FLOAT16, Bfloat16 = TENFOLD_BFLOAT16,
        Float32 = TENFOLD_FLOAT32, Float64 = TENFOLD_FLOAT64, Complex64 = TENFOLD_COMPLEX64,
        Complex128 = TENFOLD_COMPLEX128, KoalaBear = TENFOLD_KOALABEAR, BabyBear = TENFOLD_BABYBEAR,
        Mersenne31 = TENFOLD_MERSENNE31, Goldilocks = TENFOLD_GOLDILOCKS,
        KoalaBear4 = TENFOLD_KOALABEAR4, BabyBear4 = TENFOLD_BABYBEAR4, Cm31 = TENFOLD_CM31,
        Qm31 = TENFOLD_QM31, Goldilocks2 = TENFOLD_GOLDILOCKS2
    }
}

enumeration! {
    /// What a reduction works out. The last four have two results, in the order of their names.
    Op {
        Sum = TENFOLD_SUM, Prod = TENFOLD_PROD, Min = TENFOLD_MIN, Max = TENFOLD_MAX,
        Mean = TENFOLD_MEAN, Argmin = TENFOLD_ARGMIN, Argmax = TENFOLD_ARGMAX, Any = TENFOLD_ANY,
        All = TENFOLD_ALL, CountNonzero = TENFOLD_COUNT_NONZERO, Var = TENFOLD_VAR,
        Std = TENFOLD_STD, VectorNorm = TENFOLD_VECTOR_NORM, Logsumexp = TENFOLD_LOGSUMEXP,
        Vecdot = TENFOLD_VECDOT, Minmax = TENFOLD_MINMAX, VarMean = TENFOLD_VAR_MEAN,
        MinWithIndex = TENFOLD_MIN_WITH_INDEX, MaxWithIndex = TENFOLD_MAX_WITH_INDEX
    }
}

enumeration! {
    /// A function of elements, for [`Expr::apply`](crate::Expr::apply).
    Function {
        Identity = TENFOLD_FN_IDENTITY, Negative = TENFOLD_FN_NEGATIVE,
        Absolute = TENFOLD_FN_ABSOLUTE, Square = TENFOLD_FN_SQUARE,
        Reciprocal = TENFOLD_FN_RECIPROCAL, Sqrt = TENFOLD_FN_SQRT, Exp = TENFOLD_FN_EXP,
        Exp2 = TENFOLD_FN_EXP2, Expm1 = TENFOLD_FN_EXPM1, Log = TENFOLD_FN_LOG,
        Log2 = TENFOLD_FN_LOG2, Log10 = TENFOLD_FN_LOG10, Log1p = TENFOLD_FN_LOG1P,
        Sin = TENFOLD_FN_SIN, Cos = TENFOLD_FN_COS, Tan = TENFOLD_FN_TAN, Sinh = TENFOLD_FN_SINH,
        Cosh = TENFOLD_FN_COSH, Tanh = TENFOLD_FN_TANH, Arcsin = TENFOLD_FN_ARCSIN,
        Arccos = TENFOLD_FN_ARCCOS, Arctan = TENFOLD_FN_ARCTAN, Arcsinh = TENFOLD_FN_ARCSINH,
        Arccosh = TENFOLD_FN_ARCCOSH, Arctanh = TENFOLD_FN_ARCTANH, Erf = TENFOLD_FN_ERF,
        Ceil = TENFOLD_FN_CEIL, Floor = TENFOLD_FN_FLOOR, Trunc = TENFOLD_FN_TRUNC,
        Rint = TENFOLD_FN_RINT, Sign = TENFOLD_FN_SIGN, Relu = TENFOLD_FN_RELU,
        Sigmoid = TENFOLD_FN_SIGMOID, Mish = TENFOLD_FN_MISH, Swish = TENFOLD_FN_SWISH,
        Softplus = TENFOLD_FN_SOFTPLUS, Softsign = TENFOLD_FN_SOFTSIGN,
        Conjugate = TENFOLD_FN_CONJUGATE, Real = TENFOLD_FN_REAL, Imag = TENFOLD_FN_IMAG,
        Isnan = TENFOLD_FN_ISNAN, Isinf = TENFOLD_FN_ISINF, Isfinite = TENFOLD_FN_ISFINITE,
        Invert = TENFOLD_FN_INVERT, Add = TENFOLD_FN_ADD, Subtract = TENFOLD_FN_SUBTRACT,
        Multiply = TENFOLD_FN_MULTIPLY, Divide = TENFOLD_FN_DIVIDE,
        FloorDivide = TENFOLD_FN_FLOOR_DIVIDE, Remainder = TENFOLD_FN_REMAINDER,
        Power = TENFOLD_FN_POWER, Arctan2 = TENFOLD_FN_ARCTAN2, Hypot = TENFOLD_FN_HYPOT,
        Copysign = TENFOLD_FN_COPYSIGN, Minimum = TENFOLD_FN_MINIMUM, Maximum = TENFOLD_FN_MAXIMUM,
        Equal = TENFOLD_FN_EQUAL, NotEqual = TENFOLD_FN_NOT_EQUAL, Less = TENFOLD_FN_LESS,
        LessEqual = TENFOLD_FN_LESS_EQUAL, Greater = TENFOLD_FN_GREATER,
        GreaterEqual = TENFOLD_FN_GREATER_EQUAL, BitwiseAnd = TENFOLD_FN_BITWISE_AND,
        BitwiseOr = TENFOLD_FN_BITWISE_OR, BitwiseXor = TENFOLD_FN_BITWISE_XOR,
        Where = TENFOLD_FN_WHERE
    }
}

enumeration! {
    /// How a quantile between two elements is found, as by NumPy's methods of these names.
    Interpolation {
        Linear = TENFOLD_LINEAR, Lower = TENFOLD_LOWER, Higher = TENFOLD_HIGHER,
        Nearest = TENFOLD_NEAREST, Midpoint = TENFOLD_MIDPOINT
    }
}
