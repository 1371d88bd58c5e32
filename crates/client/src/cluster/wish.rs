use std::{env, fmt::Display, path::Path};

use oclave_protocol::{SliceId, Span, api::NewSlices, limits, spec::Requirements};

use crate::{Error, settings::variable};

const DEVICES: &str = "OCLAVE_REQUIREMENTS";
const TIMEOUT: &str = "OCLAVE_TIMEOUT";
const SLICES: &str = "OCLAVE_SLICES";

/// What a program wants of the cluster. `oclave run` passes it to the driver in the environment.
#[derive(Clone, Debug, Default)]
pub struct Wish {
    pub program: String,
    pub devices: Requirements,
    pub timeout: Option<Span>,
    /// Slices that someone else holds for it, which are then all that it sees.
    pub slices: Vec<SliceId>,
}

impl Wish {
    /// Wants any device. The program is called by as much of its file's name as a listing can show.
    pub fn of(program: &Path) -> Self {
        let name = program.file_name().map_or("program".into(), |name| name.to_string_lossy());
        let mut program = name.replace(char::is_control, "?");
        program.truncate(program.floor_char_boundary(limits::NAME_BYTES));
        Self { program, ..Self::default() }
    }

    pub fn from_environment() -> Result<Self, Error> {
        let slices = |text: &str| text.split(',').map(str::parse).collect();
        Ok(Self {
            devices: read(DEVICES, |text| oclave_protocol::from_json(text.as_bytes()))?.unwrap_or_default(),
            timeout: read(TIMEOUT, str::parse)?,
            slices: read(SLICES, slices)?.unwrap_or_default(),
            ..Self::of(env::args_os().next().unwrap_or_default().as_ref())
        })
    }

    /// Each is set, if only to nothing, so that none is inherited.
    pub fn variables(&self) -> [(&'static str, String); 3] {
        [
            (DEVICES, serde_json::to_string(&self.devices).expect("requirements are JSON")),
            (TIMEOUT, self.timeout.map(|timeout| timeout.to_string()).unwrap_or_default()),
            (SLICES, self.slices.iter().map(SliceId::to_string).collect::<Vec<_>>().join(",")),
        ]
    }
}

impl From<Wish> for NewSlices {
    fn from(Wish { program, devices, timeout, .. }: Wish) -> Self {
        Self { program, device: None, devices, timeout }
    }
}

fn read<T, E: Display>(name: &str, parse: impl Fn(&str) -> Result<T, E>) -> Result<Option<T>, Error> {
    let unreadable = |error| Error::Setting(format!("{name} is unreadable: {error}; set it with `oclave env`"));
    variable(name).map(|text| parse(&text).map_err(unreadable)).transpose()
}
