//! The types of kernels' parameters. Drivers report a typedef by its own name, so the compiler is asked.

use std::fmt::{self, Write};

use strum::VariantArray;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Type {
    Numbers {
        scalar: Scalar,
        lanes: usize,
    },
    /// A struct, a union, an array or `void`: only its size can be checked, if it has one.
    Opaque {
        size: Option<usize>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumString, VariantArray)]
#[strum(serialize_all = "lowercase")]
pub enum Scalar {
    #[strum(to_string = "char", serialize = "signed char")]
    Char,
    #[strum(to_string = "uchar", serialize = "unsigned char")]
    Uchar,
    Short,
    #[strum(to_string = "ushort", serialize = "unsigned short")]
    Ushort,
    Int,
    #[strum(to_string = "uint", serialize = "unsigned int")]
    Uint,
    Long,
    #[strum(to_string = "ulong", serialize = "unsigned long")]
    Ulong,
    Half,
    Float,
    Double,
}

const LANES: [usize; 6] = [1, 2, 3, 4, 8, 16];

/// The kernel that [`probe`] adds. Its one argument takes two `uint`s for each type.
pub const PROBE_KERNEL: &str = "oclave_probe_types";

impl Type {
    /// The type that OpenCL C itself calls `name`.
    pub fn built_in(name: &str) -> Option<Self> {
        if name == "void" {
            return Some(Self::Opaque { size: None });
        }
        let (scalar, lanes) = name.split_at(name.find(|c: char| c.is_ascii_digit()).unwrap_or(name.len()));
        let lanes = if lanes.is_empty() { 1 } else { lanes.parse().ok().filter(|lanes| LANES[1..].contains(lanes))? };
        Some(Self::Numbers { scalar: scalar.parse().ok()?, lanes })
    }

    /// Reads what [`PROBE_KERNEL`] wrote for one type.
    pub fn probed([size, code]: [u32; 2]) -> Self {
        let size = Some(size as usize);
        numeric_types().nth(code as usize).filter(|found| found.size() == size).unwrap_or(Self::Opaque { size })
    }

    pub fn size(self) -> Option<usize> {
        match self {
            Self::Numbers { scalar, lanes } => Some(scalar.size() * lanes.next_power_of_two()),
            Self::Opaque { size } => size,
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Numbers { scalar, lanes: 1 } => scalar.fmt(f),
            Self::Numbers { scalar, lanes } => write!(f, "{scalar}{lanes}"),
            Self::Opaque { size: Some(size) } => write!(f, "{size} bytes"),
            Self::Opaque { size: None } => f.write_str("no size"),
        }
    }
}

impl Scalar {
    pub fn size(self) -> usize {
        match self {
            Self::Char | Self::Uchar => 1,
            Self::Short | Self::Ushort | Self::Half => 2,
            Self::Int | Self::Uint | Self::Float => 4,
            Self::Long | Self::Ulong | Self::Double => 8,
        }
    }
}

/// A type's code is its place here.
fn numeric_types() -> impl Iterator<Item = Type> {
    Scalar::VARIANTS.iter().flat_map(|&scalar| LANES.map(|lanes| Type::Numbers { scalar, lanes }))
}

/// `source` with a kernel added that tells what each of `types` is. It does not build if one has no size.
pub fn probe(source: &str, types: &[&str]) -> String {
    let mut text = format!("{source}\n\n");
    for extension in ["cl_khr_fp16", "cl_khr_fp64"] {
        _ = writeln!(text, "#ifdef {extension}\n#pragma OPENCL EXTENSION {extension} : enable\n#endif");
    }
    _ = writeln!(text, "__kernel void {PROBE_KERNEL}(__global unsigned int *oclave_found) {{");
    for name in types {
        _ = writeln!(text, "*oclave_found++ = sizeof({name});\n*oclave_found++ =");
        _ = writeln!(text, "__builtin_types_compatible_p({name}, signed char) ? 0 :");
        for (code, candidate) in numeric_types().enumerate() {
            let condition = match candidate {
                Type::Numbers { scalar: Scalar::Half, lanes: 2.. } => "defined(cl_khr_fp16)",
                Type::Numbers { scalar: Scalar::Double, .. } => "defined(cl_khr_fp64)",
                _ => "1",
            };
            _ = writeln!(text, "#if {condition}\n__builtin_types_compatible_p({name}, {candidate}) ? {code} :\n#endif");
        }
        text += "~0u;\n";
    }
    text + "}\n"
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn built_in_names_and_codes_agree() {
        for (code, numeric) in numeric_types().enumerate() {
            assert_eq!(Type::built_in(&numeric.to_string()), Some(numeric));
            assert_eq!(Type::probed([numeric.size().unwrap() as u32, code as u32]), numeric);
        }
        assert_eq!(Type::built_in("float3").and_then(Type::size), Some(16));
        assert_eq!(Type::probed([24, !0]), Type::Opaque { size: Some(24) });
        assert_eq!(["real", "float1", "int32_t", "int5"].map(Type::built_in), [None; 4]);
    }
}
