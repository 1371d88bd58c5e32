use oclave_protocol::{ElementType::*, api::Format::Csv};

use crate::{Array, check};

#[test]
fn every_way_to_save_a_table_gives_the_same_array() {
    let files: &[&[u8]] = &[
        b"1,-2.5,3000\n4,5,6\n",
        b"1, -2.5, 3e3\r\n4, 5, 6",
        b"1,-2.5,3000\r4,5,6\r",
        b"1\t-2,5\t3.000\n4\t5\t6\n",
        b"1|-2.5|3'000|\n4|5|6|\n",
        b"   1.0  -2.5\t 3.0D+03 \n  +4.   5   6\n",
        b"1 -2,5 3000\n4 5 6\n",
        b"\"1\",\"-2.5\",\"3,000\"\n\"4\",\"5\",\"6\"\n",
        b"1,\"-2,5\",3000\n4,5,6\n",
        "\u{feff}TRUE;−2,5;3\u{a0}000,00\n4;5;6\n".as_bytes(),
        b"sep=;\n1;-2,5;3000\n4;5;6\n",
        b"Run 5 of 8\n\nx,y,z\n1,-2.5,3000\n\n,,\n4,5,6\n\n",
        b"Rate;100\nExported 2024-01-15\n1;-2,5;3000\n4;5;6\n",
        b"Run 5 of the series\n1 -2.5 3000\n4 5 6\n",
        b"A 5\" plate\n\"a, b\",\"two\nlines\",\"say \"\"c\"\"\"\n1,-2.5,3000\n4,5,6\n",
        b"Gr\xf6\xdfe;Sensor 1;x2\n-;m;\xb0C\n1;-2,5;3000\n4;5;6\n",
        b"# 1,2,3\n% 7\n1,-2.5,3000\n  # more\n// and 4\n4,5,6\n",
        b",Plate,,,,\n,,,,,\n,a,b,,c,\n,1,-2.5,,3000,\n,4,5,,6,\n",
        b",a,b,c\n0,1,-2.5,3000\n1,4,5,6\n",
        b",0,1,2\n0,1,-2.5,3000\n1,4,5,6\n",
        b"\"\",\"a\",\"b\",\"c\"\n\"1\",1,-2.5,3000\n\"2\",4,5,6\n",
    ];
    check(Csv, &files.iter().map(|file| (file, "", "float64 [2, 3]: 1 -2.5 3000 4 5 6")).collect::<Vec<_>>());
}

#[test]
fn shapes_and_types() {
    check(
        Csv,
        &[
            ("7", "", "float64 [1]: 7"),
            ("1,2,3\n", "", "float64 [3]: 1 2 3"),
            ("1,2\n3,4\n", "", "float64 [2, 2]: 1 2 3 4"),
            (",0,1\n,2,3\n", "", "float64 [2, 2]: 0 1 2 3"),
            ("Plate\n\"\"\nheat\n1.5\n\n2\n", "", "float64 [2]: 1.5 2"),
            ("nan,-INF,Infinity,false,-0\n", "", "float64 [5]: NaN -Infinity Infinity 0 -0.0"),
            ("1,2\n3,4\n", "type=int8 shape=[4,1]", "int8 [4, 1]: 1 2 3 4"),
            ("1,2\n3,4\n", "type=complex64", "complex64 [2]: 1 2 3 4"),
            ("18446744073709551615\n9007199254740993.00\n1e3", "type=uint64", "uint64 [3]: …551615 …740993 1000"),
            ("7.038531e-26", "type=float32", "float32 [1]: 7.038531e-26"),
            ("1\n2\n", "type=complex64", "invalid: complex values come in pairs…"),
            ("1\n2.5\n", "type=int32", "invalid: line 2, column 1: \"2.5\" does not fit int32…"),
            ("9007199254740993.5", "type=int64", "invalid: line 1, column 1: …does not fit int64…"),
            ("1,256\n", "type=uint8", "invalid: line 1, column 2: \"256\" does not fit uint8…"),
            ("1e39", "type=float32", "invalid: line 1, column 1: \"1e39\" does not fit float32…"),
            ("9007199254740993", "", "invalid: line 1, column 1: float64 would round…set type…"),
        ],
    );
}

