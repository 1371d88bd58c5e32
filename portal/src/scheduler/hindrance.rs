//! Why a program's slices do not start. Worked out when somebody asks.

use std::fmt;

use oclave_protocol::Size;

use super::{Obstacle, Request, Scheduler, wait::Wait};

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Hindrance {
    /// The nearest to ready of the devices that are not.
    pub device: String,
    pub obstacle: Obstacle,
    pub ready: usize,
    pub wanted: usize,
}

impl Scheduler {
    /// `None` if the request can be granted now. It is an error if the known devices could never meet it.
    pub fn hindrance(&self, request: &Request) -> Result<Option<Hindrance>, String> {
        let (ranked, wanted) = (self.ranked(request), request.slices.len());
        if ranked.len() < wanted {
            return Err(self.shortage(request, ranked.len()));
        }
        let mut best = ranked.into_iter().take(wanted).enumerate();
        Ok(best.find_map(|(ready, (device, obstacle))| {
            Some(Hindrance { obstacle: obstacle?, device: self.device_name(device), ready, wanted })
        }))
    }

    fn shortage(&self, request: &Request, suitable: usize) -> String {
        let lack = match (self.fit(&request.demand), self.nearest_miss(&request.demand)) {
            (Err(error), _) => return error.message,
            (Ok(_), _) if suitable > 0 => {
                format!("{} devices were asked for, but only {suitable} can serve", request.slices.len())
            }
            (Ok(others), _) if !others.is_empty() => "the device does not meet the requirements".to_owned(),
            (Ok(_), Wait::NoMatch(mismatch)) => mismatch.lack(),
            (Ok(_), wait) => return wait.to_string(),
        };
        format!("{lack}; `oclave devices` lists what there is")
    }
}

impl fmt::Display for Hindrance {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { device, obstacle, ready, wanted } = self;
        if *wanted > 1 {
            write!(f, "{ready} of {wanted} devices are ready; ")?;
        }
        match obstacle {
            Obstacle::Offline => write!(f, "{device} is offline"),
            Obstacle::Taken => write!(f, "{device} is in exclusive use"),
            Obstacle::InUse => write!(f, "{device} is in use, and is wanted exclusively"),
            Obstacle::Memory { free } => write!(f, "{device} has only {} of memory left", Size(*free).rounded()),
            Obstacle::Turn => write!(f, "{device} goes first to someone who has waited longer"),
        }
    }
}
