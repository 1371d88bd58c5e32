use oclave_arrays::ReadOptions;
use oclave_protocol::{ElementType, Layout, api::Format};
use proptest::{collection::vec, prelude::*, sample::select, test_runner::RngSeed};
use strum::VariantArray;

use crate::{Array, options, outcome};

/// Any bits at all, but for NaNs' payloads, which text does not keep.
fn arrays(elements: &'static [ElementType], shapes: impl Strategy<Value = Vec<u64>>) -> impl Strategy<Value = Array> {
    (select(elements), shapes).prop_flat_map(|(element, shape)| {
        let layout = Layout { element, shape };
        vec(prop_oneof![any::<u8>(), Just(0)], layout.bytes() as usize).prop_map(move |random| {
            let mut bytes = Vec::new();
            for number in element.decode(&random) {
                element.encode(if number.real().is_nan() { f64::NAN.into() } else { number }, &mut bytes).unwrap();
            }
            Array { layout: layout.clone(), bytes }
        })
    })
}

fn images() -> impl Strategy<Value = Array> {
    let shapes = (1..20u64, 1..20u64, proptest::option::of(2..=4u64));
    let shapes = shapes.prop_map(|(height, width, channels)| [height, width].into_iter().chain(channels).collect());
    arrays(&[ElementType::Uint8, ElementType::Uint16], shapes)
}

fn through(array: &Array, options: ReadOptions) -> Array {
    Array::read(&array.write(options.format).unwrap(), &options).unwrap()
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn npy_and_json_keep_everything(array in arrays(ElementType::VARIANTS, vec(0..5u64, 0..4))) {
        prop_assert_eq!(&through(&array, options(Format::Npy, "")), &array);
        prop_assert_eq!(&through(&array, options(Format::Json, "")), &array);
    }

    #[test]
    fn csv_and_raw_keep_the_values(array in arrays(ElementType::VARIANTS, vec(1..5u64, 0..4))) {
        let Layout { element, shape } = array.layout.clone();
        for format in [Format::Csv, Format::Raw] {
            let options = ReadOptions { format, element: Some(element), shape: Some(shape.clone()), ..Default::default() };
            prop_assert_eq!(&through(&array, options), &array);
        }
    }

    #[test]
    fn csv_of_everyday_numbers_needs_no_options(
        thousandths in vec(prop_oneof![-9999..9999, (0..3).prop_map(|whole| whole * 1000)], 6),
        shape in select(vec![vec![6], vec![3, 2], vec![2, 3]]),
    ) {
        let values: Vec<_> = thousandths.into_iter().map(|value| f64::from(value) / 1000.0).collect();
        let array = Array::new(ElementType::Float64, &shape, &values);
        prop_assert_eq!(through(&array, options(Format::Csv, "")), array);
    }

    #[test]
    fn png_keeps_pixels(array in images()) {
        prop_assert_eq!(through(&array, options(Format::Png, "")), array);
    }

    #[test]
    fn damage_is_read_or_refused(array in images(), format in select(Format::VARIANTS), at: usize, byte: u8, cut: bool) {
        let mut file = array.write(format).unwrap();
        let at = at % file.len().min(200);
        file[at] = byte;
        file.truncate(if cut { at } else { usize::MAX });
        prop_assert!(!outcome(format, file, "").contains(char::is_control));
    }

    #[test]
    fn any_text_is_read_or_refused(pieces in vec(select(&["0", "1", "234", ",", ".", ";", " ", "\t", "\"", "\n", "\r", "−", "é", "#"][..]), 0..30)) {
        for settings in ["", "skip_columns=1", "decimal=comma type=complex64"] {
            prop_assert!(!outcome(Format::Csv, pieces.concat(), settings).contains(char::is_control));
        }
    }
}
