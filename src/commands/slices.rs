use anyhow::Result;
use clap::{Args, Subcommand};
use oclave_client::Client;
use oclave_protocol::{SliceId, api::SliceState};

use super::word;
use crate::terminal::{Style, or_blank, size};

#[derive(Subcommand)]
pub enum Action {
    /// List the slices, the newest first
    List(List),
    /// Take a slice away from its program
    End { id: SliceId },
}

#[derive(Args)]
pub struct List {
    /// Only slices in this state [default: waiting and running]
    #[arg(long, ignore_case = true, value_parser = word::<SliceState>())]
    state: Option<SliceState>,
    #[command(flatten)]
    style: Style,
}

impl Action {
    pub fn run(self, client: &Client) -> Result<()> {
        match self {
            Self::List(List { state, style }) => style.list(
                client.slices(state),
                "There is no such slice. A program gets one under `oclave run -- PROGRAM`.",
                ["ID", "USER", "PROGRAM", "DEVICE", "MEMORY", "IN", "OUT", "STATE"],
                |slice| {
                    let (id, user, program) = (slice.id.to_string(), slice.user.clone(), slice.program.clone());
                    let limit = slice.memory_limit.map(|limit| format!(" of {}", size(limit)));
                    let memory = size(slice.memory_used) + &or_blank(limit);
                    let reason = slice.reason.as_ref().map(|reason| format!(": {reason}"));
                    let state = slice.state.to_string() + &or_blank(reason);
                    let [inward, outward] = [slice.traffic.to_device, slice.traffic.from_device].map(size);
                    [id, user, program, or_blank(slice.device.as_ref()), memory, inward, outward, state]
                },
            ),
            Self::End { id } => Ok(client.end_slice(id)?),
        }
    }
}
