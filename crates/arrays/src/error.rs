use std::io;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The user's file or options are at fault; the message says where, and what to do.
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    TooLarge(String),
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// Formats an [`Error::Invalid`].
macro_rules! invalid {
    ($($message:tt)*) => {
        $crate::Error::Invalid(format!($($message)*))
    };
}
pub(crate) use invalid;
