//! Which columns hold the numbers. The first row decides, and every other must have just those.

use oclave_protocol::quoted;

use super::{
    lines::Line,
    survey::{Survey, counts_from, is_empty_row},
    words::is_summary,
};
use crate::{Error, ReadOptions, Separator, invalid};

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Number,
    Empty,
    Skipped,
    /// The row numbers that pandas and R add, and the one that comes next.
    Index(u64),
}

pub struct Columns {
    separator: Separator,
    roles: Vec<Role>,
    first_line: u64,
}

impl Columns {
    pub fn new(survey: &Survey, options: &ReadOptions) -> Result<Self, Error> {
        let (separator, first) = (survey.separator, survey.rows[0]);
        let cells = separator.cells(first.text);
        let names = survey.header.iter().flat_map(|header| separator.cells(header.text));
        let (width, named) = (cells.clone().count(), names.clone().count());
        let role = |cell: &str| if cell.is_empty() { Role::Empty } else { Role::Number };
        let mut roles: Vec<_> = cells.map(role).collect();
        if named == width {
            // Under a name, an empty cell is a missing value.
            roles
                .iter_mut()
                .zip(names.clone())
                .filter(|(_, name)| !name.is_empty())
                .for_each(|(role, _)| *role = Role::Number);
        }

        let labels = || survey.rows.iter().filter_map(|row| separator.cells(row.text).next());
        let unnamed = named == width && width > 1 && names.clone().next() == Some("") && roles[0] == Role::Number;
        let start = |rows| [0, 1].into_iter().find(|&start| counts_from(start, labels().take(rows)));
        match (options.skip_columns, survey.header) {
            (Some(skip), _) => roles.iter_mut().take(skip).for_each(|role| *role = Role::Skipped),
            _ if unnamed && let Some(start) = start(1) => roles[0] = Role::Index(start),
            (_, Some(header)) if unnamed || (named > 1 && named + 1 == width && start(usize::MAX).is_some()) => {
                return Err(invalid!("line {}: the first column has no name; {INDEX_FIX}", header.number));
            }
            _ => {}
        }
        roles.truncate(roles.iter().rposition(|&role| role != Role::Empty).map_or(0, |last| last + 1));
        Ok(Self { separator, roles, first_line: first.number })
    }

    pub fn count(&self) -> u64 {
        self.roles.iter().filter(|&&role| role == Role::Number).count() as u64
    }

    /// Hands `each` the line's numbers. Returns false for a row of empty cells.
    pub fn read(&mut self, line: Line, mut each: impl FnMut(&str) -> Result<(), String>) -> Result<bool, Error> {
        let mut cells = self.separator.cells(line.text);
        let starts_with_value = line.text.starts_with(|c: char| c.is_ascii_digit() || c == '-');
        if !starts_with_value && is_empty_row(self.separator, line.text) {
            return Ok(false);
        }
        for column in 0.. {
            let fault = match (self.roles.get_mut(column), cells.next()) {
                (Some(Role::Number), Some(cell)) => each(cell).err(),
                (None, None) => break,
                (Some(Role::Empty) | None, Some("")) => None,
                (Some(Role::Skipped | Role::Index(_)), Some(cell)) if is_summary(cell) => each(cell).err(),
                (Some(Role::Skipped), Some(_)) => None,
                (Some(Role::Index(next)), Some(cell)) => {
                    *next += 1;
                    let fault = || {
                        format!("{} is not the next row number, and its column has no name; {INDEX_FIX}", quoted(cell))
                    };
                    (cell.parse() != Ok(*next - 1)).then(fault)
                }
                (Some(Role::Empty) | None, Some(cell)) => Some(format!(
                    "{} stands where line {} has nothing; {}",
                    quoted(cell),
                    self.first_line,
                    self.ragged_fix()
                )),
                (Some(_), None) => {
                    Some(format!("the row ends sooner than line {}; {}", self.first_line, self.ragged_fix()))
                }
            };
            if let Some(fault) = fault {
                return Err(invalid!("line {}, column {}: {fault}", line.number, column + 1));
            }
        }
        Ok(true)
    }

    fn ragged_fix(&self) -> String {
        let split = match self.separator {
            Separator::Comma => ", decimal=comma if commas start fractions",
            Separator::Space => ", separator=none if spaces group thousands",
            _ => "",
        };
        format!("give each row the same columns, or set skip_rows={0} if line {0} is a title{split}", self.first_line)
    }
}

const INDEX_FIX: &str = "set skip_columns=1 if it labels the rows, or skip_columns=0 if it is data";
