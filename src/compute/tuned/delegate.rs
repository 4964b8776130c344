//! Passing a backend's operations on to Flex.

/// Implements each of the `[names]` with these argument types by Flex's function of the same name.
macro_rules! delegate {
    ($([$($name:ident)*] $types:tt -> $output:ty;)*) => {
        $($(delegate!(@name $name $types $output, [a b c d e f g] []);)*)*
    };
    // Gives the first type the first name that is left.
    (@name $name:ident ($type:ty $(, $types:ty)*) $output:ty, [$next:ident $($free:ident)*] [$($named:tt)*]) => {
        delegate!(@name $name ($($types),*) $output, [$($free)*] [$($named)* $next: $type,]);
    };
    (@name $name:ident () $output:ty, $free:tt [$($argument:ident: $type:ty,)*]) => {
        fn $name($($argument: $type),*) -> $output {
            Flex::$name($($argument),*)
        }
    };
}

pub(super) use delegate;
