fn main() {
    // Loaders close their drivers at exit, which must not unmap the code that our threads are running.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
}
