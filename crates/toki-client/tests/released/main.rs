//! Uses every stable item by its released name, as a program written for that release does.
//!
//! These tests stop compiling if an item is removed or changes its type, if a struct gains a field, or
//! if an enum gains a variant. Add to them at each release, and never change what is here.

#![allow(deprecated, reason = "released programs use the released names")]
#![allow(dead_code, reason = "most of these functions are checked by compiling them")]

/// Checks that each struct has exactly these fields, in a pattern and in a literal.
macro_rules! structs {
    ($($type:ident { $($field:ident: $field_type:ty),+ $(,)? })+) => {$(
        const _: fn($type) -> $type = |$type { $($field),+ }| {
            $(let $field: $field_type = $field;)+
            $type { $($field),+ }
        };
    )+};
}

/// Checks that each enum has exactly these unit variants, and that they can be imported.
macro_rules! enums {
    ($($type:ident { $($variant:ident),+ $(,)? })+) => {$(
        const _: fn($type) -> $type = |value| {
            use $type::{$($variant),+};
            match value {
                $($type::$variant => $variant,)+
            }
        };
    )+};
}

/// Checks enums as `enums!` does, and tests that each variant keeps its word.
macro_rules! word_enums {
    ($($type:ident { $($variant:ident = $word:literal),+ $(,)? })+) => {
        enums! { $($type { $($variant),+ })+ }
        implement! { (Copy + Debug + Display + FromStr + Hash + Ord + Json): [$($type),+] }

        #[test]
        fn variants_keep_their_words() {
            $(assert_eq!($type::ALL, [$($type::$variant),+]);
            $(assert_eq!($type::$variant.as_str(), $word);)+)+
        }
    };
}

/// Checks that each type has these functions. `this` stands for `self`.
macro_rules! functions {
    ($($type:ident { $(fn $name:ident($($arg:ident: $arg_type:ty),* $(,)?) $(-> $result:ty)?;)+ })+) => {$($(
        #[allow(clippy::extra_unused_lifetimes, reason = "only some signatures use it")]
        const _: () = {
            fn call<'a>($($arg: $arg_type),*) $(-> $result)? {
                $type::$name($($arg),*)
            }
        };
    )+)+};
}

/// Checks that each type has these `async` functions.
macro_rules! async_functions {
    ($($type:ident { $(fn $name:ident($($arg:ident: $arg_type:ty),* $(,)?) -> $result:ty;)+ })+) => {$($(
        const _: () = {
            async fn call($($arg: $arg_type),*) -> $result {
                $type::$name($($arg),*).await
            }
        };
    )+)+};
}

/// Checks that the types in each list implement the traits before it, and can cross threads.
macro_rules! implement {
    ($(($($traits:tt)+): [$($type:ty),+ $(,)?])+) => {$(
        const _: () = {
            const fn check<T: Send + Sync + $($traits)+>() {}
            $(check::<$type>();)+
        };
    )+};
}

mod client;
mod model;
mod wire;

/// A type that can be written as JSON and read back.
trait Json: serde::Serialize + serde::de::DeserializeOwned {}

impl<T: serde::Serialize + serde::de::DeserializeOwned> Json for T {}
