//! Macros that declare what `tenfold.h` has. For the tests, each also describes it in C.

macro_rules! handles {
    ($($name:ident),*) => {$(
        #[repr(C)]
        pub struct $name([u8; 0]);
        #[cfg(test)]
        spelled!($name => stringify!($name));
    )*};
}

/// Each list counts from 0.
macro_rules! constants {
    ($([$($name:ident),*])*) => {
        $(constants!(@list 0; $($name)*);)*
        #[cfg(test)]
        const CONSTANTS: &[(&str, i32)] = &[$($((stringify!($name), $name)),*),*];
    };
    (@list $value:expr;) => {};
    (@list $value:expr; $first:ident $($rest:ident)*) => {
        pub const $first: i32 = $value;
        constants!(@list $first + 1; $($rest)*);
    };
}

macro_rules! structs {
    ($($name:ident { $($field:ident: $type:ty,)* })*) => {
        $(
            #[derive(Clone, Copy)]
            #[repr(C)]
            pub struct $name { $(pub $field: $type),* }

            /// All zeros, which the library reads as defaults. `size` is still to be set.
            impl Default for $name {
                fn default() -> Self {
                    // SAFETY: every field is a number, a raw pointer or an optional function.
                    unsafe { std::mem::zeroed() }
                }
            }
            #[cfg(test)]
            spelled!($name => stringify!($name));
        )*

        #[cfg(test)]
        fn facts_of_structs() -> Vec<String> {
            let mut facts = Vec::new();
            $(
                let (name, value) = (stringify!($name), $name::default());
                facts.push(format!("sizeof({name}) == {}", std::mem::size_of::<$name>()));
                $(facts.push(tests::field(name, stringify!($field), &value, &value.$field));)*
            )*
            facts
        }
    };
}

macro_rules! functions {
    ($(fn $name:ident($($argument:ident: $type:ty),*) -> $result:ty;)*) => {
        extern "C" { $(pub fn $name($($argument: $type),*) -> $result;)* }

        #[cfg(test)]
        fn facts_of_functions() -> Vec<String> {
            use tests::{function, Spelled};
            vec![$(function(stringify!($name), <$result>::in_c(), &[$(<$type>::in_c()),*])),*]
        }
    };
}

#[cfg(test)]
macro_rules! spelled {
    ($($type:ty => $text:expr),*) => {$(
        impl crate::sys::tests::Spelled for $type {
            fn in_c() -> String {
                $text.into()
            }
        }
    )*};
}