#[test]
fn each_ambiguity_is_named_and_an_option_settles_it() {
    check(
        Csv,
        &[
            ("5;1,234\n", "", "invalid: line 1, column 2: \"1,234\" may have a fraction or thousands; set decimal…"),
            ("5;1,234\n", "decimal=point", "float64 [2]: 5 1234"),
            ("5;1,234\n", "decimal=comma", "float64 [2]: 5 1.234"),
            ("1.234\n987\n", "", "invalid: line 1, column 1: \"1.234\" may have a fraction or thousands…"),
            ("1.234\n0.987\n", "", "float64 [2]: 1.234 0.987"),
            ("1.234,5.678\n", "", "float64 [2]: 1.234 5.678"),
            ("heat\n1,5\n2,5\n", "", "invalid: line 2: \"1,5\" may be one number or several; set separator=none…"),
            ("1,5\n2,05\n", "", "invalid: line 2: \"2,05\" may be one number or several…"),
            ("1,5\n2,05\n", "separator=none", "float64 [2]: 1.5 2.05"),
            ("1,5\n2,05\n", "decimal=comma", "float64 [2]: 1.5 2.05"),
            ("1,5\n2,05\n", "separator=comma", "float64 [2, 2]: 1 5 2 5"),
            ("mass\n1 500\n2 250\n", "", "invalid: line 2: \"1 500\" may be one number or several…"),
            ("1 500\n2 000\n", "", "invalid: line 2: \"2 000\" may be one number or several…"),
            ("1,5\n2\n", "", "invalid: line 2, column 2: the row ends sooner than line 1…decimal=comma…"),
            ("t,10,20\n1,2,3\n", "", "invalid: line 1: \"t\" is not a number; correct it, or set skip_rows=1…"),
            ("t,10,20\n1,2,3\n", "skip_rows=1", "float64 [3]: 1 2 3"),
            ("0,1\n0.5,3.0\n", "", "invalid: line 1: \"0,1\" may number the columns; set skip_rows=1…"),
            ("0,1\n0.5,3.0\n", "skip_rows=0", "float64 [2, 2]: 0 1 0.5 3"),
            (",a\n0,5\n2,6\n", "", "invalid: line 3, column 1: \"2\" is not the next row number…skip_columns=1…"),
            (",a\n7,5\n9,6\n", "", "invalid: line 1: the first column has no name; set skip_columns=1…"),
            (",a\n0,5\n2,6\n", "skip_columns=0", "float64 [2, 2]: 0 5 2 6"),
            ("a b\n1 5 6\n2 7 8\n", "", "invalid: line 1: the first column has no name…"),
            ("name,x\nann,1\nbo,2\n", "", "invalid: line 2, column 1: \"ann\" is not a number…skip_columns"),
            ("name,x\nann,1\nbo,2\n", "skip_columns=1", "float64 [2]: 1 2"),
        ],
    );
}

#[test]
fn nothing_that_may_be_data_is_dropped() {
    check(
        Csv,
        &[
            ("1,2x\n3,4\n", "", "invalid: line 1: \"2x\" is not a number…"),
            ("x,y\nl.5,2\n3,4\n", "", "invalid: line 2: \"l.5\" is not a number…"),
            ("l.5\n2.5\n", "", "invalid: line 1: \"l.5\" is not a number…"),
            ("about 5\n6\n", "", "invalid: line 1: \"about 5\" is not a number…"),
            ("x\nN/A\n6\n", "", "invalid: line 2: \"N/A\" is not a number…"),
            ("x\n\"\"\n6\n", "", "invalid: line 2: \"\" is not a number…"),
            ("5\n\"\"\n6\n", "", "invalid: line 2, column 1: the cell is empty…"),
            ("ann 1 a\nbo 2 b\n3\n", "", "invalid: line 1: …"),
            ("1,2\r\n\r\n#DIV/0!,4\r\n", "", "invalid: line 3, column 1: \"#DIV/0!\" is not a number; write NaN…"),
            ("1,2,3\r4,,6\r", "", "invalid: line 2, column 2: the cell is empty…"),
            ("a,b\n1,\n3,\n", "", "invalid: line 2, column 2: the cell is empty…"),
            ("1,2\n3,4,5\n", "", "invalid: line 2, column 3: \"5\" stands where line 1 has nothing…"),
            ("1,2\n3,4\nTotal,6\n", "", "invalid: line 3, column 1: \"Total\" starts a row that is not data…"),
            ("ann,1\nbo,2\nSum,3\n", "skip_columns=1", "invalid: line 3, column 1: \"Sum\" starts a row…"),
            ("ann,1\nbo,\ncy,3\n", "skip_columns=1", "invalid: line 2, column 2: the cell is empty…"),
            ("1.5;2,5\n", "", "invalid: line 1, column 2: \"2,5\" does not suit a file with a decimal point…"),
            ("1;15.01.2024\n", "", "invalid: line 1, column 2: \"15.01.2024\" is not a number…"),
            ("5%\n6%\n", "", "invalid: the file has no row of numbers, and line 1 is \"5%\"…"),
            ("\n", "", "invalid: the file has no numbers"),
            ("1\0,\x002\0\n\0", "", "invalid: the file is binary or UTF-16…"),
        ],
    );
}

#[test]
fn lines_far_down_are_held_to_the_same_rules() {
    let after_many = |last: &str| "10;2\r\n".repeat(30_000) + last;
    check(
        Csv,
        &[
            (after_many("0,5;1.234"), "", "float64 [30001, 2]: 10 2 10…2 0.5 1234"),
            (after_many("5;1.234"), "", "invalid: line 30001, column 2: \"1.234\" may have a fraction…"),
            (after_many(&"1".repeat(17 << 20)), "", "too large: line 30001 is longer than the limit of 16.0 MiB…"),
        ],
    );
}

#[test]
fn the_last_axis_is_written_along_a_line() {
    for (element, shape, values, expected) in [
        (Float32, &[2, 1, 2][..], &[0.1, 2.0, f64::NAN, -1e30][..], "0.1,2\nNaN,-1e30\n"),
        (Int8, &[2], &[1.0, -2.0], "1\n-2\n"),
        (Complex64, &[2], &[1.0, 2.0, 3.0, 4.0], "1,2\n3,4\n"),
        (Float64, &[3], &[5.0, 1.234, 2.345], "5\n1.2340\n2.345\n"),
        (Float64, &[2, 2], &[0.0, 1.0, 0.5, 1.5], "0,1.0\n0.5,1.5\n"),
        (Float64, &[2, 0], &[], ""),
    ] {
        assert_eq!(String::from_utf8(Array::new(element, shape, values).write(Csv).unwrap()).unwrap(), expected);
    }
}
