//! What a job's page shows of an output.

use itertools::Itertools;
use oclave_protocol::{
    Layout, Number,
    api::{Format, Output},
};
use strum::VariantArray;

use crate::{Caller, Portal, Result};

/// A narrower matrix reads better as numbers.
const SHORTEST_SIDE: u64 = 17;
/// Larger pictures take the portal and the browser too long to show unasked.
const MOST_PIXELS: u64 = 1 << 25;
/// A picture is enlarged to fit, and with no longer side than this its pixels are kept square.
const COARSE_SIDE: u64 = 256;
const MOST_CELLS: u64 = 1000;
/// A list of numbers is cut into rows of this length.
const LIST_COLUMNS: usize = 10;

pub enum Preview {
    Picture {
        width: u64,
        height: u64,
        coarse: bool,
    },
    /// Each row comes with the index of its first cell.
    Table {
        columns: usize,
        rows: Vec<(String, Vec<String>)>,
        shown: u64,
    },
    Empty,
}

impl Preview {
    pub async fn load(portal: &Portal, caller: &Caller, Output { layout, array, .. }: &Output) -> Result<Self> {
        if let Some(picture) = Self::picture(layout) {
            return Ok(picture);
        }
        let head = portal.arrays.head(caller, *array, MOST_CELLS * layout.element.size() as u64).await?;
        Ok(Self::table(layout, &layout.element.decode(&head).collect_vec()))
    }

    fn picture(layout: &Layout) -> Option<Self> {
        let [height, width, ..] = layout.shape[..] else { return None };
        let fits = formats(layout).contains(&Format::Png) && height * width <= MOST_PIXELS;
        let coarse = height.max(width) <= COARSE_SIDE;
        (fits && height.min(width) >= SHORTEST_SIDE).then_some(Self::Picture { width, height, coarse })
    }

    /// `values` are those of the first elements.
    fn table(layout: &Layout, values: &[Number]) -> Self {
        let cells = values.chunks(layout.element.parts()).map(cell).collect_vec();
        let (leading, columns) = match &layout.shape[..] {
            _ if cells.is_empty() => return Self::Empty,
            [] | [_] => (None, cells.len().min(LIST_COLUMNS)),
            [leading @ .., last] => (Some(leading), cells.len().min(*last as usize)),
        };
        let label = |row: usize| leading.map_or((row * columns).to_string(), |shape| index(row as u64, shape));
        let rows = cells.chunks(columns).enumerate().map(|(row, cells)| (label(row), cells.to_vec())).collect();
        Self::Table { columns, rows, shown: cells.len() as u64 }
    }
}

/// The formats in which an array can be downloaded.
pub fn formats(layout: &Layout) -> Vec<Format> {
    Format::VARIANTS.iter().copied().filter(|&format| oclave_arrays::check_writable(layout, format).is_ok()).collect()
}

fn cell(parts: &[Number]) -> String {
    match parts {
        [real, imaginary] if imaginary.to_string().starts_with('-') => format!("{real}{imaginary}j"),
        [real, imaginary] => format!("{real}+{imaginary}j"),
        _ => parts[0].to_string(),
    }
}

/// Where the element numbered `flat` lies in `shape`: `1, 0`.
fn index(flat: u64, shape: &[u64]) -> String {
    let along = |axis: usize| flat / shape[axis + 1..].iter().product::<u64>() % shape[axis];
    (0..shape.len()).map(along).join(", ")
}

#[cfg(test)]
mod tests {
    use oclave_protocol::ElementType::{self, *};

    use super::*;

    fn table(element: ElementType, shape: &[u64], numbers: i64) -> String {
        let values = (0..numbers).map(|value| Number::from(2 - value)).collect_vec();
        match Preview::table(&Layout { element, shape: shape.to_vec() }, &values) {
            Preview::Table { rows, .. } => rows.iter().map(|(at, row)| format!("[{at}] {};", row.join(" "))).collect(),
            _ => String::new(),
        }
    }

    #[test]
    fn rows_are_labelled_by_their_index() {
        assert_eq!(table(Int32, &[], 1), "[0] 2;");
        assert_eq!(table(Int32, &[11], 11), "[0] 2 1 0 -1 -2 -3 -4 -5 -6 -7;[10] -8;");
        assert_eq!(table(Int32, &[2, 2, 1], 4), "[0, 0] 2;[0, 1] 1;[1, 0] 0;[1, 1] -1;");
        assert_eq!(table(Int32, &[2, 5000], 3), "[0] 2 1 0;");
        assert_eq!(table(Complex64, &[1, 2], 4), "[0] 2+1j 0-1j;");
        assert_eq!(table(Int32, &[3, 0], 0), "");
    }

    #[test]
    fn only_what_looks_like_a_picture_is_one() {
        let is_picture = |shape: &[u64]| Preview::picture(&Layout { element: Float32, shape: shape.into() }).is_some();
        assert!(is_picture(&[300, 400]) && is_picture(&[300, 400, 3]));
        for shape in [&[5000][..], &[5000, 2], &[100, 100, 100], &[10_000, 10_000]] {
            assert!(!is_picture(shape), "{shape:?}");
        }
    }
}
