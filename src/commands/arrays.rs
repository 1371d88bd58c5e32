use std::{
    io::{self, IsTerminal},
    path::PathBuf,
};

use anyhow::{Result, ensure};
use clap::{Args, Subcommand};
use oclave_arrays::{Decimal, ReadOptions, Separator};
use oclave_client::Client;
use oclave_protocol::{ArrayId, ElementType, api::Format};

use super::word;
use crate::{
    terminal::{self, Style},
    transfer,
};

#[derive(Subcommand)]
pub enum Action {
    /// List the arrays
    List(List),
    /// Store a file as an array, and print its id
    Put(Put),
    /// Fetch an array
    Get {
        id: ArrayId,
        /// The file to write [default: standard output]
        #[arg(long, value_name = "FILE")]
        out: Option<PathBuf>,
        /// [default: by the file's extension; csv on standard output]
        #[arg(long, ignore_case = true, value_parser = word::<Format>())]
        format: Option<Format>,
    },
    /// Delete arrays
    Delete {
        #[arg(required = true)]
        ids: Vec<ArrayId>,
    },
}

#[derive(Args)]
pub struct List {
    #[command(flatten)]
    style: Style,
}

#[derive(Args)]
pub struct Put {
    file: PathBuf,
    /// [default: by the file's extension]
    #[arg(long, ignore_case = true, value_parser = word::<Format>())]
    format: Option<Format>,
    /// Convert the elements to this type; for raw bytes, the type that they have
    #[arg(long = "type", value_name = "TYPE", value_parser = word::<ElementType>())]
    element: Option<ElementType>,
    /// Give the elements this shape, such as 480,640
    #[arg(long, value_delimiter = ',')]
    shape: Option<Vec<u64>>,
    /// CSV: what stands between columns
    #[arg(long, value_parser = word::<Separator>())]
    separator: Option<Separator>,
    /// CSV: what stands before a number's fraction
    #[arg(long, value_parser = word::<Decimal>())]
    decimal: Option<Decimal>,
    /// CSV: lines to ignore at the top
    #[arg(long, alias = "skip_rows", value_name = "N")]
    skip_rows: Option<u64>,
    /// CSV: columns to ignore at the left
    #[arg(long, alias = "skip_columns", value_name = "N")]
    skip_columns: Option<usize>,
}

impl Action {
    pub fn run(self, client: &Client) -> Result<()> {
        match self {
            Self::List(List { style }) => style.list(
                client.arrays(),
                "There is no array. Store one with `oclave arrays put FILE`.",
                ["ID", "ELEMENTS", "SIZE", "CREATED", "OUTPUT OF"],
                |array| {
                    let (size, created) = (terminal::size(array.bytes), terminal::time(array.created_at));
                    [array.id.to_string(), array.layout.to_string(), size, created, terminal::or_blank(array.job)]
                },
            ),
            Self::Put(Put { file, format, element, shape, separator, decimal, skip_rows, skip_columns }) => {
                let format = transfer::format_of(&file, format)?;
                let options = ReadOptions { format, element, shape, separator, decimal, skip_rows, skip_columns };
                let array = transfer::upload(client, &file, &options, false)?;
                terminal::note(format_args!("Stored {}", array.layout));
                terminal::print(array.id)
            }
            Self::Get { id, out: Some(path), format } => {
                transfer::save(client, client.read_array(id, transfer::format_of(&path, format)?)?, &path)
            }
            Self::Get { id, out: None, format } => {
                let format = format.unwrap_or(Format::Csv);
                let is_text = matches!(format, Format::Csv | Format::Json);
                ensure!(is_text || !io::stdout().is_terminal(), "{format} is not for a terminal; add --out FILE");
                transfer::copy(client, client.read_array(id, format)?, &mut io::stdout().lock())
            }
            Self::Delete { ids } => Ok(ids.into_iter().try_for_each(|id| client.delete_array(id))?),
        }
    }
}
