use std::io::{self, Write};

use oclave_arrays::{Error, format_of, prefix};
use oclave_protocol::{ElementType::*, api::Format};

use crate::{Array, check, options};

static FLOAT32: &[u8] = include_bytes!("fixtures/float32.npy");
const FORTRAN: &[u8] = include_bytes!("fixtures/fortran-big-endian.npy");
const COMPLEX: &[u8] = include_bytes!("fixtures/complex-big-endian.npy");

fn npy(descriptor: &str, order: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    let header = format!("{{'descr': {descriptor}, 'fortran_order': {order}, 'shape': {shape}, }}\n");
    [b"\x93NUMPY\x02\x00", &(header.len() as u32).to_le_bytes()[..], header.as_bytes(), data].concat()
}

#[test]
fn npy_files_are_read() {
    let counting: String = (0..24).map(|value| format!(" {value}")).collect();
    check(
        Format::Npy,
        &[
            (FLOAT32, "", &format!("float32 [2, 3, 4]:{counting}")),
            (FLOAT32, "type=uint8 shape=[24]", &format!("uint8 [24]:{counting}")),
            (FORTRAN, "", &format!("int16 [2, 3, 4]:{counting}")),
            (FORTRAN, "type=float64", &format!("float64 [2, 3, 4]:{counting}")),
            (COMPLEX, "", "complex64 [2]: 1 2 3 -4"),
            (include_bytes!("fixtures/version-3.npy"), "", "float16 []: 2.5"),
            (&npy("'<f8'", "True", "(3, 0, 2)", &[]), "", "float64 [3, 0, 2]:"),
            (&npy("\"|b1\"", "False", "(2L,)", &[1, 0]), "", "bool [2]: 1 0"),
        ],
    );
}

#[test]
fn faulty_npy_files_are_refused() {
    check(
        Format::Npy,
        &[
            (&b""[..], "", "invalid: the file is empty"),
            (b"1,2,3\n4,5,6\n", "", "invalid: this is not a .npy file…"),
            (b"PK\x03\x04\x14\0\0\0", "", "invalid: this is a zip archive, such as .npz…"),
            (b"\x93NUMPY\x04\x00", "", "invalid: the .npy version is 4.0…"),
            (b"\x93NUMPY\x02\x00\xff\xff\xff\xff", "", "invalid: the .npy header claims 4294967295 bytes…"),
            (&FLOAT32[..40], "", "invalid: the .npy file is cut short in its header…"),
            (&FLOAT32[..201], "", "invalid: …cut short: float32 [2, 3, 4] takes 96 bytes, but it has 73…"),
            (&[FORTRAN, FORTRAN].concat(), "", "invalid: the .npy file goes on after its int16 [2, 3, 4]…"),
            (&npy("'<f8'", "True", "(90000, 90000)", &[0]), "", "invalid: the .npy file is cut short…"),
            (&npy("'<f8'", "True", "(4294967296, 4294967296)", &[]), "", "too large: …limit of 64.0 GiB"),
            (&npy("'<f8'", "False", "(-1,)", &[]), "", "invalid: …is damaged…"),
            (&npy("'|O'", "False", "(1,)", &[]), "", "invalid: the array holds pickled Python objects…"),
            (&npy("'<U3'", "False", "(1,)", &[]), "", "invalid: the array holds text (\"<U3\")…"),
            (&npy("'<f16'", "False", "(1,)", &[]), "", "invalid: …unsupported type (\"<f16\")…"),
            (&npy("[('x', '<f4')]", "False", "(1,)", &[]), "", "invalid: the array has named fields…"),
            (FLOAT32, "type=bool", "invalid: element 2: 2 does not fit bool…"),
            (FLOAT32, "shape=[5,5]", "invalid: the shape [5, 5] has 25 elements, but the file has 24…"),
            (COMPLEX, "type=float32", "invalid: complex64 cannot become float32…"),
        ],
    );
}

#[test]
fn npy_is_written_as_numpy_writes_it() {
    let array = Array::new(Float32, &[2, 3, 4], &(0..24).map(f64::from).collect::<Vec<_>>());
    assert_eq!(array.write(Format::Npy).unwrap(), FLOAT32);
    assert_eq!([prefix(&array.layout, Format::Npy).unwrap(), array.bytes].concat(), FLOAT32);
}

#[test]
fn stored_bytes_reach_the_writer_without_a_copy() {
    struct Addresses(Vec<std::ops::Range<*const u8>>);
    impl Write for Addresses {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            self.0.push(bytes.as_ptr_range());
            Ok(bytes.len())
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }
    for (format, start) in [(Format::Npy, 128), (Format::Raw, 0)] {
        let mut written = Addresses(Vec::new());
        oclave_arrays::read(FLOAT32, &options(format, "type=float32"), "unused".as_ref(), &mut written).unwrap();
        assert_eq!(written.0, [FLOAT32[start..].as_ptr_range()]);
    }
}

#[test]
fn raw_bytes_take_their_type_and_shape_from_the_options() {
    check(
        Format::Raw,
        &[
            ([1, 0, 2, 1], "", "uint8 [4]: 1 0 2 1"),
            ([1, 0, 2, 1], "type=int16 shape=[1,2]", "int16 [1, 2]: 1 258"),
            ([1, 0, 2, 1], "type=float64", "invalid: 4 bytes are not a whole number of float64 elements…"),
            ([1, 0, 2, 1], "shape=[99999999999]", "too large: …"),
        ],
    );
}

#[test]
fn json_is_a_document_or_nested_lists() {
    check(
        Format::Json,
        &[
            ("\u{feff} [[1, 2], [\"NaN\", true]]", "", "float64 [2, 2]: 1 2 NaN 1"),
            ("[18446744073709551615]", "type=uint64", "uint64 [1]: 18446744073709551615"),
            (r#"{"values": [1, 2], "shape": [2, 1], "type": "int8"}"#, "type=float32", "float32 [2, 1]: 1 2"),
            (r#"{"values": [1, 2], "shape": [3]}"#, "", "invalid: shape: [3] has 3 elements, but values has 2"),
            (r#"{"type": "uint8", "values": [1, -2]}"#, "", "invalid: values[1]: -2 does not fit uint8"),
            ("[[1, 2], [3]]", "", "invalid: [1]: expected a list of 2…"),
            ("[1, null]", "", "invalid: [1]: invalid type: null…"),
            (&"[".repeat(1000), "", "invalid: …recursion limit…"),
            (&" ".repeat(9 << 20), "", "too large: the JSON is larger than the limit of 8.0 MiB…"),
        ],
    );
    let json = Array::new(Float32, &[1, 3], &[0.1, 2.0, f64::NEG_INFINITY]).write(Format::Json).unwrap();
    assert_eq!(json, b"{\"type\": \"float32\", \"shape\": [1, 3], \"values\": [0.1,2,\"-Infinity\"]}\n");
}

#[test]
fn a_stored_array_that_is_short_is_no_fault_of_the_user() {
    let array = Array::new(Int32, &[2, 2], &[1.0, 2.0, 3.0]);
    for format in [Format::Npy, Format::Csv, Format::Png, Format::Raw, Format::Json] {
        assert!(matches!(array.write(format), Err(Error::Io(_))), "{format}");
    }
}

#[test]
fn extensions_name_formats() {
    let formats = ["a.b.NPY", "a.Tsv", "a.txt", "a.BIN", "a.png", "a.npz", "npy"].map(format_of);
    let known = [Format::Npy, Format::Csv, Format::Csv, Format::Raw, Format::Png].map(Some);
    assert_eq!(formats[..], [&known[..], &[None, None]].concat());
}
