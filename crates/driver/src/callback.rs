//! The program's callbacks. They may call OpenCL or take their time, so they run on a thread of their own.

use std::{
    ffi::c_void,
    ptr,
    sync::{LazyLock, mpsc},
    thread,
};

use oclave_runtime::link::Status;
use opencl_sys as cl;

use crate::{Result, ffi::FromC, guest, require};

/// A function of the program's, with its `user_data`.
pub struct Callback<F> {
    function: F,
    data: usize,
}

pub type Notify = Callback<unsafe extern "C" fn(*mut c_void, *mut c_void)>;
pub type NotifyStatus = Callback<unsafe extern "C" fn(*mut c_void, Status, *mut c_void)>;

impl Notify {
    pub fn call(&self, handle: usize) {
        // SAFETY: the program gave this function to be called so, from any thread.
        unsafe { (self.function)(pointer(handle), pointer(self.data)) }
    }
}

impl NotifyStatus {
    pub fn call(&self, handle: usize, status: Status) {
        // SAFETY: the program gave this function to be called so, from any thread.
        unsafe { (self.function)(pointer(handle), status, pointer(self.data)) }
    }
}

fn pointer(address: usize) -> *mut c_void {
    ptr::with_exposed_provenance_mut(address)
}

impl<F> FromC<(Option<F>, *mut c_void)> for Option<Callback<F>> {
    unsafe fn from_c((function, data): (Option<F>, *mut c_void)) -> Result<Self> {
        require(function.is_some() || data.is_null(), cl::CL_INVALID_VALUE)?;
        Ok(function.map(|function| Callback { function, data: data.expose_provenance() }))
    }
}

/// Runs jobs on the callback thread, in the order posted.
#[derive(Clone, Copy)]
pub struct Caller(&'static mpsc::Sender<Job>);

type Job = Box<dyn FnOnce() + Send>;

impl Caller {
    pub fn get() -> Result<Self> {
        static JOBS: LazyLock<Option<mpsc::Sender<Job>>> = LazyLock::new(|| {
            let (jobs, posted) = mpsc::channel::<Job>();
            // As much stack as C's threads have.
            let thread = thread::Builder::new().name("oclave-callback".to_owned()).stack_size(8 << 20);
            guest::without_signals(|| thread.spawn(|| posted.into_iter().for_each(|job| job()))).ok().map(|_| jobs)
        });
        JOBS.as_ref().map(Self).ok_or(cl::CL_OUT_OF_HOST_MEMORY)
    }

    pub fn post(self, job: impl FnOnce() + Send + 'static) {
        // The thread never ends.
        let _ = self.0.send(Box::new(job));
    }
}

/// Calls back when it is dropped.
pub struct Destructor {
    caller: Caller,
    notify: Option<Notify>,
    handle: usize,
}

impl Destructor {
    pub fn new(notify: Option<Notify>, handle: usize) -> Result<Self> {
        require(notify.is_some(), cl::CL_INVALID_VALUE)?;
        Ok(Self { caller: Caller::get()?, notify, handle })
    }
}

impl Drop for Destructor {
    fn drop(&mut self) {
        let (notify, handle) = (self.notify.take(), self.handle);
        self.caller.post(move || notify.iter().for_each(|notify| notify.call(handle)));
    }
}
