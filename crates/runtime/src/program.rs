use std::sync::Arc;

use oclave_link::{Binary, Build, BuildFailure, Command, Notice, ProgramId, ProgramInfo};

use crate::{Device, Failure, fresh_id};

/// An executable, object or library that one device has built.
#[derive(Clone)]
pub struct Program(Arc<Built>);

struct Built {
    id: ProgramId,
    device: Device,
    info: ProgramInfo,
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum BuildError {
    #[error("{}", .0.log)]
    Refused(BuildFailure),
    #[error(transparent)]
    Failed(#[from] Failure),
}

impl Program {
    /// One round trip. Other threads' operations go on meanwhile.
    pub fn build(device: &Device, build: Build) -> Result<Self, BuildError> {
        let id = ProgramId(fresh_id());
        match device.ask(id, Command::Build(id, Box::new(build)))? {
            Notice::Built(_, Ok(info)) => Ok(Self(Arc::new(Built { id, device: device.clone(), info: *info }))),
            Notice::Built(_, Err(failure)) => Err(BuildError::Refused(failure)),
            _ => Err(wrong_answer(device).into()),
        }
    }

    /// Names it in a link's recipe, for as long as this handle lives.
    pub fn id(&self) -> ProgramId {
        self.0.id
    }

    pub fn device(&self) -> &Device {
        &self.0.device
    }

    pub fn info(&self) -> &ProgramInfo {
        &self.0.info
    }

    /// One round trip.
    pub fn binary(&self) -> Result<Binary, Failure> {
        match self.device().ask(self.id(), Command::FetchBinary(self.id()))? {
            Notice::Binary(_, vendor) => {
                Ok(Binary { info: self.info().clone(), vendor: vendor.map_err(Failure::Status)? })
            }
            _ => Err(wrong_answer(self.device())),
        }
    }
}

fn wrong_answer(device: &Device) -> Failure {
    device.close("the worker answered another question than it was asked")
}

impl Drop for Built {
    fn drop(&mut self) {
        self.device.push(Command::Forget(self.id));
    }
}
