//! Burn's `Config`, but with defaults that also hold in stored JSON, so that a config can gain fields.

/// Declares a config with `new` for its required fields, and `with_…` for those that have a default.
macro_rules! config {
    (
        $(#[$attribute:meta])*
        pub struct $name:ident {
            $($(#[$required_doc:meta])* pub $required:ident: $required_type:ty,)*
        } defaults {
            $($(#[$doc:meta])* pub $field:ident: $type:ty = $default:expr,)*
        }
    ) => {
        pastey::paste! {
            $(#[$attribute])*
            #[derive(Clone, serde::Serialize, serde::Deserialize)]
            #[non_exhaustive]
            pub struct $name {
                $($(#[$required_doc])* pub $required: $required_type,)*
                $(
                    $(#[$doc])*
                    #[doc = concat!("\n\nThe default is `", stringify!($default), "`.")]
                    #[serde(default = "" $name "::default_" $field)]
                    pub $field: $type,
                )*
            }

            impl $name {
                /// Creates the configuration from its required fields. All other fields get their defaults.
                #[allow(clippy::new_without_default)]
                pub fn new($($required: $required_type),*) -> Self {
                    Self { $($required,)* $($field: Self::[<default_ $field>](),)* }
                }

                $(
                    #[doc = concat!("Sets [`", stringify!($field), "`](Self::", stringify!($field), ").")]
                    pub fn [<with_ $field>](mut self, $field: $type) -> Self {
                        self.$field = $field;
                        self
                    }

                    fn [<default_ $field>]() -> $type {
                        $default
                    }
                )*
            }
        }

        impl burn::config::Config for $name {}

        impl std::fmt::Display for $name {
            fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                formatter.write_str(&burn::config::config_to_json(self))
            }
        }
    };
}

pub(crate) use config;
