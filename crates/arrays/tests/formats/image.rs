use oclave_arrays::check_writable;
use oclave_protocol::{ElementType::*, Layout, api::Format};

use crate::{Array, check};

const SIXTEEN_BIT: &[u8] = include_bytes!("fixtures/sixteen-bit.png");

/// A grey image's header, and no pixels.
fn claim(width: u32, height: u32, change: fn(&mut png::Info)) -> Vec<u8> {
    let (mut file, mut info) = (Vec::new(), png::Info::with_size(width, height));
    change(&mut info);
    let mut writer = png::Encoder::with_info(&mut file, info).unwrap().write_header().unwrap();
    writer.write_chunk(png::chunk::IDAT, &[]).unwrap();
    drop(writer);
    file
}

#[test]
fn images_are_read() {
    check(
        Format::Png,
        &[
            (SIXTEEN_BIT, "", "uint16 [2, 2]: 1 258 40000 65535"),
            (SIXTEEN_BIT, "type=float32", "float32 [2, 2]: 1 258 40000 65535"),
            (include_bytes!("fixtures/one-bit.png"), "", "uint8 [2, 3]: 255 0 255 0 255 255"),
            (include_bytes!("fixtures/palette-transparent.png"), "", "uint8 [1, 2, 4]: 40 50 60 255 10 20 30 0"),
            (include_bytes!("fixtures/interlaced.png"), "", "uint8 [3, 5]: 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14"),
        ],
    );
}

#[test]
fn faulty_images_are_refused() {
    check(
        Format::Png,
        &[
            (&b"\xff\xd8\xff\xe0\0\x10JFIF"[..], "", "invalid: this is not a sound PNG file…"),
            (&SIXTEEN_BIT[..50], "", "invalid: the PNG is cut short…"),
            (SIXTEEN_BIT, "type=uint8", "invalid: element 1: 258 does not fit uint8…"),
            (&claim(9, 9, |_| ()), "", "invalid: this is not a sound PNG file…"),
            (&claim(2_000_000, 1, |_| ()), "", "too large: the image is 2000000 by 1 pixels…"),
            (&claim(40_000, 40_000, |_| ()), "", "too large: …limit of 1.0 GiB for a PNG…"),
            (&claim(9000, 9000, |info| info.interlaced = true), "", "too large: …64.0 MiB for an interlaced PNG…"),
        ],
    );
}

#[test]
fn other_types_are_scaled_to_their_finite_range() {
    let png =
        |element, values: &[f64]| Array::new(element, &[1, values.len() as u64], values).write(Format::Png).unwrap();
    check(
        Format::Png,
        &[
            (png(Bool, &[1.0, 1.0]), "", "uint8 [1, 2]: 255 255"),
            (png(Int32, &[-10.0, -8.0, 0.0]), "", "uint8 [1, 3]: 0 51 255"),
            (png(Float32, &[f64::NAN, 1.0, 3.0, f64::INFINITY, -f64::INFINITY]), "", "uint8 [1, 5]: 0 0 255 255 0"),
            (png(Float64, &[f64::MIN, 0.0, f64::MAX]), "", "uint8 [1, 3]: 0 128 255"),
            (png(Float64, &[7.0, 7.0]), "", "uint8 [1, 2]: 0 0"),
        ],
    );
}

#[test]
fn what_is_no_image_is_refused_beforehand() {
    for (element, shape, reason) in [
        (Uint8, vec![4], "an image is [height, width]"),
        (Uint8, vec![2, 2, 5], "1 to 4 channels"),
        (Uint8, vec![0, 2], "a side has 1 to"),
        (Float32, vec![2, 2, 4], "an alpha channel needs uint8"),
        (Complex64, vec![2, 2], "complex"),
    ] {
        let message = check_writable(&Layout { element, shape }, Format::Png).unwrap_err().to_string();
        assert!(message.contains(reason), "{message}");
    }
}
