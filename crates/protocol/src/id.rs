use std::{fmt, str::FromStr};

use crate::text::{as_text, quoted};

macro_rules! ids {
    ($($name:ident: $description:literal,)*) => {$(
        /// Written as 16 hexadecimal digits. The number is signed because SQL's `BIGINT` is.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub i64);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
                write!(f, "{:016x}", self.0)
            }
        }

        impl FromStr for $name {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                let number = u64::from_str_radix(text, 16).ok().filter(|_| text.len() == 16);
                number.map(|number| Self(number.cast_signed())).ok_or_else(|| {
                    format!("{} is not {}, which has 16 hexadecimal digits", quoted(text), $description)
                })
            }
        }

        as_text!($name, $description, "34a8c1f07b2e9d55");
    )*};
}

ids! {
    ArrayId: "an array's id",
    JobId: "a job's id",
    NodeId: "a node's id",
    SliceId: "a slice's id",
    TokenId: "a token's id",
    UserId: "a user's id",
}

/// A BLAKE3 hash: of an array's bytes, of a certificate or of a secret.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Digest(pub blake3::Hash);

impl Digest {
    pub fn of(bytes: &[u8]) -> Self {
        Self(blake3::hash(bytes))
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl FromStr for Digest {
    type Err = blake3::HexError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.parse().map(Self)
    }
}

as_text!(Digest, "a BLAKE3 hash", "af1349b9f5f9a1a6a0404dea36dcc9499bcb25c9adc112b7cc9a93cae41f3262");
