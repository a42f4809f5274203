//! The sinks that take one file each.

use flumen_core::component::{SinkSettings, Type};

/// Declares each module, and lists its type.
macro_rules! sinks {
    ($($module:ident::$settings:ident,)*) => {
        $(pub mod $module;)*

        pub fn types() -> Vec<Type<dyn SinkSettings>> {
            vec![$(Type::sink::<$module::$settings>()),*]
        }
    };
}

sinks! {
    logger::Logger,
    null::Null,
}
