use oclave_protocol::{
    ElementType::{self, *},
    Number,
};
use proptest::{prelude::*, sample::select};
use strum::VariantArray;

use crate::seeded;

fn encoded(element: ElementType, number: Number) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    element.encode(number, &mut bytes).ok().map(|()| bytes)
}

#[test]
fn spellings() {
    for (number, text, json) in [
        (Number::Double(2.0), "2", "2"),
        (Number::Double(-0.0), "-0.0", "-0.0"),
        (Number::Single(0.1), "0.1", "0.1"),
        (Number::Single(1e10), "10000000000.0", "10000000000.0"),
        (Number::Unsigned(u64::MAX), "18446744073709551615", "18446744073709551615"),
        (Number::Double(f64::NAN), "NaN", "\"NaN\""),
        (Number::Single(f32::NEG_INFINITY), "-Infinity", "\"-Infinity\""),
    ] {
        assert_eq!((number.to_string(), serde_json::to_string(&number).unwrap()), (text.into(), json.into()));
    }
}

#[test]
fn what_fits_a_type() {
    for (element, text, stored) in [
        (Bool, "1.0", Some("1")),
        (Bool, "2", None),
        (Int8, "-128", Some("-128")),
        (Int8, "128", None),
        (Uint8, "-1", None),
        (Int32, "1.5", None),
        (Int32, "NaN", None),
        (Int64, "-9223372036854775808", Some("-9223372036854775808")),
        (Int64, "-9223372036854775809", None),
        (Int64, "9223372036854775808", None),
        (Uint64, "1e19", Some("10000000000000000000")),
        (Uint64, "18446744073709551616", None),
        (Float16, "65519", Some("65504")),
        (Float16, "65520", None),
        (Float32, "16777217", Some("16777216")),
        (Float32, "1e-60", Some("0")),
        (Float32, "1e39", None),
        (Float32, "-inf", Some("-Infinity")),
    ] {
        let bytes = encoded(element, text.parse().unwrap());
        let found = bytes.map(|bytes| element.decode(&bytes).map(|number| number.to_string()).collect::<String>());
        assert_eq!(found.as_deref(), stored, "{text} as {element}");
    }
}

#[test]
fn conversions() {
    let convert = |from: ElementType, bytes: &[u8], to| {
        let mut converted = Vec::new();
        from.convert(bytes, to, &mut converted).map(|()| converted).map_err(|error| error.after(10).to_string())
    };
    assert_eq!(convert(Int8, &[255, 2], Int16), Ok(vec![255, 255, 2, 0]));
    assert_eq!(convert(Uint8, &[2], Complex64), Ok([2f32, 0.0].map(f32::to_le_bytes).concat()));
    assert_eq!(convert(Int8, &[1, 255], Uint64).unwrap_err(), "element 11: -1 does not fit uint64");
    let complex = [0.0, 0.0, 0.0, 1e300].map(f64::to_le_bytes).concat();
    assert_eq!(convert(Complex128, &complex, Complex64).unwrap_err(), "element 11: 1e300 does not fit complex64");
    assert!(convert(Complex64, &[], Float64).unwrap_err().ends_with("the imaginary parts would be lost"));
}

/// Any number of any type. Zero bytes make small and whole ones common.
fn numbers() -> impl Strategy<Value = (ElementType, Number)> {
    let bytes = proptest::array::uniform8(prop_oneof![any::<u8>(), Just(0)]);
    let numbers = (select(ElementType::VARIANTS), bytes);
    let numbers = numbers.prop_map(|(element, bytes)| (element.part(), element.decode(&bytes).next().unwrap()));
    numbers.prop_filter("NaN equals nothing", |(_, number)| !number.real().is_nan())
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn text_and_json_keep_every_bit((element, number) in numbers()) {
        let bytes = encoded(element, number).unwrap();
        prop_assert_eq!(&encoded(element, number.to_string().parse()?).unwrap(), &bytes);
        prop_assert_eq!(&encoded(element, serde_json::from_str(&serde_json::to_string(&number)?)?).unwrap(), &bytes);
    }

    #[test]
    fn conversion_to_integers_never_changes_a_value(
        (from, number) in numbers(),
        to in select(&[Bool, Int8, Int16, Int32, Int64, Uint8, Uint16, Uint32, Uint64][..]),
    ) {
        let mut converted = Vec::new();
        match from.convert(&encoded(from, number).unwrap(), to, &mut converted) {
            Ok(()) => prop_assert_eq!(to.decode(&converted).collect::<Vec<_>>(), [number]),
            Err(_) => prop_assert!(number.real() != 0.0 && number.real() != 1.0),
        }
    }
}
